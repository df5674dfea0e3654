"""Where each lane's cards, frames and arrows go."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape.render.cards import Card, Panel
from microtape.render.directions import PIN_GAP, PIN_RISE, Way, row_width, ways_for
from microtape.render.graphviz import run_dot

CORNER = 9  # radius

Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def moved(self, by: Point) -> "Box":
        return self._replace(x=self.x + by[0], y=self.y + by[1])


class Geometry(NamedTuple):
    """One lane's places, in the order of its own lists, from its top left corner."""

    direction: str  # Graphviz's: LR, RL, TB or BT
    width: float
    height: float
    cards: list[Box]
    frames: list[Box]
    arrows: list[list[Point]]  # cubic Bézier points, then the head's tip; none for a pinned oval

    @property
    def is_upright(self) -> bool:
        return self.direction in ("TB", "BT")


def lay_out(lanes: list[Panel], time_limit: float, room: float) -> list[Geometry]:
    """All lanes run across the page, unless that is too wide for it and upright is narrower."""
    ways = ways_for(lanes, room)
    layouts = run_dot("".join(way.source() for way in ways), time_limit)
    across: dict[Panel, Geometry] = {}
    upright: dict[Panel, Geometry] = {}
    for way, layout in zip(ways, layouts, strict=True):
        best, geometry = upright if way.is_upright else across, read_layout(way, layout)
        if way.lane not in best or is_too_wide([best[way.lane]], [geometry], room):
            best[way.lane] = geometry
    if len(across) < len(lanes) or is_too_wide([*across.values()], [*upright.values()], room):
        return list(upright.values())
    return list(across.values())


def is_too_wide(these: list[Geometry], others: list[Geometry], room: float) -> bool:
    widest, other = (max(geometry.width for geometry in each) for each in (these, others))
    return widest > max(room, 1.1 * other)


def read_layout(way: Way, layout: dict[str, Any]) -> Geometry:
    lane = way.lane
    left, bottom, right, top = numbers(layout["bb"])
    objects = {item["name"]: item for item in layout.get("objects", [])}

    def point(text: str) -> Point:
        x, y = numbers(text)
        return x - left, top - y

    boxes: dict[Card, Box] = {}
    for card in lane.cards:
        if card not in way.pinned:
            boxes |= boxes_around(way, card, point(objects[way.names[card]]["pos"]))
    frames = []
    for index in range(len(lane.frames)):
        x0, y0, x1, y1 = numbers(objects[f"cluster{index}"].get("bb", "0,0,0,0"))
        frames.append(Box(x0 - left, top - y1, x1 - x0, y1 - y0))
    edges = [edge for edge in layout.get("edges", []) if edge.get("id")]
    routes = {int(edge["id"]): edge.get("pos", "") for edge in edges}
    arrows: list[list[Point]] = []
    for index, arrow in enumerate(lane.arrows):
        if index not in routes:
            arrows.append([])
            continue
        points = [point(text) for text in routes[index].removeprefix("e,").split()]
        arrows.append(
            docked([*points[1:], *points[:1]], boxes[arrow.source], boxes[arrow.consumer])
        )
    cards = [boxes[card] for card in lane.cards]
    return trimmed(Geometry(way.direction, right - left, top - bottom, cards, frames, arrows))


def trimmed(geometry: Geometry) -> Geometry:
    """Without the room that Graphviz left at the sides for hidden edges."""
    edges = [x for arrow in geometry.arrows for x, _ in arrow]
    for box in geometry.cards + geometry.frames:
        edges += [box.x, box.x + box.width]
    left = max(min(edges, default=0), 0)
    return geometry._replace(
        width=min(max(edges, default=0), geometry.width) - left,
        cards=[box.moved((-left, 0)) for box in geometry.cards],
        frames=[box.moved((-left, 0)) for box in geometry.frames],
        arrows=[[(x - left, y) for x, y in arrow] for arrow in geometry.arrows],
    )


def boxes_around(way: Way, card: Card, centre: Point) -> dict[Card, Box]:
    """The boxes of a card and its pins."""
    width, height = way.size_of(card)
    top, pins = centre[1] - height / 2, way.pins.get(card, [])
    boxes = {card: Box(centre[0] - width / 2, top + PIN_RISE * bool(pins), width, card.size[1])}
    x = centre[0] - row_width(pins) / 2
    for pin in pins:
        boxes[pin] = Box(x, top, *pin.size)
        x += pin.size[0] + PIN_GAP
    return boxes


def docked(points: list[Point], source: Box, consumer: Box) -> list[Point]:
    """Move an arrow's ends onto the outlines, which Graphviz took for plain, larger rectangles."""
    if len(points) < 5:  # Graphviz now and then fails to route an edge
        start = on_outline(source, (consumer.x, consumer.y))
        end = on_outline(consumer, start)
        points = [start, start, end, end, end]
    start, tip = on_outline(source, points[0]), on_outline(consumer, points[-1])
    shifts = np.linspace(
        np.subtract(start, points[0]), np.subtract(tip, points[-1]), len(points) - 1
    )
    return [(x, y) for x, y in (points + shifts[[*range(len(shifts)), -1]]).tolist()]


def on_outline(box: Box, near: Point) -> Point:
    x = min(max(near[0], box.x + CORNER), box.x + box.width - CORNER)
    y = min(max(near[1], box.y + CORNER), box.y + box.height - CORNER)
    scale = (CORNER + 0.5) / (math.dist(near, (x, y)) or 1)
    return x + scale * (near[0] - x), y + scale * (near[1] - y)


def spots_along(curve: list[Point]) -> NDArray[np.float64]:
    t = np.linspace(0, 1, 9)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ np.array(curve[i : i + 4]) for i in range(0, len(curve) - 1, 3)])


def clear_spot(curve: list[Point], cards: list[Box]) -> Point:
    """A place on a curve for a small sign: clear of every card, and near the middle."""
    spots = spots_along(curve)
    corners, sizes = np.hsplit(np.array(cards), 2)
    gaps = np.maximum(corners - spots[:, None], spots[:, None] - corners - sizes).max(axis=2)
    off_centre = np.linalg.norm(spots - (spots[0] + spots[-1]) / 2, axis=1)
    x, y = spots[np.argmax(np.minimum(gaps.min(axis=1), 16) - off_centre / 100)].tolist()
    return x, y


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]
