"""Put sections on one SVG page, one below the other, with a caption and the legend."""

import math
from collections.abc import Sequence
from typing import Protocol
from xml.etree.ElementTree import Element

from microtape.render.cards import Panel
from microtape.render.layout import Point
from microtape.render.legend import add_legend
from microtape.render.palette import colour, stylesheet
from microtape.render.shapes import add, add_text
from microtape.text.measure import FONT_FAMILY, width_of

MARGIN = 8.0
GAP = 14.0
MIN_WIDTH = 320.0
CAPTION_WIDTH, CAPTION_LINE = 640.0, 22.0


class Section(Protocol):
    """Lanes, or one level of the overview."""

    panels: list[Panel]
    width: float
    height: float

    def paint(self, parent: Element, corner: Point) -> None: ...


def svg_page(sections: Sequence[Section], caption: Sequence[str] = (), key: bool = True) -> Element:
    panels = [panel for section in sections for panel in section.panels]
    width = max(CAPTION_WIDTH if caption else MIN_WIDTH, *(MARGIN + s.width for s in sections))
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "microtape"})
    add(root, "style").text = stylesheet()
    background = add(root, "rect", "background", x=0, y=0, fill=colour("paper"))
    bottom = MARGIN
    for section in sections:
        section.paint(root, (MARGIN, bottom))
        bottom += section.height + GAP
    if caption:
        bottom += add_caption(root, caption, bottom, width - MARGIN)
    if key:
        bottom += add_legend(root, panels, MARGIN, bottom, width - MARGIN)

    titles = ", ".join(panel.title.lower() for panel in panels)
    size = {"width": str(math.ceil(width + MARGIN)), "height": str(math.ceil(bottom))}
    background.attrib |= size
    root.attrib |= size | {
        "viewBox": "0 0 {width} {height}".format(**size),
        "font-family": FONT_FAMILY,
        "role": "img",
        "aria-label": f"Computation graph: {titles}" if panels else "Plot",
    }
    return root


def add_caption(root: Element, caption: Sequence[str], top: float, width: float) -> float:
    """Three lines whatever they say, so that the slides of one graph have one size."""
    group = add(root, "g", "caption")
    for row, text in enumerate(caption):
        size = min(14.0, width / max(width_of(text, 1, bold=not row), 1))
        at = MARGIN, top + 14 + CAPTION_LINE * row
        if row:
            add_text(group, "", at, text, size, "ink")
        else:
            add_text(group, "", at, "", size, "active", text)
    return 3 * CAPTION_LINE + GAP
