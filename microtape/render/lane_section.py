"""Lanes as one section of a page, each with its heading and its remarks."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from microtape.render.cards import Panel
from microtape.render.directions import is_oval
from microtape.render.layout import Box, Geometry, Point
from microtape.render.palette import colour
from microtape.render.shapes import add, add_arrow, add_box, add_card, add_frame, add_text
from microtape.text.lines import lane_tone
from microtape.text.measure import width_of, wrapped

INDENT = 14.0  # of a lane's contents from its coloured bar
GAP = 14.0
HEADING, HEADING_SIZE = 24.0, 13.0
REMARK, REMARK_SIZE = 15.0, 11.0
ARROWS = {"LR": "{} →", "RL": "← {}", "TB": "{} ↓", "BT": "{} ↑"}


class Placed(NamedTuple):
    lane: Panel
    geometry: Geometry
    remarks: list[str]
    box: Box


class LaneSection:
    def __init__(self, panels: list[Panel], geometries: list[Geometry], room: float) -> None:
        self.panels, self._placed = panels, arrange(panels, geometries, room)
        self.width = max(placed.box.x + placed.box.width for placed in self._placed)
        self.height = max(placed.box.y + placed.box.height for placed in self._placed)

    def paint(self, parent: Element, corner: Point) -> None:
        for placed in self._placed:
            add_lane(parent, placed._replace(box=placed.box.moved(corner)))


def arrange(lanes: list[Panel], geometries: list[Geometry], room: float) -> list[Placed]:
    """One below the other, except that upright lanes stand side by side where they fit."""
    panels: list[Placed] = []
    has_neighbour = sum(geometry.is_upright for geometry in geometries) > 1
    for lane, geometry in zip(lanes, geometries, strict=True):
        is_upright = geometry.is_upright
        width = max(geometry.width, width_of(f"{lane.title} →", HEADING_SIZE, bold=True))
        if lane.remarks:
            width = max(width, min(300 if is_upright and has_neighbour else 560, room))
        remarks = [line for text in lane.remarks for line in wrapped(text, REMARK_SIZE, width)]
        height = HEADING + REMARK * len(remarks) + geometry.height + 4
        x, y = 0.0, max((p.box.y + p.box.height + GAP for p in panels), default=0.0)
        if panels and is_upright and panels[-1].geometry.is_upright:
            beside = panels[-1].box.x + panels[-1].box.width + 2 * GAP
            if beside + INDENT + width <= room:
                x, y = beside, panels[-1].box.y
        panels.append(Placed(lane, geometry, remarks, Box(x, y, INDENT + width + 2, height)))
    return panels


def add_lane(root: Element, panel: Placed) -> None:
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
