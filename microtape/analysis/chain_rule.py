"""A derivative as a sum over paths, and what each of them carries."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from microtape.analysis.arrays import norm
from microtape.analysis.derivatives import grad_matches, gradient_in
from microtape.analysis.flow import UNKNOWN, Flow, history
from microtape.analysis.paths import Edge, Paths, Place, after, edges_to
from microtape.tracing.model import Array, Leak, Trace

Value = Array | None  # None if it needs a value that was not kept
MAX_LISTED = 100  # with more paths than this, only the largest are worked out
LARGEST = 10
MAX_WORK = 200_000  # edges walked; fewer paths are listed if they are very long
ARRAY_EDGE = 10  # the work of an edge between arrays, and again for each
ELEMENTS = 5000  # this many of their elements
MAX_PROBED = 100  # inputs of an op; running the rule for one of them takes time for all
RELIABLE = 1e-30  # a gradient nearer to underflow than this says little about a slope


class Share(NamedTuple):
    edges: list[Edge]
    value: Value


class ChainRule:
    """From one output back to the `goals`, which are the versions of one tensor."""

    def __init__(self, trace: Trace, output: int, goals: set[int], zero: Array) -> None:
        self.trace, self.output, self.goals = trace, output, goals
        self._slopes: dict[object, float | None] = {}
        self._gains: dict[tuple[int, int], float] = {}  # of arrays, by consumer and position
        ones = np.ones(trace.shapes[output], trace.dtypes[output])
        self.seed = trace.seeds.get(output, ones) if ones.shape else ones
        edges = edges_to(trace, goals)
        self._numbers = {
            id for id in edges if not trace.shapes[id] and trace.dtypes[id].kind != "c"
        }
        has_cuts = any(edge.is_cut for onward in edges.values() for edge in onward)
        self.live = Paths(edges, output, goals, cut=False)
        self.cut = Paths(edges if has_cuts else {}, output, goals, cut=True)

        passed, goal = trace.extensible(), max(goals, default=output)
        self.total: Value = None if self.seed is None else zero
        self.refusals: dict[int, str] = {}  # what the rules on the way raised
        if self.live.count and self.seed is not None:
            made = passed.new_pass("reverse", True, [output], [max(goals - trace.detached)])
            passed.source.run_pass(passed, made, as_last=bool(ones.shape), with_hooks=False)
            gradient = gradient_in(passed, made, goal := made.targets[0])
            self.total = zero if gradient is None else passed.value(gradient)
            self.refusals = made.refusals
            if len(self._numbers) < len(edges):
                self._read_gains(Flow(passed))
        self.shares, self.cut_shares = self._largest(self.live), self._largest(self.cut)
        stored = trace.stored.get(goal) if goals else None
        differs = stored and stored.passes and grad_matches(passed, goal) is False
        self.other_grad = stored.grad if stored and differs else None

    def is_partly_known(self) -> bool:
        """Whether a cut forgot some history that may lead to the goals."""
        trace = self.trace
        born = min((trace.serials[id] for id in self.goals), default=0)
        return any(trace.serials[id] > born and trace.tracked[id] for id in trace.truncated)

    def leak(self) -> Leak | None:
        """Numbers that depend on the goals, left the graph, and came back into the output."""
        around = self.trace.surroundings
        if not (around and around.leaks):
            return None
        behind = set(history(self.trace, [self.output]))
        for leak in around.leaks:
            stems = history(self.trace, [] if leak.source is None else [leak.source])
            if leak.entry in behind and not self.goals.isdisjoint([*leak.leaves, *stems]):
                return leak
        return None

    def is_scalar(self, edge: Edge) -> bool:
        """Whether it joins two real numbers, so that one slope says all that it does."""
        return edge.consumer in self._numbers and edge.source in self._numbers

    def pull(self, edge: Edge, gradient: Value) -> Value:
        """The contribution to an edge's source. A cut passes it on, as if it were not there."""
        if gradient is None or self.trace.roles[edge.consumer] == "detach":
            return gradient
        return self.trace.source.run_rule(edge.consumer, edge.position, gradient).part

    def slope(self, edge: Edge) -> float | None:
        """Of an edge between 0-d nodes."""
        id, position, _, _ = edge
        role = self.trace.roles[id]
        if role == "detach":
            return 1.0
        key = (self.trace.ops[id], position) if role in ("addition", "difference") else edge
        if key not in self._slopes:
            self._slopes[key] = self.trace.source.slope(id, position)
        return self._slopes[key]

    def along(self, path: Sequence[Edge], seed: Value) -> Value:
        """The gradient that one path carries."""
        if seed is not None and not seed.shape and all(map(self.is_scalar, path)):
            product = math.prod(math.nan if x is None else x for x in map(self.slope, path))
            if math.isfinite(product):  # else the rules decide: a dead relu stops even an inf
                return seed * product
        for edge in path:
            seed = self.pull(edge, seed)
        return seed

    def cut_total(self) -> Value:
        """The sum over all cut paths, which may be too many to go along one by one."""
        sums: dict[Place, Any] = {self.cut.start: self.seed}
        for place in reversed(self.cut.ways):
            for edge in self.cut.ways[place] if place in sums else ():
                if (part := self.pull(edge, sums[place])) is None:
                    return None
                then = after(place, edge)
                sums[then] = sums.get(then, 0) + part
        return np.asarray(sum(sums.get(end, 0) for end in self.cut.ends))

    def _read_gains(self, flow: Flow) -> None:
        """A pass has run each rule already, which saves running them all again."""
        for sent in (sent for arrivals in flow.arrivals.values() for sent in arrivals):
            if sent.consumer is not None:
                before = flow.size(sent.consumer)
                is_reliable = RELIABLE < before < 1 / RELIABLE
                if is_reliable and (length := flow.length(sent.part)) != UNKNOWN:
                    self._gains[sent.consumer, sent.position] = length / before

    def _gain(self, edge: Edge) -> float:
        """By how much an edge scales a gradient. For arrays, that is an estimate."""
        if self.is_scalar(edge):
            return 1.0 if (slope := self.slope(edge)) is None else abs(slope)
        if (gain := self._gains.get(edge[:2])) is not None:
            return gain
        shape = self.trace.shapes[edge.consumer]
        if len(self.trace.inputs[edge.consumer]) > MAX_PROBED or 0 in shape:
            return 1.0
        probe = np.cos(np.arange(math.prod(shape))).reshape(shape)
        part = self.pull(edge, probe)
        return 1.0 if part is None else norm(part) / norm(probe)

    def _largest(self, paths: Paths) -> list[Share]:
        sizes = [math.prod(self.trace.shapes[max(place, ~place)]) for place in paths.ways]
        work = 1 if max(sizes, default=1) == 1 else ARRAY_EDGE * (1 + np.mean(sizes) / ELEMENTS)
        affordable = max(1, int(MAX_WORK / (work * paths.longest + 1)))
        if paths.count <= min(MAX_LISTED, affordable):
            ways = paths.largest(lambda edge: 1.0)
        else:
            ways = islice(paths.largest(self._gain), min(LARGEST, affordable))
        shares = [Share(way, self.along(way, self.seed)) for way in ways]
        return sorted(shares, key=lambda share: -magnitude(share.value))


def magnitude(value: Value) -> float:
    size = 0.0 if value is None else float(np.abs(value).max(initial=0))
    return math.inf if math.isnan(size) else size
