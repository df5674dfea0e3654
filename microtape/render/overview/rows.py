"""Break columns into rows as a paragraph is broken into lines, and straighten each row."""

from functools import cache
from itertools import accumulate, pairwise

from microtape.render.overview.columns import Slot

BOX_GAP, EDGE_GAP = 14.0, 5.0  # above and below
SMALL = 40.0  # a box that is less high is round
ROUNDS = 30


def width_of_column(column: list[Slot]) -> float:
    return max(slot.width for slot in column)


def starters(column: list[Slot]) -> list[Slot]:
    """The inputs in a row's last column, which rather start the next row than reach round to it."""
    inputs = [slot for slot in column if slot.right and not slot.left]
    return inputs if any(slot.box is not None for slot in column if slot not in inputs) else []


def turning_room(column: list[Slot]) -> float:
    """At the end of a row, for the edges that leave its last column."""
    count = sum(len(slot.right) for slot in column if slot not in starters(column))
    return 22 + 12 * count if count else 0.0


def broken(columns: list[list[Slot]], width: float, gap: float) -> tuple[float, tuple[range, ...]]:
    """The fewest rows that fit, broken where few edges must turn, and about equally long.

    It comes after its cost, by which it compares with other gaps.
    """

    def length(start: int, stop: int) -> float:
        row = [*columns[start:stop], *filter(None, [starters(columns[start - 1])] * bool(start))]
        margins = turning_room(columns[stop - 1]) + turning_room(columns[start - 1]) * bool(start)
        return sum(width_of_column(each) + gap for each in row) - gap + margins

    @cache
    def best(start: int) -> tuple[float, tuple[range, ...]]:
        if start == len(columns):
            return 0.0, ()
        choices: list[tuple[float, tuple[range, ...]]] = []
        for stop in range(start + 1, len(columns) + 1):
            spare = (width - length(start, stop)) / width
            if spare < 0 and choices:
                break
            tallest = max(sum(slot.height + EDGE_GAP for slot in c) for c in columns[start:stop])
            cost = 100 + tallest + 4 * turning_room(columns[stop - 1])
            cost += spare**2 * (200 if stop < len(columns) else 15) * (stop - start < len(columns))
            if stop < len(columns) and any(
                len(s.left) > 1 and s.height < SMALL for s in columns[stop]
            ):
                cost += 80  # edges that come round the bend crowd a junction
            choices.append((cost + best(stop)[0], (range(start, stop), *best(stop)[1])))
        return min(choices, key=lambda choice: choice[0])

    return best(0)


def in_rows(
    columns: list[list[Slot]],
    chains: list[list[Slot]],
    breaks: tuple[range, ...],
    thickness: list[float],
) -> list[list[list[Slot]]]:
    """Each row's columns. Where inputs move on to start a row, the other edges pass by them."""
    rows = [columns[row.start : row.stop] for row in breaks]
    for before, after in pairwise(rows):
        if not (moved := starters(before[-1])):
            continue
        first = []
        for slot in before[-1]:
            first += [slot] * (slot in moved)
            for chain, height in zip(chains, thickness, strict=True):
                if slot in chain[:-1] and slot not in moved:
                    first.append(lengthened(chain, chain.index(slot) + 1, height))
        before[-1] = [slot for slot in before[-1] if slot not in moved]
        after.insert(0, first)
    return rows


def lengthened(chain: list[Slot], place: int, height: float) -> Slot:
    before, after = chain[place - 1 : place + 1]
    slot = Slot(None, 0, height, left=[before], right=[after])
    before.right[before.right.index(after)] = after.left[after.left.index(before)] = slot
    chain.insert(place, slot)
    return slot


def straighten(columns: list[list[Slot]]) -> float:
    """Give each slot of a row its height from the row's top, and return the row's own."""
    inside = {slot for column in columns for slot in column}
    for column in columns:
        place(column, [0.0] * len(column), [1.0] * len(column))
    for round in range(ROUNDS):
        for column in columns if round % 2 else reversed(columns):
            pulls = [pull_on(slot, inside, round) for slot in column]
            place(column, *map(list, zip(*pulls, strict=True)))
    top = min(slot.y - slot.height / 2 for slot in inside)
    for slot in inside:
        slot.y -= top
    return max(slot.y + slot.height / 2 for slot in inside)


def pull_on(slot: Slot, inside: set[Slot], round: int) -> tuple[float, float]:
    """Where a slot would like to be, and how much. Edges that are nearly straight pull most."""
    softness = 40 * 0.75**round + 0.05
    weights = {}
    for other in filter(inside.__contains__, slot.left + slot.right):
        passing = (slot.box is None) + (other.box is None)
        weights[other] = (4, 0.4, 3)[passing] / (abs(other.y - slot.y) + softness)
    total = sum(weights.values())
    if not total:
        return 0.0 if round < ROUNDS / 2 else slot.y, 1e-4
    return sum(other.y * weight for other, weight in weights.items()) / total, total


def place(column: list[Slot], wishes: list[float], weights: list[float]) -> None:
    gaps = [
        (a.height + b.height) / 2 + (EDGE_GAP if None in (a.box, b.box) else BOX_GAP)
        for a, b in pairwise(column)
    ]
    for slot, y in zip(column, spread(wishes, weights, gaps), strict=True):
        slot.y = y


def spread(wishes: list[float], weights: list[float], gaps: list[float]) -> list[float]:
    """The places nearest to those wished for that keep their order and their gaps."""
    offsets = [0.0, *accumulate(gaps)]
    pools: list[tuple[float, float, int]] = []  # neighbours that move as one
    for wish, weight, offset in zip(wishes, weights, offsets, strict=True):
        mean, count = wish - offset, 1
        while pools and pools[-1][0] > mean:
            other, mass, more = pools.pop()
            mean = (mean * weight + other * mass) / (weight + mass)
            weight, count = weight + mass, count + more
        pools.append((mean, weight, count))
    means = [mean for mean, _, count in pools for _ in range(count)]
    return [mean + offset for mean, offset in zip(means, offsets, strict=True)]
