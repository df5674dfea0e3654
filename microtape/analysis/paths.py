"""The paths from an output back to one tensor: how many there are, and which are largest."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from microtape.tracing.model import Trace

Place = int  # on the way back: a node's id, or once a cut has been crossed, ~id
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
        self.start: Place = start
        self.ends = {~goal if cut else goal for goal in goals}
        # For each place from which an end can be reached, inputs first: the ways on.
        self.ways: dict[Place, list[Edge]] = {}
        for id, onward in edges.items():
            for place in (id, ~id) if cut else (id,):
                ways = [edge for edge in onward if after(place, edge) in self.ways]
                if ways or place in self.ends:
                    self.ways[place] = ways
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
            for edge in self.ways[place]:
                more, other_steps = arriving.get(then := after(place, edge), (0, 0))
                arriving[then] = paths + more, other_steps if other_steps > steps else steps + 1
        return count, longest

    def largest(self, gain: Callable[[Edge], float]) -> Iterator[list[Edge]]:
        """Yield paths by their product of gains, largest first, without trying them all.

        Knowing the best way on from every place gives the best path at once. Each later one
        follows an earlier path for a while, turns off, and takes the best way from there.
        """
        if not self.count:
            return
        best: dict[Place, float] = {}
        ranked: dict[Place, list[tuple[float, Edge]]] = {}
        for place, ways in self.ways.items():
            ranked[place] = scored = []
            for edge in ways:
                scored.append((logarithm(gain(edge)) + best[after(place, edge)], edge))
            if len(scored) > 1:
                scored.sort(key=SCORE, reverse=True)
            best[place] = scored[0][0] if ways else 0.0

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
                path.append(edge := options[choice][1])
                place, choice = after(place, edge), 0
            yield path


def after(place: Place, edge: Edge) -> Place:
    return ~edge.source if place < 0 or edge.is_cut else edge.source


def logarithm(gain: float) -> float:
    """Always finite, so that sums can be compared. NaN ranks first, since it spoils the total."""
    return -1e4 if gain == 0 else math.log(gain) if gain < math.inf else 1e4


def edges_to(trace: Trace, goals: set[int]) -> dict[int, list[Edge]]:
    """For each node that comes from a goal, inputs first, its edges towards the goals."""
    edges: dict[int, list[Edge]] = {}
    tracked, from_fields = trace.tracked, tuple.__new__  # twice as quick as calling the class
    for id in range(min(goals, default=len(trace)), len(trace)):
        if id in goals:
            edges[id] = []
        elif not edges.keys().isdisjoint(trace.inputs[id]) and trace.dtypes[id].kind in "fc":
            edges[id], is_detach = [], trace.roles[id] == "detach"
            for position, source in enumerate(trace.inputs[id]):
                if source in edges:
                    is_cut = is_detach or (tracked[source] and not tracked[id])
                    edges[id].append(from_fields(Edge, (id, position, source, is_cut)))
    return edges
