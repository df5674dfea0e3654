"""A derivation as a table: in text, in HTML, and as a picture."""

from html import escape
from itertools import zip_longest
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from microtape.render.cards import Panel
from microtape.render.layout import Point
from microtape.render.page import svg_page
from microtape.render.palette import colour
from microtape.render.shapes import add, add_text
from microtape.text.lines import lane_tone
from microtape.text.measure import width_of, wrapped
from microtape.text.prose import page, paragraph
from microtape.text.typeset import PATH_COLOUR

SIZE, LINE, PADDING, GAP = 14.0, 21.0, 5.0, 26.0


class Cells(NamedTuple):
    forward: str
    shape: str
    backward: list[str]


HEADINGS = Cells("Forward, from the top", "Shape", ["Backward, from the bottom"])


def as_text(rows: list[Cells], given: str) -> str:
    rows = [HEADINGS, *rows]
    left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = (
        f"{forward:{left}}   {shape:{middle}}   {backward}".rstrip()
        for row in rows
        for forward, shape, backward in zip_longest([row[0]], [row[1]], row[2], fillvalue="")
    )
    return "\n".join([*lines, f"Inputs: {given}"])


def as_html(rows: list[Cells], given: str) -> str:
    cell = "text-align: left; vertical-align: top; padding: 0.35em 1.6em 0.35em 0.4em"
    code = f"{cell}; font-family: var(--jp-code-font-family, monospace)"
    styles = code, f"{code}; opacity: 0.7; white-space: nowrap", f"{code}; color: {PATH_COLOUR}"
    headings = (*HEADINGS[:2], *HEADINGS.backward)
    lines = ["".join(f'<th style="{cell}">{heading}</th>' for heading in headings)]
    for forward, shape, backward in rows:
        texts = escape(forward), shape, "".join(f"<div>{escape(line)}</div>" for line in backward)
        lines.append(
            "".join(f'<td style="{s}">{t}</td>' for s, t in zip(styles, texts, strict=True))
        )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    table = f'<table style="margin: 0; font-size: 1em; table-layout: auto">{body}</table>'
    return page(table + paragraph(f"Inputs: {given}", quiet=True))


def as_svg(rows: list[Cells], given: str) -> str:
    return tostring(svg_page([Slide([HEADINGS, *rows], given)], key=False), "unicode")


class Slide:
    def __init__(self, rows: list[Cells], given: str) -> None:
        self.panels: list[Panel] = []
        columns = (
            [r.forward for r in rows],
            [r.shape for r in rows],
            [t for r in rows for t in r[2]],
        )
        widths = [max(width_of(text, SIZE) for text in column) + GAP for column in columns]
        self._rows, self._lefts, self.width = rows, (0, widths[0], sum(widths[:2])), sum(widths)
        self._footer = wrapped(f"Inputs: {given}", SIZE, self.width)
        self.height = sum(map(height_of, rows)) + LINE * len(self._footer)

    def paint(self, parent: Element, corner: Point) -> None:
        left, top = corner
        for row in self._rows:
            tones = ("faint",) * 3 if row is HEADINGS else ("ink", "faint", lane_tone(1))
            for x, tone, lines in zip(
                self._lefts, tones, ([row[0]], [row[1]], row[2]), strict=True
            ):
                for place, line in enumerate(lines):
                    add_text(parent, "", (left + x, top + LINE * (place + 1)), line, SIZE, tone)
            top += height_of(row)
            add(parent, "rect", x=left, y=top, width=self.width, height=0.6, fill=colour("ghost"))
        for place, line in enumerate(self._footer):
            add_text(parent, "", (left, top + LINE * (place + 1)), line, SIZE, "faint")


def height_of(row: Cells) -> float:
    return LINE * max(len(row.backward), 1) + 2 * PADDING
