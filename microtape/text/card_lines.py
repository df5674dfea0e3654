"""What a card of the overview says: its title and formula, its numbers, and its highlights."""

import math
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from microtape.analysis.arrays import alike_matrices, root_mean_square
from microtape.analysis.outline.input_parts import MAX_MIXED, is_weight
from microtape.analysis.outline.loops import carried
from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.statements import way_to
from microtape.text.card_formulas import word_for
from microtape.text.card_titles import CardTitles
from microtape.text.line_breaks import broken
from microtape.text.lines import Line, lane_tone
from microtape.text.node_lines import RECOMPUTED, failure_lines, missing_word, update_note
from microtape.text.notation import shortened
from microtape.text.numbers import counted, listed, number, shape_text
from microtape.text.remarks import order_name
from microtape.tracing.model import Array, Trace

MAX_BARS = 200
PEAK = 1.5  # times the bars at both ends, above which the tallest gets its number too
UNTRACKED = "not tracked"
PASSING = "← passes through"
SIGNS = {"to weights": "to-weights", "changed since": "changed", PASSING: "passing"}
MAX_NAMED = 12  # numbers on one card
MAX_LISTED = 22  # characters; an array with more is a heat map


class Tile(NamedTuple):
    """A matrix to draw as a heat map, with what stands under it."""

    array: Array | None
    caption: Line


class CardText(NamedTuple):
    above: list[Line]
    tiles: list[Tile]
    bars: list[float | None]  # the gradient at each repeat
    below: list[Line]
    signs: list[str]  # what the key must explain


class CardLines:
    def __init__(self, titles: CardTitles, marks: Mapping[int, str]) -> None:
        self._titles, self._level, self._trace = titles, titles.level, titles.trace
        self._marks = marks
        self._word = "tangent" if self._trace.mode == "forward" else "grad"

    def of(self, part: Part) -> CardText:
        level, is_ghost = self._level, part.kind == "ghost"
        tone = lane_tone(order) if (order := level.order_of(part)) else "ink"
        above = [Line("heading", "", "faint" if is_ghost else tone, self._titles.titles[part])]
        above += [
            Line("note", text, "faint" if tone == "ink" else tone)
            for whole in self._subtitles(part)
            for text in broken(whole)
        ]
        if (failure := self._trace.failure) and failure.id in part.members:
            op = self._trace.ops[failure.id]
            blamed = [Line("note", f"{op.name} fails on")] if op else []
            return CardText(above, [], [], [*blamed, *failure_lines(self._trace, failure)], [])
        notes = [*self._weights(part), *self._passing(part), *self._highlights(part)]
        signs = [sign for words, sign in SIGNS.items() if any(words in n.text for n in notes)]
        signs += ["untracked"] * (part.maker is not None)
        if part.kind == "repeat" and self._trace.first_added and self._trace.tracked[part.last]:
            bars, are_sent = level.sizes(part, MAX_BARS)
            below = [self._span_of(part, bars, are_sent), *notes, *self._total_of(part)]
            is_pooled = part.is_series and len(carried(self._trace, *part.turns[:2])) > 1
            return CardText(above, [], bars, below, signs + ["pooled"] * is_pooled)
        tiles, numbers = self._numbers(part)
        is_pooled = len(tiles) > 1 and sum(map(bool, self._shapes(part))) > 1
        signs += ["off-the-scale"] * any(
            tile.array is not None and not np.isfinite(tile.array).all() for tile in tiles
        )
        signs += ["magnitudes"] * any(tile.caption.text.startswith("|·|") for tile in tiles)
        return CardText(above, tiles, [], numbers + notes, signs + ["pooled"] * is_pooled)

    def _shapes(self, part: Part) -> list[tuple[int, ...]]:
        return [self._trace.shapes[id] for id in self._level.results(part)]

    def _subtitles(self, part: Part) -> list[str]:
        titles, trace, call = self._titles, self._trace, part.call
        title = titles.titles[part]
        if part.maker is not None:
            return [text for text in (titles.unrecorded(part), UNTRACKED) if text and text != title]
        if part.kind == "input" or trace.ops[part.last] is None:
            kind = self._kind_of_input(part)
            # Formulas have many such cards, whose outline already says what they are.
            return [] if kind == "leaf" and not trace.shapes[part.last] else [kind]
        if part.kind == "repeat":
            contents = titles.contents(part)
            way = "in series" if part.is_series else "side by side"
            if title.startswith(f"{contents} ×"):
                return [way]
            if not any(inner.call for inner in part.turns[0]):  # or `y × 5` reads as a product
                way = f"{len(part.turns):,} times {way}"
            return [f"{contents}, {way}"] if contents.isidentifier() else [contents, way]
        if part.kind == "stretch":
            return [titles.contents(part)]
        if part.kind == "gradient" and part.made:
            kind = "" if part.made.kind == "tangent" else order_name(self._level.order_of(part))
            return [text for text in (titles.derivative(part), kind) if text and text != title]
        if call is not None and call.position is not None:
            path, layers = word_for(call), titles.layers_in(part)
            return [layers if path == title else f"{path}: {layers}"]
        if call is not None and call.kind == "scope":
            return [titles.variable(part) or counted(len(part.members), "op")]
        if call is not None and "(" in title and (place := titles.place_among_calls(part)):
            return [place]
        if (
            call is not None
            and call.kind == "module"
            and title == call.title
            and is_bare(trace, part)
        ):
            return [call.name] if call.name != title else []
        formula = titles.formula(part)
        return [formula] if formula != title.replace(" * ", " × ") else []

    def _kind_of_input(self, part: Part) -> str:
        trace, id = self._trace, part.last
        if trace.tracked[id] and id in trace.versions:
            return (
                "leaf" if len(part.members) == 1 else counted(len(part.members), "leaf", "leaves")
            )
        if id in trace.no_grad and part.site and part.site.variable == self._titles.titles[part]:
            return self._titles.source_of(part) or "constant"
        values = map(trace.value, part.members)
        if trace.shapes[id] and all(value is not None and not value.any() for value in values):
            return "zeros"
        return "data" if trace.ops[id] is None and id not in trace.no_grad else "constant"

    # Numbers

    def _numbers(self, part: Part) -> tuple[list[Tile], list[Line]]:
        """A few numbers are written out. An array is a heat map, with its gradient's beside it."""
        trace, results = self._trace, self._level.results(part)
        values, shapes = list(map(self._value, results)), self._shapes(part)
        is_mixed = len(set(shapes)) > 1 and len(shapes) <= MAX_MIXED  # which no one map can show
        if (is_mixed or not any(shapes)) and (lines := self._one_by_one(part)):
            return [], lines
        gradients = [] if part.kind == "ghost" else self._level.gradients(results)
        value, gradient = together(values), together(gradients)
        tone, ink = (
            lane_tone(self._level.order_at(part)),
            "faint" if part.kind == "ghost" else "ink",
        )
        size = size_text(root_mean_square(gradients))
        if value is None:
            shape, word = shapes_text(shapes), missing_word(self._titles.labels, results[-1])
            lines = [Line("value", shape, ink), Line("note", f"numbers {word}", "faint")]
            return [], lines + [Line("grad", f"{self._word} {size}", tone, answer=True)] * bool(
                gradients
            )
        digits = 4 if value.size == 1 else 2
        text, slope = (
            listed(value, digits),
            "unknown" if gradient is None else listed(gradient, digits),
        )
        if text and slope and max(len(text), len(slope) - 4) <= MAX_LISTED:
            if part.last in trace.updated and value.size > 1:
                text = listed(value) or text  # with as many digits as its update has
            word = "seed" if is_seeded(trace, results) else self._word
            grad = Line("grad", f"{word} {slope}", tone, answer=word != "seed")
            return [], [Line("value", text, ink)] + [grad] * bool(gradients)
        caption = "|·| " * (value.dtype.kind == "c") + shapes_text(shapes)
        if gradient is not None and gradient.shape == value.shape:
            value, gradient = alike_matrices([value, gradient])
        else:
            value, gradient = (
                x if x is None else alike_matrices([x])[0] for x in (value, gradient)
            )
        tiles = [Tile(value, Line("note", caption, ink))]
        return tiles + [Tile(gradient, Line("note", size, tone, answer=True))] * bool(gradients), []

    def _one_by_one(self, part: Part) -> list[Line]:
        """A few values that share a card, each on a line under its own name."""
        trace, ids, lines = self._trace, self._level.results(part), []
        for id in ids if 1 < len(ids) <= MAX_NAMED else ():
            name = self._titles.name_on_card(id, part)
            value, gradients = trace.value(id), self._level.gradients([id])
            if name is None or value is None or any(each is None for each in gradients):
                return []
            text = f" {shape_text(value.shape)}" if value.ndim else f" = {number(value)}"
            if gradients and (slope := gradients[0]) is not None:
                size = size_text(root_mean_square([slope]))
                text += f", {self._word} " + (f"rms {size}" if slope.ndim else number(slope))
            lines.append(Line("grad", text, "ink", shortened(name, 12), answer=bool(gradients)))
        words = self._titles.titles[part].split(", ")
        if all(line.strong in words for line in lines):
            return sorted(lines, key=lambda line: words.index(line.strong))
        is_one_list = len({line.strong.partition("[")[0] for line in lines}) == 1
        return sorted(lines, key=lambda x: (len(x.strong), x.strong)) if is_one_list else lines

    def _total_of(self, repeat: Part) -> list[Line]:
        """The result of the whole program, if a loop leaves it behind."""
        trace, results = self._trace, self._level.results(repeat)
        ends = [id for id in results if id in trace.ends]
        value = trace.value(ends[0]) if len(ends) == 1 else None
        if value is None or not (text := listed(value)):
            return []
        name = self._titles.name(ends[0], repeat.within) or self._titles.labels.label(ends[0])
        return [Line("grad", f"{shortened(name, 14)} = {text}")]

    def _value(self, id: int) -> Array | None:
        """A cut remembers no large array, but what it made has the same numbers."""
        trace = self._trace
        if trace.value(id) is None and id in trace.ghosts:
            cuts = (cut for cut in range(id, trace.recorded) if trace.inputs[cut] == (id,))
            id = next((cut for cut in cuts if trace.roles[cut] == "detach"), id)
        return trace.value(id)

    def _span_of(self, repeat: Part, bars: list[float | None], are_sent: bool) -> Line:
        known = [size for size in bars if size is not None]
        ends = [bars[0], bars[-1]] if repeat.is_series or not known else [min(known), max(known)]
        if known and max(known) > PEAK * max(size or 0 for size in ends):
            ends.insert(1, max(known))  # or the ends would pass for the range
        sizes = (text for text, _ in groupby(map(size_text, ends)))
        text = (" … " if repeat.is_series else " to ").join(sizes)
        text = f"{'each sends' if are_sent else self._word} {text}"
        return Line("note", text, lane_tone(self._level.order_at(repeat)), answer=True)

    def _passing(self, part: Part) -> list[Line]:
        """Without this, the card's own gradient would seem to break the chain rule."""
        level = self._level
        orders = (edge.returning.order for edge in level.edges.values() if edge.source is part)
        order = max(orders, default=0)
        if part.kind not in ("value", "call") or order <= level.order_at(part):
            return []
        has_own = level.gradients(level.results(part))
        return [Line("note", PASSING, lane_tone(order))] if has_own else []

    def _weights(self, part: Part) -> list[Line]:
        """What a card sends back to the leaves that have no card of their own."""
        trace, weights = self._trace, self._level.weights.get(part)
        if moved := self._level.moved.get(part):
            what = self._titles.labels.label(moved[0]) + ", …" * (len(moved) > 1)
            return [Line("note", f"seed at {what}", lane_tone(1))]
        if weights is None or part.kind == "ghost":
            return []
        id, *others = weights.sums
        name = (
            None
            if others or id in trace.parameters
            else trace.names.get(id) or trace.former_names.get(id)
        )
        text = f"to {shortened(name or 'weights', 12)} {size_text(weights.size)}"
        return [Line("note", text, lane_tone(weights.order), answer=True)]

    # Highlights

    def _highlights(self, part: Part) -> list[Line]:
        trace, level, members = self._trace, self._level, set(part.members)
        notes, weights = [], set(level.weights[part].sums if part in level.weights else ())
        if part.kind == "ghost":
            notes.append(Line("note", self._why_no_gradient(part), "faint"))
        elif self._level.holds_a_cut(part):
            notes.append(Line("note", "✂ a cut inside", "alarm"))
        if part.kind != "gradient" and (order := level.highest_order_in(part)):
            notes.append(Line("note", f"∂ uses a {order_name(order)}", lane_tone(order)))
        changed = trace.updated.keys() & (members | weights)
        if changed and part.kind != "ghost":
            note = update_note(self._titles.labels, part.last) if changed == {part.last} else ""
            notes.append(Line("note", note or "weights changed since", "faint"))
        passes = (trace.stored[id].passes for id in trace.stored.keys() & (members | weights))
        if (most := max(passes, default=0)) > 1 and trace.first_added:  # which shows only one
            notes.append(Line("note", f".grad sums {most:,} passes", "faint"))
        if not members.isdisjoint(trace.recomputed):
            ops = {id for id in members if trace.tracked[id] and trace.inputs[id]}
            is_all = all(id in trace.recomputed or trace.made_in[id] for id in ops)
            notes.append(Line("note", RECOMPUTED if is_all else "↻ partly recomputed", "faint"))
        if retained := sorted(members & trace.retained):
            names = {trace.names.get(id) or trace.former_names.get(id) or "" for id in retained}
            what = shortened(names.pop(), 12) if len(names) == 1 else ""
            is_result = set(retained) <= set(level.results(part))
            what = what * (part.kind == "repeat") if is_result else what or f"{len(retained):,}"
            notes.append(Line("note", f"★ {what} retained".replace("  ", " "), "retained"))
        if marked := members & self._marks.keys() or weights & self._marks.keys():
            notes.append(Line("note", "", "alarm", f"⚠ {self._marks[min(marked)]}"))
            if more := len({self._marks[id] for id in marked}) - 1:
                notes.append(Line("note", f"and {more:,} more", "alarm"))
        return notes

    def _why_no_gradient(self, ghost: Part) -> str:
        trace = self._trace
        if ghost.last in trace.no_grad:
            return "no_grad"
        if ghost.last not in trace.detached:
            return "no gradient"
        sources = {source for id in ghost.members for source in trace.inputs[id]}
        weights = {id for id in sources if trace.tracked[id] and is_weight(trace, id)}
        versions = {version for id in weights for version in trace.versions.get(id, [id])}
        if ghost.call and versions and versions <= trace.detached:
            return f"no gradient for {shortened(word_for(ghost.call), 12)}"
        return "detached, with its past" if trace.truncated & set(ghost.members) else "detached"


def is_seeded(trace: Trace, ids: list[int]) -> bool:
    """Whether the derivatives of these nodes are where the first pass starts."""
    made = trace.first_added
    if made is None or not made.is_tangent:
        return ids == trace.outputs
    return all(made.gradients.get(id) in made.seeds and id in made.targets for id in ids)


def is_bare(trace: Trace, part: Part) -> bool:
    """Whether a call's card holds nothing but the call, its cuts apart."""
    calls = {trace.calls[id] for id in part.members if trace.roles[id] != "detach"}
    return all(way_to(call, part.within)[1] is part.call for call in calls)


def together(arrays: list[Array | None]) -> Array | None:
    """Several results as one array to look at."""
    known = [array for array in arrays if array is not None]
    if not known or len(known) < len(arrays):
        return None
    if len(known) == 1 or any(array.shape != known[0].shape for array in known):
        return known[0] if known[0].size > 8 or len(known) == 1 else max(known, key=np.size)
    return np.stack(known)


def shapes_text(shapes: list[tuple[int, ...]]) -> str:
    if len(shapes) == 1:
        return shape_text(shapes[0])
    if all(math.prod(shape) == 1 for shape in shapes):
        return shape_text((len(shapes),))
    is_alike = len(set(shapes)) == 1 and len(shapes[0]) > 1
    return (
        f"{len(shapes):,} of {shape_text(shapes[0])}" if is_alike else counted(len(shapes), "array")
    )


def size_text(size: float | None) -> str:
    return "unknown" if size is None else number(size, 2)
