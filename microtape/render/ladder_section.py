"""A ladder as one section of a page: a row for each order, with its formula, value and curve."""

from xml.etree.ElementTree import Element

import numpy as np

from microtape.analysis.closed_forms import closed_forms
from microtape.analysis.curves import Curve, curves_of
from microtape.analysis.ladder import Rung
from microtape.render.cards import LEADING, Card, Look, Panel
from microtape.render.layout import Box, Point
from microtape.render.looks import FINDING, GHOST, RETAINED, plain_look
from microtape.render.shapes import add, add_box, add_curve, add_group, add_polyline, add_text
from microtape.text import rung_lines as words
from microtape.text.algebra import Algebra
from microtape.text.labels import Labels
from microtape.text.lines import Line, lane_tone
from microtape.text.measure import width_of, wrapped
from microtape.text.narration import Factor, Narration

MIN_WIDTH, MAX_WIDTH, MAX_HEIGHT = 560.0, 984.0, 572.0
INDENT = 26.0  # holds the arrows
PADDING, GAP = 16.0, 8.0
ROWS = 48.0, 66.0  # the least and the greatest height of a rung
CURVE_WIDTH, MIN_FORMULA_WIDTH = 170.0, 220.0
CHIPS = {"retained": RETAINED, "detached": GHOST, "not-finite": FINDING}
REMARK, REMARK_SIZE = 15.0, 11.0
LEVEL = "@ladder"


class LadderSection:
    def __init__(self, labels: Labels, rungs: list[Rung], width: float = MAX_WIDTH) -> None:
        self._trace, self._rungs = labels.trace, rungs
        self.chosen: set[str] = set()
        self.cards = {f"order {n}": self._card(labels, rung, n) for n, rung in enumerate(rungs)}
        cards = list(self.cards.values())
        self.panels = [Panel(0, "Derivatives", contents=[*cards], cards=cards)]

        forms = closed_forms(labels.trace, rungs)
        name, value, note = (max(c.lines[n].width for c in cards) + PADDING for n in range(3))
        note = max(note, *(line.width + PADDING for card in cards for line in card.lines[2:]))
        fixed = INDENT + PADDING + name + value + note
        self.width = max(min(width, MAX_WIDTH), fixed)
        has_room = self.width - fixed >= MIN_FORMULA_WIDTH + CURVE_WIDTH
        self._curves = curves_of(labels.trace, rungs, forms) if has_room else []
        curve = CURVE_WIDTH + PADDING if self._curves else 0

        algebra, self._formulas = Algebra(labels, forms), []
        for tree in forms.trees:
            room = self.width - fixed - curve - PADDING
            self._formulas.append(words.fitted(algebra.written(tree), room))
            if self._formulas[-1][0]:
                algebra.shown(tree)
        widths = [width_of(line, size) for lines, size in self._formulas for line in lines]
        formula = min(max(widths) + 3 * PADDING, self.width - fixed - curve) if widths else 0
        self.width = min(self.width, max(fixed + formula + curve, MIN_WIDTH))
        self._lefts = np.cumsum([PADDING, name, formula]).tolist()
        self._note_width = note

        remarks = words.ladder_remarks(labels, rungs, forms, algebra, self._curves)
        self._remarks = wrapped(" ".join(remarks), REMARK_SIZE, self.width - INDENT)
        below = REMARK * len(self._remarks)
        self._row = float(np.clip((MAX_HEIGHT - below) // len(rungs) - GAP, *ROWS))
        self.height = len(rungs) * (self._row + GAP) + below

    def _card(self, labels: Labels, rung: Rung, order: int) -> Card:
        """Its lines are its name, its value and its notes."""
        tone, notes = lane_tone(order), words.rung_notes(self._trace, rung)
        lines = [
            Line("value", "", tone, words.rung_name(labels, rung)),
            Line("value", "", "ink", words.rung_value(self._trace, rung), answer=order > 0),
            *notes.values(),
        ]
        classes = ["card", "rung", f"order-{order}", *list(notes)[1:]]
        data: dict[str, object] = {"id": rung.id, "path": f"order {order}"}
        name, value = lines[0].strong, lines[1].strong
        whole = Factor("", "", name, value)
        told = Narration(f"Compute {name}", name, value.removeprefix("= "), "", (whole,))
        card = Card(lines, plain_look(order), classes, data, name, rung.members)
        card.level, card.title, card.narrate = LEVEL, name, lambda _: told
        return card

    def box_of(self, path: str) -> Box:
        """From the section's top left corner."""
        top = list(self.cards).index(path) * (self._row + GAP)
        return Box(INDENT, top, self.width - INDENT, self._row)

    def paint(self, parent: Element, corner: Point) -> None:
        group = add(parent, "g", "ladder", data_level=LEVEL)
        for order, path in enumerate(self.cards):
            box = self.box_of(path).moved(corner)
            if order:
                x, start, end = box.x, box.y - GAP - 0.36 * box.height, box.y + 0.36 * box.height
                points = [(x, start), (x - 27, start), (x - 27, end), (x - 7, end), (x - 1, end)]
                add_curve(add(group, "g", "rung-arrow"), points, lane_tone(order), False, 1.6)
            self._add_rung(group, order, path, box)
        for row, remark in enumerate(self._remarks, 1 - len(self._remarks)):
            at = corner[0] + INDENT, corner[1] + self.height + REMARK * row - 3
            add_text(group, "remark", at, remark, REMARK_SIZE, "faint")

    def _add_rung(self, parent: Element, order: int, path: str, box: Box) -> None:
        card, is_open, answer = self.cards[path], path in self.chosen, " answer" * (order > 0)
        group = add_group(parent, card.classes + ["open"] * is_open, card.data)
        add_box(group, box, card.look._replace(weight=2.6) if is_open else card.look)

        def add_column(classes: str, left: float, lines: list[Line], size: float) -> None:
            for row, line in enumerate(lines):
                drop = LEADING * size * (row - (len(lines) - 1) / 2) + 0.35 * size
                at = box.x + left, box.y + box.height / 2 + drop
                add_text(group, classes, at, line.text, size, line.tone, line.strong)

        name, formula, value = self._lefts
        note = box.width - self._note_width
        add_column("title", name, card.lines[:1], card.lines[0].size)
        if order < len(self._formulas):
            texts, size = self._formulas[order]
            add_column("formula" + answer, formula, [Line("value", text) for text in texts], size)
        add_column("value" + answer, value, card.lines[1:2], card.lines[1].size)
        if order < len(self._curves):
            frame = Box(
                box.x + note - PADDING - CURVE_WIDTH, box.y + 8, CURVE_WIDTH, box.height - 16
            )
            add_plot(
                add(group, "g", "curve" + answer), self._curves[order], frame, card.look.stroke
            )
        notes = words.rung_notes(self._trace, self._rungs[order], is_open)
        pitch = min(18.0, (box.height - 4) / len(notes))
        for row, (kind, line) in enumerate(notes.items()):
            x, y = box.x + note, box.y + box.height / 2 + pitch * (row - (len(notes) - 1) / 2)
            if kind in CHIPS:  # as in the legend
                chip = CHIPS[kind]._replace(weight=1)
                add_box(group, Box(x - 4, y - 7, line.width + 8, 14.0), chip, "chip")
            add_text(group, "note", (x, y + 4), line.text, line.size, line.tone)


def add_plot(group: Element, curve: Curve, box: Box, tone: str) -> None:
    (left, right), (low, high) = curve.xs, curve.ys

    def placed(x: float, y: float) -> Point:
        up = (y / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
        return box.x + box.width * (x - left) / (right - left), box.y + box.height * (1 - up)

    add_polyline(group, "axis", [placed(left, 0), placed(right, 0)], "ghost", 0.7)
    for stroke in curve.strokes:
        add_polyline(group, "stroke", [placed(x, y) for x, y in stroke], tone, 1.6)
    x, y = placed(*curve.dot)
    add_box(group, Box(x - 3.5, y - 3.5, 7.0, 7.0), Look(tone, tone, 1, shape="oval"), "dot")
