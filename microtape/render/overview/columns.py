"""Sort boxes into columns, and each column so that few edges cross."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import TypeVar

SWEEPS = 4

Key = TypeVar("Key")


@dataclass(eq=False)
class Slot:
    """Room in a column: for a box, or for an edge that passes by."""

    box: int | None
    width: float
    height: float
    y: float = 0.0  # of its middle
    left: "list[Slot]" = field(default_factory=list)
    right: "list[Slot]" = field(default_factory=list)


def in_columns(
    sizes: list[tuple[float, float]], ranks: list[int], edges: list[tuple[int, int, float]]
) -> tuple[list[list[Slot]], list[list[Slot]]]:
    """The columns, and each edge's slots. An edge goes to a later column, and has a thickness."""
    boxes = [Slot(index, *size) for index, size in enumerate(sizes)]
    columns: list[list[Slot]] = [[] for _ in range(max(ranks) + 1)]
    for slot, rank in zip(boxes, ranks, strict=True):
        columns[rank].append(slot)
    chains = []
    for source, consumer, thickness in edges:
        passing = [Slot(None, 0, thickness) for _ in range(ranks[source] + 1, ranks[consumer])]
        for rank, slot in enumerate(passing, ranks[source] + 1):
            columns[rank].insert(0, slot)  # so that, all else equal, it passes above
        chains.append([boxes[source], *passing, boxes[consumer]])
        for before, after in pairwise(chains[-1]):
            before.right.append(after)
            after.left.append(before)
    return untangled(columns), chains


def ranks_of(boxes: Sequence[Key], edges: Sequence[tuple[Key, Key]]) -> dict[Key, int]:
    """Each box stands just before its first consumer, which must come later in the list."""
    ranks, consumers = dict.fromkeys(boxes, 0), defaultdict(list)
    for source, consumer in edges:
        consumers[source].append(consumer)
    for box in boxes:
        for consumer in consumers[box]:
            ranks[consumer] = max(ranks[consumer], ranks[box] + 1)
    for box in reversed(boxes):
        if consumers[box]:
            ranks[box] = min(ranks[consumer] for consumer in consumers[box]) - 1
    return ranks


def untangled(columns: list[list[Slot]]) -> list[list[Slot]]:
    """Sweep back and forth, moving each slot towards its neighbours, and keep the best order."""
    best = [column.copy() for column in columns]
    for sweep in range(2 * SWEEPS):
        backward = sweep % 2 == 0
        for fixed, free in pairwise(columns[::-1] if backward else columns):
            places = {slot: place / len(fixed) for place, slot in enumerate(fixed)}
            pulls = {}
            for place, slot in enumerate(free):
                near = [places[other] for other in (slot.right if backward else slot.left)]
                pulls[slot] = sum(near) / len(near) if near else place / len(free)
            free.sort(key=pulls.__getitem__)
        if crossings(columns) < crossings(best):
            best = [column.copy() for column in columns]
    return best


def crossings(columns: list[list[Slot]]) -> int:
    count = 0
    for before, after in pairwise(columns):
        places = {slot: place for place, slot in enumerate(after)}
        links = [(i, places[other]) for i, slot in enumerate(before) for other in slot.right]
        count += sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(links, 2))
    return count
