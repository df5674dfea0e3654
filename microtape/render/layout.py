"""Where each lane's cards, frames and arrows go. Graphviz sees sizes, never the user's text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from microtape.render.cards import Card, Frame, Lane
from microtape.render.graphviz import run_dot

PAGE_WIDTH = 900  # of a notebook
TOLERABLE_WIDTH = 960  # a little shrinking reads better than turning the lane
POINTS = 72  # to Graphviz's inch
FRAME_TITLE_HEIGHT = 9
ARROW_HEAD = 7.0
CARD_GAP, RANK_GAP = 12, 24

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
    arrows: list[list[Point]]  # cubic Bézier points, and then the tip of the head


def lay_out(lanes: list[Lane], time_limit: float) -> list[Geometry]:
    """Lanes run to and fro across the page, or down and up where they would be too wide."""
    options = [(lane, way) for lane in lanes for way in directions(lane)]
    source = "".join(dot_source(lane, way, sized=True) for lane, way in options)
    best: dict[Lane, Geometry] = {}
    for (lane, way), layout in zip(options, run_dot(source, time_limit), strict=True):
        geometry = read_layout(lane, way, layout)
        if lane not in best or best[lane].width > max(TOLERABLE_WIDTH, geometry.width):
            best[lane] = geometry
    return [best[lane] for lane in lanes]


def directions(lane: Lane) -> list[str]:
    across, upright = ("RL", "BT") if lane.order % 2 else ("LR", "TB")
    reach: dict[Card, float] = {}  # the width of the longest row of cards up to each
    for arrow in lane.arrows:
        before = reach.get(arrow.source, arrow.source.size[0])
        reach[arrow.consumer] = max(reach.get(arrow.consumer, 0), before + arrow.consumer.size[0])
    if max(reach.values(), default=0) > 2 * PAGE_WIDTH and len(lane.cards) > 60:
        return [upright]
    return [across] if len(lane.cards) < 4 else [across, upright]


def structure_of(lanes: list[Lane]) -> str:
    """Equal for two scenes that can share a layout."""
    return "".join(f"{lane.order}{dot_source(lane, '', sized=False)}" for lane in lanes)


def dot_source(lane: Lane, direction: str, sized: bool) -> str:
    cards = {card: f"n{index}" for index, card in enumerate(lane.cards)}
    frames = {frame: f"cluster{index}" for index, frame in enumerate(lane.frames)}

    def statements(contents: list[Card | Frame]) -> Iterator[str]:
        for item in contents:
            if isinstance(item, Card):
                width, height = item.size if sized else (0, 0)
                yield f"{cards[item]} [width={width / POINTS:.3f} height={height / POINTS:.3f}]"
                continue
            room = f'width="{item.title.width * sized:.0f}" height="{FRAME_TITLE_HEIGHT}"'
            title = f'<<table fixedsize="true" border="0" {room}><tr><td></td></tr></table>>'
            yield f"subgraph {frames[item]} {{ margin=7 label={title}"
            yield f"labelloc={'b' if direction == 'BT' else 't'}"
            yield from statements(item.contents)
            yield "}"

    lines = [
        f"rankdir={direction} nodesep={CARD_GAP / POINTS:.3f} ranksep={RANK_GAP / POINTS:.3f}",
        'nslimit=8 node [shape=box fixedsize=true label=""]',
        f"edge [arrowsize={ARROW_HEAD / 10}]",
        *statements(lane.contents),
    ]
    for index, arrow in enumerate(lane.arrows):
        length = 2 if "cut" in arrow.classes else 1  # leaves room for the scissors
        weight = 1 if arrow.source.look.shape == "oval" else 4
        ends = f"{cards[arrow.source]} -> {cards[arrow.consumer]}"
        lines.append(f"{ends} [id={index} minlen={length} weight={weight}]")
    return "digraph {\n" + "".join(f" {line}\n" for line in lines) + "}\n"


def read_layout(lane: Lane, direction: str, layout: dict[str, Any]) -> Geometry:
    left, bottom, right, top = numbers(layout["bb"])
    objects = {item["name"]: item for item in layout.get("objects", [])}

    def point(text: str) -> Point:
        x, y = numbers(text)
        return x - left, top - y

    cards = []
    for index, card in enumerate(lane.cards):
        (x, y), (width, height) = point(objects[f"n{index}"]["pos"]), card.size
        cards.append(Box(x - width / 2, y - height / 2, width, height))
    frames = []
    for index in range(len(lane.frames)):
        x0, y0, x1, y1 = numbers(objects[f"cluster{index}"]["bb"])
        frames.append(Box(x0 - left, top - y1, x1 - x0, y1 - y0))
    routes = {int(edge["id"]): edge.get("pos") for edge in layout.get("edges", [])}
    arrows = []
    for index, arrow in enumerate(lane.arrows):
        if routes[index]:
            tip, *curve = routes[index].removeprefix("e,").split()
            arrows.append([*map(point, curve), point(tip)])
        else:  # Graphviz now and then fails to route an edge
            ends = (lane.cards.index(card) for card in (arrow.source, arrow.consumer))
            start, end = (point(objects[f"n{end}"]["pos"]) for end in ends)
            arrows.append([start, start, end, end, end])
    return Geometry(direction, right - left, top - bottom, cards, frames, arrows)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]
