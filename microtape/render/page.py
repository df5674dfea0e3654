"""Put the lanes on one SVG page, with their headings, a caption and the legend."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from microtape.graph.narration import Narration
from microtape.render.cards import Lane
from microtape.render.layout import PAGE_WIDTH, Box, Geometry, Point
from microtape.render.legend import add_legend
from microtape.render.palette import colour, lane_tone, stylesheet
from microtape.render.shapes import add, add_arrow, add_box, add_card, add_frame, add_text
from microtape.render.text import FONT_FAMILY, width_of, wrapped
from microtape.render.ways import is_oval

MARGIN = 8.0
INDENT = 14.0  # of a lane's contents from its coloured bar
GAP = 14.0
HEADING, HEADING_SIZE = 24.0, 13.0
REMARK, REMARK_SIZE = 15.0, 11.0
MIN_WIDTH = 320.0
CAPTION_WIDTH, CAPTION_LINE = 640.0, 22.0
ARROWS = {"LR": "{} →", "RL": "← {}", "TB": "{} ↓", "BT": "{} ↑"}


class Panel(NamedTuple):
    lane: Lane
    geometry: Geometry
    remarks: list[str]
    box: Box


def svg_page(lanes: list[Lane], geometries: list[Geometry], caption: Narration | None) -> str:
    panels = arrange(lanes, geometries)
    width = max(CAPTION_WIDTH if caption else MIN_WIDTH, *(p.box.x + p.box.width for p in panels))
    bottom = max(panel.box.y + panel.box.height for panel in panels) + GAP
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "microtape"})
    add(root, "style").text = stylesheet()
    background = add(root, "rect", "background", x=0, y=0, fill=colour("paper"))
    for panel in panels:
        add_panel(root, panel)
    if caption is not None:
        bottom += add_caption(root, caption, bottom, width - MARGIN)
    bottom += add_legend(root, lanes, MARGIN, bottom, width - MARGIN)

    size = {"width": str(math.ceil(width + MARGIN)), "height": str(math.ceil(bottom))}
    background.attrib |= size
    root.attrib |= size | {
        "viewBox": "0 0 {width} {height}".format(**size),
        "font-family": FONT_FAMILY,
        "role": "img",
        "aria-label": "Computation graph: " + ", ".join(lane.title.lower() for lane in lanes),
    }
    return tostring(root, encoding="unicode")


def arrange(lanes: list[Lane], geometries: list[Geometry]) -> list[Panel]:
    """One below the other, except that upright lanes stand side by side where they fit."""
    panels: list[Panel] = []
    has_neighbour = sum(geometry.is_upright for geometry in geometries) > 1
    for lane, geometry in zip(lanes, geometries, strict=True):
        is_upright = geometry.is_upright
        width = max(geometry.width, width_of(f"{lane.title} →", HEADING_SIZE, bold=True))
        if lane.remarks:
            width = max(width, 300 if is_upright and has_neighbour else 560)
        remarks = [line for text in lane.remarks for line in wrapped(text, REMARK_SIZE, width)]
        height = HEADING + REMARK * len(remarks) + geometry.height + 4
        x, y = MARGIN, max((p.box.y + p.box.height + GAP for p in panels), default=MARGIN)
        if panels and is_upright and panels[-1].geometry.is_upright:
            beside = panels[-1].box.x + panels[-1].box.width + 2 * GAP
            if beside + INDENT + width <= PAGE_WIDTH:
                x, y = beside, panels[-1].box.y
        panels.append(Panel(lane, geometry, remarks, Box(x, y, INDENT + width + 2, height)))
    return panels


def add_panel(root: Element, panel: Panel) -> None:
    lane, geometry, remarks, (x, y, _, height) = panel
    tone = lane_tone(lane.order)
    group = add(root, "g", f"lane order-{lane.order}", data_order=lane.order)
    add(group, "rect", "bar", x=x, y=y, width=4, height=height, rx=2, fill=colour(tone))
    title = ARROWS[geometry.direction].format(lane.title)
    add_text(group, "lane-title", (x + INDENT, y + HEADING_SIZE), "", HEADING_SIZE, tone, title)
    for row, remark in enumerate(remarks):
        at = x + INDENT, y + HEADING + REMARK * row + 5
        add_text(group, "remark", at, remark, REMARK_SIZE, "faint")
    corner: Point = x + INDENT, y + HEADING + REMARK * len(remarks)
    for frame, box in zip(lane.frames, geometry.frames, strict=True):
        add_box(group, box.moved(corner), frame.look, " ".join(["outline", *frame.classes[1:]]))
    boxes = [box.moved(corner) for box in geometry.cards]
    for arrow, points in zip(lane.arrows, geometry.arrows, strict=True):
        if points:
            add_arrow(group, arrow, [(px + corner[0], py + corner[1]) for px, py in points], boxes)
    for frame, box in zip(lane.frames, geometry.frames, strict=True):
        add_frame(group, frame, box.moved(corner))
    placed = zip(lane.cards, boxes, strict=True)
    for card, box in sorted(placed, key=lambda pair: is_oval(pair[0])):  # a pin lies on top
        add_card(group, card, box)


def add_caption(root: Element, caption: Narration, top: float, width: float) -> float:
    """Three lines whatever they say, so that the slides of one graph have one size."""
    group = add(root, "g", "caption")
    working = " = ".join(part for part in (caption.formula, caption.numbers) if part)
    if caption.formula and " = " not in caption.numbers and not caption.numbers[:1].isdigit():
        working = f"{caption.formula}: {caption.numbers}"
    for row, text in enumerate((caption.headline, working, caption.status)):
        size = min(14.0, width / max(width_of(text, 1, bold=not row), 1))
        at = MARGIN, top + 14 + CAPTION_LINE * row
        if row:
            add_text(group, "", at, text, size, "ink")
        else:
            add_text(group, "", at, "", size, "active", text)
    return 3 * CAPTION_LINE + GAP
