"""Where a formula that is too long for its card is broken."""

from itertools import combinations, pairwise

from microtape.text.lines import SIZES
from microtape.text.measure import width_of

MAX_LINE = 150  # pixels, beyond which a formula takes another line
WORTH_A_BREAK = 35  # pixels that a third line, or a more awkward break, must save


def broken(formula: str) -> list[str]:
    """A long formula on two or three lines of like length, outside brackets where that can be."""
    size, lines = SIZES["note"], [formula]
    spaces = [place for place, character in enumerate(formula) if character == " "]

    def cut_at(places: tuple[int, ...]) -> list[str]:
        return [formula[start + 1 : stop] for start, stop in pairwise((-1, *places, len(formula)))]

    def widest(lines: list[str]) -> float:
        return max(width_of(line, size) for line in lines)

    def cost(places: tuple[int, ...]) -> float:
        return widest(cut_at(places)) + sum(awkwardness(formula, place) for place in places)

    if widest(lines) > MAX_LINE and spaces:
        lines = cut_at(min(combinations(spaces, 1), key=cost))
    if widest(lines) > MAX_LINE and spaces[1:]:
        both = min(combinations(spaces, 2), key=cost)
        for other in map(cut_at, (both[:1], both[1:], both)):
            lines = other if widest(other) < widest(lines) - WORTH_A_BREAK else lines
    return lines


def awkwardness(formula: str, place: int) -> int:
    """Of a break at this space, in pixels that it is worth."""
    before, is_in_a_product = formula[:place], set(formula[place - 1 : place + 2]) & set("×/@")
    depth = before.count("(") - before.count(")") + 9 * (before.count("[") - before.count("]"))
    return 14 * depth + 10 * (before[-1:] in "+−×/@") + 30 * bool(is_in_a_product)
