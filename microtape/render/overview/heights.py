"""Give the boxes and passing edges of one row their heights, so that edges run straight."""

from itertools import accumulate, pairwise

from microtape.render.overview.columns import Slot

BOX_GAP, EDGE_GAP = 14.0, 5.0  # above and below
ROUNDS = 30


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
