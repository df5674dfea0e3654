"""Put sections on one SVG page, one below the other, with a caption and the legend."""

import math
from collections.abc import Sequence
from typing import Protocol
from xml.etree.ElementTree import Element

from microtape.render.caption import Caption, add_caption
from microtape.render.cards import Panel
from microtape.render.layout import Point
from microtape.render.legend import add_legend
from microtape.render.palette import colour, stylesheet
from microtape.render.shapes import add
from microtape.text.measure import FONT_FAMILY

MARGIN = 8.0
GAP = 14.0
MIN_WIDTH = 320.0


class Section(Protocol):
    """Lanes, or one level of the overview."""

    panels: list[Panel]
    width: float
    height: float

    def paint(self, parent: Element, corner: Point) -> None: ...


def width_for(sections: Sequence[Section]) -> float:
    return max(MIN_WIDTH, *(MARGIN + section.width for section in sections))


def svg_page(
    sections: Sequence[Section], caption: Caption | None = None, key: bool = True
) -> Element:
    panels = [panel for section in sections for panel in section.panels]
    width = caption.width if caption else width_for(sections)
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "microtape"})
    add(root, "style").text = stylesheet()
    background = add(root, "rect", "background", x=0, y=0, fill=colour("paper"))
    bottom = MARGIN
    for section in sections:
        section.paint(root, (MARGIN, bottom))
        bottom += section.height + GAP
    if caption:
        add_caption(root, caption, bottom)
        bottom += caption.height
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
