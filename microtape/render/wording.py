"""What the card of a node or a stand-in says, and how it looks."""

from collections.abc import Mapping

import numpy as np

from microtape.graph.numbers import extent, listed, shape_text
from microtape.graph.passes import Pass
from microtape.graph.snapshot import Snapshot
from microtape.render.cards import SIZES, Card, Line, Look
from microtape.render.looks import FINDING, GHOST, RETAINED, leaf_look, plain_look
from microtape.render.palette import lane_tone
from microtape.render.text import wrapped

MAX_TITLE = 140  # pixels; a longer title goes on two lines
MAX_LINE = 210
MAX_TOOLTIP = 300  # characters
NOTES = {
    "constant": "does not depend on the seed",
    "hook": "replaced by a hook",
    "overwrite": "changed without recording",
    "detach": "constant from here on",
}


class Wording:
    def __init__(self, snapshot: Snapshot, marks: Mapping[int, str]) -> None:
        self.snapshot, self._labels, self.marks = snapshot, snapshot.labels, marks
        gradients = snapshot.first_pass.gradients if snapshot.first_pass else {}
        # The gradients that `.grad` is expected to hold, with the nodes that they are of.
        self.kept = {gradients[id]: id for id in snapshot.retained if id in gradients}
        # The gradients that were asked for.
        last = [made for made in snapshot.passes if made.added] or snapshot.passes
        self.results = {
            made.gradients[id]
            for made in last
            for id in snapshot.wrt or snapshot.leaves
            if id in made.gradients
        }

    def node(self, id: int, lane: int) -> Card:
        snapshot, node = self.snapshot, self.snapshot.engine[id]
        flags = {
            "retained": id in snapshot.retained,
            "detached": id in snapshot.detached,
            "leaf": node.leaf,
            "constant": not node.tracked,
            "literal": self._labels.is_number(id),
            "seed": snapshot.ops[id] == "seed",
            "gradient": bool(self._labels.owners(id)),
            "kept": id in self.kept,
            "no-grad": node.no_grad,
            "finding": id in self.marks,
        }
        classes = ["node", f"order-{snapshot.orders[id]}", *(c for c, on in flags.items() if on)]
        data: dict[str, object] = {"id": id, "origin": snapshot.origins[id]}
        data["sum"] = self._labels.summed_for(id)
        look = self._look(id, lane)
        if flags["literal"] and not flags["finding"]:
            look = look._replace(shape="oval", fill="paper", weight=1)
            lines = [Line("tag", self._labels.label(id))]
        else:
            lines = [*self._title(id), *self._value(id), *self._grad(id), *self._notes(id, lane)]
        if flags["detached"]:
            lines = [line._replace(tone="faint") if line.tone == "ink" else line for line in lines]
        return Card(lines, look, classes, data, self._tooltip(id))

    def _look(self, id: int, lane: int) -> Look:
        snapshot = self.snapshot
        if id in self.marks:
            return FINDING
        if id in snapshot.detached:
            return GHOST
        if id in snapshot.retained or id in self.kept:
            return RETAINED
        if snapshot.engine[id].leaf:
            return leaf_look(lane)
        if id in self.results:
            return plain_look(lane)._replace(weight=2.4)
        if snapshot.engine[id].no_grad:
            return plain_look(lane)._replace(dashed=True)
        return plain_look(lane)._replace(fill="paper") if self._is_slight(id) else plain_look(lane)

    def _is_slight(self, id: int) -> bool:
        return self._labels.is_inline(id) or self.snapshot.ops[id] is None

    def _title(self, id: int) -> list[Line]:
        label, formula = self._labels.label(id), self._labels.formula(id)
        if self._labels.is_inline(id):
            return [Line("title", label)]
        whole = Line("title", f" = {formula}" if formula else "", strong=label)
        if not formula or whole.width <= MAX_TITLE:
            return [whole]
        rest = wrapped(f"= {formula}", SIZES["title"], MAX_LINE)
        return [Line("title", "", strong=label), *(Line("title", text) for text in rest)]

    def _value(self, id: int) -> list[Line]:
        snapshot = self.snapshot
        value, shape = snapshot.value(id), snapshot.engine[id].shape
        answer = snapshot.origins[id] is not None and snapshot.ops[id] != "seed"
        if value is None:
            state = "unknown" if snapshot.ops[id] == "unknown" else "freed"
            if not shape:
                return [Line("value", state, "faint")]
            return [Line("value", shape_text(shape)), Line("note", f"numbers {state}", "faint")]
        text = listed(value)
        if text is None:
            return [Line("value", shape_text(shape)), Line("note", extent(value), answer=answer)]
        return [Line("value", text, answer=answer)]

    def _grad(self, id: int) -> list[Line]:
        snapshot = self.snapshot
        stored, node = snapshot.stored.get(id), snapshot.engine[id]
        if stored is None:
            is_notable = id in snapshot.subject.names and id not in snapshot.outputs
            is_reached = (
                node.tracked and id not in snapshot.detached and snapshot.subject.filled_grad
            )
            if (node.leaf and id not in snapshot.detached) or (is_notable and is_reached):
                return [Line("note", "grad not kept", "faint")]
            return []
        if stored.grad is None:
            is_early = not snapshot.subject.filled_grad and id not in snapshot.detached
            return [Line("note", "no grad yet" if is_early else "grad is None", "faint")]
        tone = lane_tone(1)
        lines = [Line("grad", f"grad {listed(stored.grad) or extent(stored.grad)}", tone, "", True)]
        if stored.passes > 1:
            lines.append(Line("note", f"sum of {stored.passes} passes", tone))
        elif id in snapshot.detached:
            lines.append(Line("note", "not from this graph", tone))
        elif snapshot.first_pass and self._agrees(snapshot.first_pass, id) is False:
            reason = "from another pass, or changed" if stored.passes else "set, not from a pass"
            lines.append(Line("note", reason, tone))
        return lines

    def _agrees(self, made: Pass, id: int) -> bool | None:
        """Whether `.grad` holds this pass's gradient; None if either is not known."""
        stored, gradient = self.snapshot.stored.get(id), made.gradients.get(id)
        value = None if gradient is None else self.snapshot.value(gradient)
        if stored is None or stored.grad is None or value is None:
            return None
        precision = float(np.finfo(value.dtype).eps) ** 0.5
        with np.errstate(all="ignore"):  # the real pass may have added in another order
            scale = np.abs(value[np.isfinite(value)]).max(initial=0)
            return np.allclose(stored.grad, value, precision, precision * scale, equal_nan=True)

    def _notes(self, id: int, lane: int) -> list[Line]:
        snapshot, labels, tone = self.snapshot, self._labels, lane_tone(lane)
        node, op = snapshot.engine[id], snapshot.ops[id]
        others = [name for name in labels.derivatives(id, 6) if name != labels.label(id)]
        others[4:] = ["…"] if others[4:] else []
        equals = " ".join(f"=\N{NO-BREAK SPACE}{name}" for name in others)
        notes = wrapped(equals, SIZES["note"], MAX_TITLE)
        if op == "seed":
            origin = snapshot.origins[id]
            start = "" if origin is None else f"at {labels.label(origin)}"
            notes.append("seed" if labels.name(id) else start)
        elif op == "zero":
            origin = snapshot.origins[id]
            notes.append("" if origin is None or snapshot.engine[origin].leaf else labels.rule(id))
        elif op in NOTES and not (node.leaf and op == "detach"):
            notes.append(NOTES[op])
        elif (target := labels.summed_for(id)) is not None:
            is_last = any(made.gradients.get(target) == id for made in snapshot.passes)
            notes.append(
                "sum of all its parts" if is_last else f"{labels.label(target)}’s sum so far"
            )
        elif not labels.is_inline(id):
            notes.append(labels.rule(id))
        lines = [Line("note", note, tone) for note in notes if note]
        if op == "zero":
            lines.insert(0, Line("note", "exactly zero", tone, answer=True))
        is_dead_end = id in snapshot.subject.ends and id not in snapshot.outputs
        asides = {
            "made under no_grad": node.no_grad,
            "history left out": node.truncated,
            "has a hook": id in snapshot.subject.hooked,
            "read outside the graph": node.escaped and is_dead_end,
            "an earlier version": id in snapshot.subject.outdated,
        }
        lines += [Line("note", text, "faint") for text, on in asides.items() if on]
        if id in snapshot.retained:
            lines.append(Line("note", "★ retained", "retained"))
        if id in self.kept:
            lines.append(Line("note", self._keeping(self.kept[id]), "retained"))
        if id in self.marks:
            lines.append(Line("note", "", "alarm", f"⚠ {self.marks[id]}"))
        return lines

    def _keeping(self, id: int) -> str:
        snapshot, place = self.snapshot, f"{self._labels.label(id)}.grad"
        assert snapshot.first_pass is not None
        if self._agrees(snapshot.first_pass, id):
            return f"★ kept in {place}"
        if snapshot.stored[id].passes > 1:
            return f"★ one pass of {place}"
        return f"★ a pass stores it in {place}"

    def _tooltip(self, id: int) -> str:
        node, labels = self.snapshot.engine[id], self._labels
        name = (labels.name(id) or labels.label(id))[:MAX_TOOLTIP]
        source = node.source and f"line {node.source.line}: {node.source.text[:MAX_TOOLTIP]}"
        parts = [name, f"{node.dtype}, shape {node.shape}", labels.rule(id), source]
        return "; ".join(part for part in parts if part)


def stand_in(label: str, lane: int, data: dict[str, object]) -> Card:
    look = plain_look(lane, "oval")._replace(weight=1)
    return Card([Line("tag", label)], look, ["stand-in", f"order-{lane}"], data)
