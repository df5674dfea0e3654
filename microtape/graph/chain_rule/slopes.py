"""What one edge does to a gradient, in numbers and as a formula. The op's own rule says."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Completion, Contribution, Node, Tensor, pull_back
from microtape.graph.chain_rule.paths import Edge, Paths, Place
from microtape.graph.diagnosis.flow import UNKNOWN, length, norm
from microtape.graph.formulas import Term, written
from microtape.graph.numbers import summary
from microtape.graph.snapshot import Snapshot

Value = NDArray[Any] | None  # None if it needs a value that was not kept
MAX_DEPTH = 5
MAX_FORMULA = 44
MAX_PROBED = 100  # inputs of an op; running the rule for one of them takes time for all
RELIABLE = 1e-30  # a gradient nearer to underflow than this says little about a slope
ONE = Term("1")


class Slopes:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._numbers: dict[Edge, float | None] = {}
        self._gains: dict[tuple[int, int], float] = {}  # by consumer and position

    def is_scalar(self, edge: Edge) -> bool:
        engine = self.snapshot.engine
        return not (engine[edge.consumer].shape or engine[edge.source].shape)

    def pull(self, edge: Edge, gradient: Any) -> Value:
        """The contribution to an edge's source. A cut passes it on, as if it were not there."""
        node = self.snapshot.engine[edge.consumer]
        if gradient is None or node.truncated:
            return None
        if self.snapshot.ops[edge.consumer] == "detach":
            return np.asarray(gradient)
        _, part = pull_back(node, edge.position, gradient)
        return np.zeros(self.snapshot.engine[edge.source].shape) if part is None else part.value

    def number(self, edge: Edge) -> float | None:
        """The slope of an edge between 0-d nodes."""
        if edge not in self._numbers:
            slope = self.pull(edge, np.float64(1))
            self._numbers[edge] = None if slope is None else float(slope)
        return self._numbers[edge]

    def read_gains(self, events: list[Contribution | Completion]) -> None:
        """A pass has run each rule already, which saves running them all again."""
        ids, sizes = self.snapshot.ids, {}
        for event in events:
            if isinstance(event, Completion):
                sizes[event.node] = length(event.gradient)
            elif event.consumer is not None:
                before, after = sizes[event.consumer], length(event.part)
                if RELIABLE < before < 1 / RELIABLE and after != UNKNOWN:
                    self._gains[ids[event.consumer.serial], event.position] = after / before

    def gain(self, edge: Edge) -> float:
        """By how much an edge scales a gradient. For arrays, that is an estimate."""
        if edge[:2] in self._gains:
            return self._gains[edge[:2]]
        if self.is_scalar(edge):
            slope = self.number(edge)
            return 1.0 if slope is None else abs(slope)
        node = self.snapshot.engine[edge.consumer]
        if len(self.snapshot.inputs[edge.consumer]) > MAX_PROBED or 0 in node.shape:
            return 1.0
        probe = np.cos(np.arange(math.prod(node.shape))).reshape(node.shape).astype(node.dtype)
        part = self.pull(edge, probe)
        return 1.0 if part is None else norm(part) / norm(probe)

    def along(self, path: Sequence[Edge], seed: Value) -> Value:
        """The gradient that one path carries."""
        if seed is not None and not seed.shape and all(map(self.is_scalar, path)):
            factors = [self.number(edge) for edge in path]
            product = math.prod(math.nan if factor is None else factor for factor in factors)
            if math.isfinite(product):  # else the rules decide: a dead relu stops even an inf
                return seed * product
        for edge in path:
            seed = self.pull(edge, seed)
        return seed

    def total(self, paths: Paths, seed: Value) -> Value:
        """The sum over all of these paths, which may be too many to go along one by one."""
        sums: dict[Place, Any] = {paths.start: seed}
        total: Any = 0
        for place in reversed(paths.ways):
            if place not in sums:
                continue
            gradient = sums.pop(place)
            if gradient is None:
                return None
            total = total + gradient if place in paths.ends else total
            for edge, then in paths.ways[place]:
                part = self.pull(edge, gradient)
                if part is None:
                    return None
                sums[then] = sums.get(then, 0) + part
        return np.asarray(total)

    def formula(self, edge: Edge) -> Term:
        """The slope, or for arrays the whole rule, with g for the incoming gradient."""
        node = self.snapshot.engine[edge.consumer]
        unit = ONE if self.is_scalar(edge) else Term("g")
        if node.truncated:
            return Term("?")
        if self.snapshot.ops[edge.consumer] == "detach":
            return unit
        gradient = Tensor(np.ones(node.shape, node.dtype), requires_grad=True)
        _, part = pull_back(node, edge.position, gradient)
        if part is None:
            return Term("0")
        term = self._term(part, gradient._node, unit, MAX_DEPTH)
        if len(term.text) > MAX_FORMULA or part.value is None:
            return written(f"{self.snapshot.ops[edge.consumer]}′", [Term("…")])
        return term

    def _term(self, node: Node, gradient: Node, unit: Term, depth: int) -> Term:
        if node is gradient:
            return unit
        if node.serial in self.snapshot.ids:
            return self.snapshot.labels.term(self.snapshot.ids[node.serial])
        if node.op is None or not depth:
            if node.op is None and node.value is not None and not node.shape:
                text = summary(node.value)
                return written("negative", [Term(text[1:])]) if text[0] == "−" else Term(text)
            return Term("…")
        inputs = [self._term(source, gradient, unit, depth - 1) for source in node.inputs]
        if inputs[0] is ONE and node.op.name == "gate":
            return Term(f"({inputs[1].text} > 0)")
        if node.op.name == "multiply" and any(term is ONE for term in inputs):
            return inputs[1] if inputs[0] is ONE else inputs[0]
        return written(node.op.name, inputs, node.options)
