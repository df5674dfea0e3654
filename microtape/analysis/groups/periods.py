"""Find the longest stretch of a sequence that says the same thing again and again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SHORT_PERIODS = 48  # all of these are tried; longer ones are guessed from the rare symbols
RARE_SYMBOLS = 12


class Repeat(NamedTuple):
    start: int
    period: int
    times: int

    @property
    def length(self) -> int:
        return self.period * self.times


def longest_repeat(symbols: NDArray[np.intp]) -> Repeat | None:
    """The repeat of three or more that covers the most. Of near equals, the shortest period."""
    best = None
    for period in sorted({*range(1, SHORT_PERIODS + 1), *likely_periods(symbols)}):
        if 3 * period > len(symbols):
            break
        differs = np.flatnonzero(symbols[period:] != symbols[:-period])
        edges = np.concatenate([[-1], differs, [len(symbols) - period]])
        widest = np.argmax(np.diff(edges))
        start = int(edges[widest]) + 1
        found = Repeat(start, period, (int(edges[widest + 1]) - start) // period + 1)
        if found.times >= 3 and (best is None or found.length > 1.1 * best.length):
            best = found
    return best


def likely_periods(symbols: NDArray[np.intp]) -> list[int]:
    """A long period has some op that comes only once or twice in it, such as a sample's loss."""
    pairs = symbols[:-1] * (int(symbols.max()) + 1) + symbols[1:]  # rarer than single symbols
    kinds, counts = np.unique(pairs, return_counts=True)
    rare = [kinds[i] for i in np.argsort(counts, kind="stable") if counts[i] >= 3]
    periods = []
    for kind in rare[:RARE_SYMBOLS]:
        places = np.flatnonzero(pairs == kind)
        periods += [int(np.median(places[hop:] - places[:-hop])) for hop in (1, 2)]
    return periods
