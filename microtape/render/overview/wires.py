"""Place the boxes of one level, and route each edge's wires: one forward, and perhaps one back."""

import math
from itertools import pairwise
from typing import NamedTuple

from microtape.render.layout import Box, Point
from microtape.render.overview.columns import Slot, in_columns
from microtape.render.overview.heights import spread, straighten
from microtape.render.overview.rows import TURNING

SMALL = 40.0  # a box that is less high is round
WIRE = 10.0  # from an edge's forward wire to its backward one
TURN = 6.0  # between the wires that turn into the next row
ROW_GAP = 14.0
RADIUS = 8.0
STEEP = (3.0, 11.0)  # from the middle of a round box to the wires that leave it straight up or down


class Wiring(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    wires: list[list[list[Point]]]  # for each edge, forward first; cubic Béziers, left to right


class Span(NamedTuple):
    """Where a slot stands."""

    row: int
    left: float  # of its column
    right: float


class Router:
    def __init__(
        self,
        sizes: list[tuple[float, float]],
        ranks: list[int],
        edges: list[tuple[int, int, int]],
        rows: list[range],
        gap: float,
    ) -> None:
        """An edge is its source, its consumer and how many wires it has. A row is some columns."""
        self._counts = [count for _, _, count in edges]
        links = [(source, consumer, WIRE * count - 4) for source, consumer, count in edges]
        columns, self._chains = in_columns(sizes, ranks, links)
        self._rows = [columns[row.start : row.stop] for row in rows]
        self._spans: dict[Slot, Span] = {}
        self._ends: list[tuple[float, float, float]] = []  # each row's left, right and bottom
        top = 0.0
        for index, row in enumerate(self._rows):
            top = self._place_row(index, row, top, gap)
        self._ports = self._find_ports()

    def _place_row(self, index: int, columns: list[list[Slot]], top: float, gap: float) -> float:
        height = straighten(columns)
        x = left = TURNING * any(slot.left for slot in columns[0])
        for column in columns:
            width = max(slot.width for slot in column)
            for slot in column:
                slot.y += top
                self._spans[slot] = Span(index, x, x + width)
            x += width + gap
        self._ends.append((left, x - gap, top + height))
        return top + height + 2 * ROW_GAP + TURN

    def _box(self, slot: Slot) -> Box:
        span = self._spans[slot]
        width = span.right - span.left  # cards of nearly one width get the same
        width = width if slot.height >= SMALL and width < slot.width + 40 else slot.width
        return Box(
            (span.left + span.right - width) / 2, slot.y - slot.height / 2, width, slot.height
        )

    def _find_ports(self) -> dict[tuple[Slot, Slot], float]:
        """The height at which a slot meets each neighbour's edge."""
        ports: dict[tuple[Slot, Slot], float] = {}
        ranks = {
            slot: place for row in self._rows for column in row for place, slot in enumerate(column)
        }
        for slot in self._spans:
            reach = max(slot.height / 2 - 16, 0)
            for side in (slot.left, slot.right):
                others = sorted(
                    (o for o in side if not self._is_steep(slot, o)), key=ranks.__getitem__
                )
                wishes = [slot.y + min(max(self._rise(slot, o), -reach), reach) for o in others]
                gap = min(2 * WIRE + 2, max(2 * reach / max(len(others) - 1, 1), 2 * WIRE - 4))
                ys = (
                    spread(wishes, [1.0] * len(others), [gap] * (len(others) - 1)) if others else []
                )
                span = gap * (len(others) - 1)
                room = max(reach, span / 2)
                for place, (other, y) in enumerate(zip(others, ys, strict=True)):
                    highest = slot.y - room + gap * place  # which leaves room for those above
                    ports[slot, other] = min(max(y, highest), highest + 2 * room - span)
        return ports

    def _rise(self, slot: Slot, other: Slot) -> float:
        if self._spans[slot].row != self._spans[other].row:
            return 0.0
        is_yielding = other.box is not None and other.height >= SMALL
        return (other.y - slot.y) / (2 if is_yielding else 1)

    def _is_steep(self, slot: Slot, other: Slot) -> bool:
        """Whether a wire leaves a round box straight up or down, with no other box in its way."""
        is_round = slot.box is not None and slot.height < SMALL
        is_beside = other.box is None and self._spans[slot].row == self._spans[other].row
        if not (is_round and is_beside and abs(other.y - slot.y) > slot.height / 2 + 2 * RADIUS):
            return False
        low, high = sorted((slot.y, other.y))
        column = (each for each, span in self._spans.items() if span == self._spans[slot])
        boxes = (each for each in column if each is not slot and each.box is not None)
        return not any(
            low - WIRE < b.y + b.height / 2 and b.y - b.height / 2 < high + WIRE for b in boxes
        )

    def wiring(self) -> Wiring:
        slots = sorted(
            (slot for slot in self._spans if slot.box is not None), key=lambda s: s.box or 0
        )
        wires = [
            [self._wire(edge, wire) for wire in range(n)] for edge, n in enumerate(self._counts)
        ]
        boxes = [self._box(slot) for slot in slots]
        xs = [x for edge in wires for wire in edge for x, _ in wire]
        # Rounded, or a row that just fills the page could seem too wide for it.
        width = round(max(xs + [right for _, right, _ in self._ends]), 3)
        return Wiring(width, self._ends[-1][2], boxes, wires)

    def _height(self, edge: int, wire: int, slot: Slot, other: Slot) -> float:
        port = self._ports.get((slot, other), other.y)
        return port + WIRE * (wire - (self._counts[edge] - 1) / 2)

    def _wire(self, edge: int, wire: int) -> list[Point]:
        chain, points = self._chains[edge], []
        for a, b in pairwise(chain):
            start = self._spans[a].right, self._height(edge, wire, a, b)
            end = self._spans[b].left, self._height(edge, wire, b, a)
            if a is chain[0]:
                points = self._way_out(a, b, start[1], 1)
            points += straight(points[-1], start)
            if self._spans[a].row == self._spans[b].row:
                # On a steep way down the upper wire bends later, or the two would run together.
                steepness = math.tanh((end[1] - start[1]) / (end[0] - start[0]))
                above = (self._counts[edge] - 1) / 2 - wire
                middle = (start[0] + end[0]) / 2 + WIRE * above * steepness
                points += [(middle, start[1]), (middle, end[1]), end]
            else:
                points += rounded([start, *self._turn(edge, wire, a, start[1], end[1]), end])[1:]
        return points + self._way_out(chain[-1], chain[-2], points[-1][1], -1)[-2::-1]

    def _way_out(self, slot: Slot, other: Slot, y: float, side: int) -> list[Point]:
        """From a box's outline to the edge of its column. `side` is 1 on its right."""
        box, span = self._box(slot), self._spans[slot]
        middle, edge = box.x + box.width / 2, (span.right if side > 0 else span.left, y)
        radius, rise = box.height / 2, abs(y - slot.y)
        if self._is_steep(slot, other):
            up = 1 if y < box.y else -1
            is_inner = (y - other.y) * up > 0  # of two wires, the one that is nearer the box
            x = middle + side * STEEP[is_inner]
            bend = max(STEEP[is_inner] - box.width / 2 + radius, 0)
            rim = slot.y - up * math.sqrt(max(radius**2 - bend**2, 0))
            return rounded([(x, rim), (x, y), edge])
        inset = radius - math.sqrt(max(radius**2 - rise**2, 0)) if slot.height < SMALL else 0
        return rounded([(middle + side * (box.width / 2 + 1 - min(inset, 8)), y), edge])

    def _turn(self, edge: int, wire: int, slot: Slot, start: float, end: float) -> list[Point]:
        """Round the end of a row and back to the start of the next. The upper wire is outside."""
        row, outside = self._spans[slot].row, wire
        inside = self._counts[edge] - 1 - wire
        right = self._ends[row][1] + 20 + TURN * inside
        left = self._ends[row + 1][0] - 20 - TURN * outside
        y = self._ends[row][2] + ROW_GAP + TURN * inside
        return [(right, start), (right, y), (left, y), (left, end)]


def straight(start: Point, end: Point) -> list[Point]:
    return [] if math.dist(start, end) < 0.1 else [start, end, end]


def rounded(corners: list[Point]) -> list[Point]:
    """A line through these points, as Béziers, with its corners rounded."""
    points = [corners[0]]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        points += straight(points[-1], towards(corner, before, RADIUS))
        points += [corner, corner, towards(corner, after, RADIUS)]
    return points + straight(points[-1], corners[-1])


def towards(start: Point, goal: Point, distance: float) -> Point:
    share = min(distance / (math.dist(start, goal) or 1), 0.5)
    return start[0] + share * (goal[0] - start[0]), start[1] + share * (goal[1] - start[1])
