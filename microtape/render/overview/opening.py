"""The levels of an overview, and which of them the paths or tensors in `open=` ask for."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from microtape.analysis.groups.group import Group, is_sequence
from microtape.analysis.groups.loops import carried
from microtape.analysis.outline.level import INPUTS, Level
from microtape.analysis.outline.outline import (
    FEW_CARDS,
    Outline,
    has_cards,
    model_among,
    weights_of,
)
from microtape.render.overview.level_section import LevelSection
from microtape.render.overview.opened_section import INSET
from microtape.text.group_names import end_of, path_of
from microtape.text.labels import Labels
from microtape.tracing.model import Trace

WIDTH, HEIGHT = 984.0, 550.0  # of one screen, less its margins and its key
TALL = 1.5  # screens, to which a picture grows before it merges cards
MOST = 0.75  # of the ops
MAX_SEARCHED = 200  # cards that are opened in looking for a name


class Opening(NamedTuple):
    """A card that is open, and of a repeat, which turn."""

    section: LevelSection
    card: Group
    turn: int = 0

    @property
    def path(self) -> str:
        path = self.section.paths[self.card]
        return f"{path}.{self.turn}" if self.card.kind == "repeat" else path

    @property
    def group(self) -> Group:
        return self.card.parts[self.turn] if self.card.kind == "repeat" else self.card


class Levels:
    """Each is laid out once, when it is first shown."""

    def __init__(
        self, labels: Labels, marks: Mapping[int, str], width: float, height: float
    ) -> None:
        self._labels, self._marks, self._outline = labels, marks, Outline(labels.trace)
        self._width, self._height = width, height
        self._inside: dict[Opening, LevelSection | None] = {}
        top = self._fitted(self._outline.top(), None, width, height)
        assert top is not None
        self.top = top

    def _fitted(
        self, levels: Iterator[Level], opening: Opening | None, width: float, height: float
    ) -> LevelSection | None:
        """The finest that fits. A picture never shrinks, but a narrow one may be taller."""
        section = tall = None
        path, outer = (opening.path, opening.section) if opening else ("", None)
        for level in levels:
            is_merged = any(card.kind == "range" for card in level.cards)
            if is_merged and tall:
                break
            section = LevelSection(self._labels, level, self._marks, path, width, outer)
            if section.width <= width and section.height <= height * max(WIDTH / self._width, 1):
                return section
            if section.width <= width and section.height <= height * TALL and not is_merged:
                tall = tall or section
        return tall or section

    def inside(self, opening: Opening) -> LevelSection | None:
        """The cards in an open card. None if there are only ops."""
        if opening not in self._inside:
            levels = self._outline.inside(opening.group)
            self._inside[opening] = self._fitted(levels, opening, self._width - 2 * INSET, HEIGHT)
        return self._inside[opening]

    def at_first(self) -> list[Opening]:
        """The way into the model, or into a loop that is most of the program, given room.

        A model that is one of a few cards, or has most ops, is opened even beyond a screen.
        """
        trace, way, section = self._labels.trace, list[Opening](), self.top
        room = self._height - section.height
        while room > 0 and (card := self._main_in(section)) is not None:
            is_series = card.kind == "repeat" and bool(carried(trace, card))
            opening = Opening(section, card, int(is_series))  # the first of a series starts afresh
            is_model = (
                card.kind == "call" and not is_sequence(card.call) and weights_of(trace, card)
            )
            sizes = [len(step.members) for step in steps_in(section)]
            is_hidden = is_model and (
                len(sizes) <= FEW_CARDS or len(card.members) > MOST * sum(sizes)
            )
            inside = self.inside(opening)
            if inside is None or ((room := room - inside.height - 50) < 0 and not is_hidden):
                break
            way.append(opening)
            section = inside
        return way

    def _main_in(self, section: LevelSection) -> Group | None:
        trace, tree = self._labels.trace, self._outline.tree
        cards = steps_in(section)
        wholes = [card for card in cards if card.kind == "repeat" or has_cards(card)]
        main = model_among(trace, wholes) or next(iter(wholes), None)
        is_few = len(cards) < FEW_CARDS
        if main is None or not (is_few or section is self.top):
            return None
        if main.kind != "repeat":
            is_model = wholes == [main] or model_among(trace, cards) is main
            return main if is_model and main.call and main.call.has_calls else None
        steps = tree.inside(main.parts[-1])
        if any(map(has_cards, steps)) and model_among(trace, cards) is main:
            return main
        is_telling = len(steps) > 1 or not carried(trace, main)
        return main if is_few and is_telling and section is self.top else None

    def down_to(self, id: int) -> list[Opening]:
        """The cards to open for a node to be on show: as a card's result, or among ops."""
        trace, way = self._labels.trace, []
        section: LevelSection | None = self.top
        is_gradient = id >= trace.recorded
        while id >= trace.recorded:
            id = user_of(trace, id)
        while section is not None:
            level, home = section.level, section.level.homes.get(id)
            if home is not None and id in level.results(home) and not is_gradient:
                break
            if home is None:  # a weight or a constant, which lies with the first op that uses it
                id = user_of(trace, id)
                is_gradient, home = True, level.homes.get(id)
            if home is None or home.kind in INPUTS:
                break
            turns = home.parts if home.kind == "repeat" else ()
            turn = next((place for place, each in enumerate(turns) if id in each.members), 0)
            way.append(Opening(section, home, turn))
            section = self.inside(way[-1])
        return way

    def at_node(self, id: int) -> list[Opening]:
        """The card whose result this is, or which holds it, after those around it."""
        way = self.down_to(id)
        section = self.inside(way[-1]) if way else self.top
        home = section.level.homes.get(id) if section else None
        if section is None or home is None:
            return way
        return [*way, Opening(section, home, len(home.parts) - 1 if home.kind == "repeat" else 0)]

    def at_path(self, path: str) -> list[Opening]:
        """The card at a path, after those around it. The path may leave out its first words."""
        wanted = dotted(path)
        queue: list[list[Opening]] = [[]]
        for way in queue:  # grows as it goes
            section = self.inside(way[-1]) if way else self.top
            if section is None:
                continue
            if (found := self._follow(section, wanted)) is not None:
                return way + found
            if len(queue) < MAX_SEARCHED:
                cards = (
                    card
                    for card in section.level.cards
                    if card.call or card.kind in ("repeat", "range")
                )
                queue += [[*way, Opening(section, card)] for card in cards]
        start, _, rest = wanted.partition(".")
        if start in self._outline.shown_open:  # it is open from the start
            return self.at_path(rest) if rest else []
        paths = [path for card, path in self.top.paths.items() if card.kind not in INPUTS]
        near = difflib.get_close_matches(path, paths, 1)
        raise ValueError(
            f"open names {path!r}, but no card has that path. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"The cards at the top are {', '.join(map(repr, paths))}. "
            'For a turn of a repeat, or an inner card, join with dots, as in "blocks.2.mlp".'
        )

    def _follow(self, section: LevelSection, wanted: str) -> list[Opening] | None:
        for word, card in sorted(words_in(section), key=lambda pair: -len(pair[0])):
            if not f"{wanted}.".startswith(f"{word}."):
                continue
            rest, opening = wanted[len(word) + 1 :], Opening(section, card)
            turn, _, after = rest.partition(".")
            if card.kind == "repeat" and turn.isdecimal():
                if int(turn) >= len(card.parts):
                    raise ValueError(
                        f"open asks for turn {turn} of {section.paths[card]!r}, which has "
                        f"{len(card.parts)}, counted from 0."
                    )
                rest, opening = after, Opening(section, card, int(turn))
            inside = self.inside(opening) if rest else None
            deeper = self._follow(inside, rest) if inside else None
            if deeper is not None or not rest:
                return [opening, *(deeper or [])]
        return None


def steps_in(section: LevelSection) -> list[Group]:
    return [card for card in section.level.cards if card.kind not in INPUTS]


def words_in(section: LevelSection) -> Iterator[tuple[str, Group]]:
    """What a path may call each card: its own word first, then what it calls or assigns."""
    cards = sorted(section.level.cards, key=lambda card: card.kind in INPUTS)
    for card in cards:
        yield (
            dotted(section.paths[card].removeprefix(f"{section.path}." * bool(section.path))),
            card,
        )
    for card in cards:
        call = end_of(card, 0).call if card.kind == "repeat" and card.call is None else card.call
        others = [call.title, call.name] if call else []
        others += [path_of(call), str(call.position)] if call and call is card.call else []
        variables = section.titles.variable(card) or ""
        others += [card.site.variable or ""] if card.site and card.kind == "repeat" else []
        words = [*others, variables, *variables.split(", "), section.titles.titles[card]]
        yield from ((dotted(word), card) for word in words if word)


def dotted(path: str) -> str:
    """`blocks[2]` is `blocks.2`."""
    return re.sub(r"\[(\d+)\]", r".\1", path.strip())


def user_of(trace: Trace, id: int) -> int:
    """The node whose rule made this one, or else the first that uses it; or else itself."""
    origin = trace.origins[id]
    users = (other for other in range(id + 1, len(trace)) if id in trace.inputs[other])
    return origin if origin is not None else next(users, min(id, trace.recorded - 1))
