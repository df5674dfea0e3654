"""Break the cards of a level into rows, as a paragraph is broken into lines.

At most one edge turns from a row into the next. Any other value from far away arrives as an oval.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from microtape.render.overview.columns import ranks_of

Size = tuple[float, float]
Link = tuple[int, int]  # from a card to a later one

TURNING = 34.0  # the room for an edge at the end of a row, and at the start of the next
FAR = 3  # columns; an edge that would pass more is an oval instead
ROW_COST, OVAL_COST = 100, 45  # in pixels of height


class Row(NamedTuple):
    ranks: dict[int | Link, int]  # the column of each card, and of the oval for each link
    shared: dict[Link, Link]  # each link that comes from an oval, and the link whose oval it is
    turning: Link | None  # that comes from the row before
    width: float  # without the gaps between its columns
    cost: float

    @property
    def columns(self) -> int:
        return max(self.ranks.values()) + 1


class Paragraph:
    def __init__(
        self, sizes: Sequence[Size], ovals: Mapping[Link, Size], kept: set[Link], inputs: set[int]
    ) -> None:
        """`ovals` has the size of the oval for every link. Within a row, those `kept` get none."""
        self._sizes, self._ovals, self._kept = sizes, ovals, kept
        # An input stands in the row of its first consumer.
        first = dict(sorted(ovals, reverse=True))
        self._anchors = list(range(len(sizes)))
        for card in sorted(inputs & first.keys(), reverse=True):
            self._anchors[card] = self._anchors[first[card]]
        self._steps = sorted(set(self._anchors))

    def rows(self, width: float, gap: float) -> list[Row]:
        """Few rows, with few ovals, and about equally long."""

        @cache
        def best(start: int) -> tuple[float, list[Row]]:
            choices: list[tuple[float, list[Row]]] = []
            for stop in range(start + 1, len(self._steps) + 1):
                row, is_last = self._row(start, stop), stop == len(self._steps)
                spare = 1 - (row.width + gap * (row.columns - 1)) / width
                if spare < 0 and choices:
                    break
                cost, rest = (0.0, []) if is_last else best(stop)
                cost += row.cost + spare**2 * (100 * bool(start) if is_last else 200)
                choices.append((cost, [row, *rest]))
            return min(choices, key=lambda choice: choice[0])

        return best(0)[1]

    def _row(self, start: int, stop: int) -> Row:
        steps = self._steps[start:stop]
        cards = [card for card, anchor in enumerate(self._anchors) if anchor in steps]
        arriving = [link for link in self._ovals if link[1] in cards]
        near = [link for link in arriving if link[0] in cards]
        ranks = ranks_of(cards, near)
        near = [(a, b) for a, b in near if ranks[b] - ranks[a] <= FAR + 1 or (a, b) in self._kept]
        from_last = [link for link in arriving if start and link[0] == self._steps[start - 1]]
        turning = from_last[0] if len(from_last) == 1 else None
        # Consumers that stand close together share one oval.
        shared: dict[Link, Link] = {}
        for link in sorted(
            set(arriving) - {*near, turning}, key=lambda link: (ranks[link[1]], link)
        ):
            close = (o for o in shared.values() if ranks[link[1]] - ranks[o[1]] <= 1)
            shared[link] = next((other for other in close if other[0] == link[0]), link)
        boxes: list[int | Link] = [*dict.fromkeys(shared.values()), *cards]
        links: list[tuple[int | Link, int]] = [*near, *((o, link[1]) for link, o in shared.items())]
        places = ranks_of(boxes, links)
        columns: dict[int, list[Size]] = {}
        for box, rank in places.items():
            size = self._sizes[box] if isinstance(box, int) else self._ovals[box]
            columns.setdefault(rank, []).append(size)
        width = sum(max(size[0] for size in column) for column in columns.values())
        width += TURNING * (bool(turning) + (stop < len(self._steps)))
        height = max(sum(size[1] for size in column) for column in columns.values())
        return Row(places, shared, turning, width, ROW_COST + height + OVAL_COST * len(shared))
