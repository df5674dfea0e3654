"""The paths from an output back to one tensor: how many there are, and which are largest."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from microtape.tracing.model import Trace

# A place on the way back: a node's id, and whether a cut has been crossed to get there.
Place = tuple[int, bool]
SCORE = itemgetter(0)


class Edge(NamedTuple):
    consumer: int
    position: int
    source: int
    is_cut: bool


class Paths:
    """Either the paths that gradient takes, or those that cross a cut. None is ever stored."""

    def __init__(
        self, edges: dict[int, list[Edge]], start: int, goals: set[int], cut: bool
    ) -> None:
        self.start: Place = (start, False)
        self.ends = {(goal, cut) for goal in goals}
        # For each place from which an end can be reached, inputs first: the ways on.
        self.ways: dict[Place, list[tuple[Edge, Place]]] = {}
        for id, onward in edges.items():
            for crossed in (False, True) if cut else (False,):
                ways = [(edge, (edge.source, crossed or edge.is_cut)) for edge in onward]
                ways = [way for way in ways if way[1] in self.ways]
                if ways or (id, crossed) in self.ends:
                    self.ways[id, crossed] = ways
        self.count, self.longest = self._measure()

    def _measure(self) -> tuple[int, int]:
        # Counts can have thousands of digits, so each is dropped as soon as it is passed on.
        arriving = {self.start: (1, 0)}
        count = longest = 0
        for place in reversed(self.ways):
            if place not in arriving:
                continue
            paths, steps = arriving.pop(place)
            if place in self.ends:
                count, longest = count + paths, max(longest, steps)
            for _, then in self.ways[place]:
                more, other_steps = arriving.get(then, (0, 0))
                arriving[then] = paths + more, max(steps + 1, other_steps)
        return count, longest

    def largest(self, gain: Callable[[Edge], float]) -> Iterator[list[Edge]]:
        """Yield paths by their product of gains, largest first, without trying them all.

        Knowing the best way on from every place gives the best path at once. Each later one
        follows an earlier path for a while, turns off, and takes the best way from there.
        """
        if not self.count:
            return
        best: dict[Place, float] = {}
        ranked: dict[Place, list[tuple[float, Edge, Place]]] = {}
        for place, ways in self.ways.items():
            scored = [(logarithm(gain(edge)) + best[then], edge, then) for edge, then in ways]
            ranked[place] = sorted(scored, key=SCORE, reverse=True) if ways[1:] else scored
            best[place] = ranked[place][0][0] if ways else 0.0

        ties = itertools.count()
        # How much smaller than the best; the path to leave; after how many edges; by which way.
        turns: list[tuple[float, int, list[Edge], int, Place, int]] = [
            (0, -1, [], 0, self.start, 0)
        ]
        while turns:
            loss, _, earlier, shared, place, choice = heapq.heappop(turns)
            path = earlier[:shared]
            while options := ranked[place]:
                if choice + 1 < len(options):
                    worse = loss + options[choice][0] - options[choice + 1][0]
                    heapq.heappush(turns, (worse, next(ties), path, len(path), place, choice + 1))
                _, edge, place = options[choice]
                path.append(edge)
                choice = 0
            yield path


def logarithm(gain: float) -> float:
    """Always finite, so that sums can be compared. NaN ranks first, since it spoils the total."""
    return -1e4 if gain == 0 else math.log(gain) if gain < math.inf else 1e4


def edges_to(trace: Trace, goals: set[int]) -> dict[int, list[Edge]]:
    """For each node that comes from a goal, inputs first, its edges towards the goals."""
    edges: dict[int, list[Edge]] = {}
    for id in range(min(goals, default=len(trace)), len(trace)):
        if id in goals:
            edges[id] = []
        elif not edges.keys().isdisjoint(trace.inputs[id]) and trace.dtype(id).kind in "fc":
            is_detach, is_constant = trace.roles[id] == "detach", not trace.tracked[id]
            edges[id] = [
                Edge(id, position, source, is_detach or (is_constant and trace.tracked[source]))
                for position, source in enumerate(trace.inputs[id])
                if source in edges
            ]
    return edges
