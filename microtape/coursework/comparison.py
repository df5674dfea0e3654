"""A student's gradients beside the true ones, and beside what follows from their earlier ones."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np

from microtape.analysis.arrays import largest_finite
from microtape.analysis.paths import Edge
from microtape.tracing.model import Array, Trace

RTOL = 1e-3  # people round
Grade = Literal["right", "follows", "wrong"]


class Gradients(NamedTuple):
    totals: dict[int, Array]
    edges: dict[int, list[Edge]]  # by which gradient reaches each node
    noise: dict[int, float]  # what rounding may leave where the parts cancel


class Comparison:
    def __init__(self, trace: Trace, given: Mapping[int, Array], seed: Array, rtol: float) -> None:
        self.trace, self.given, self._seed, self.rtol = trace, given, seed, rtol
        self.truth = self.gradients({})
        # In the order of the backward pass.
        self.wrong = [id for id in sorted(given, reverse=True) if not self.fits(id, self.truth)]
        self.grades: dict[int, Grade] = dict.fromkeys(given, "right")
        theirs = {id: given[id] for id in self.wrong if given[id].shape == trace.shapes[id]}
        following = self.gradients(theirs) if theirs else self.truth
        for id in self.wrong:
            self.grades[id] = "follows" if self.fits(id, following) else "wrong"

    def true(self, id: int, gradients: Gradients | None = None) -> Array:
        totals = (gradients or self.truth).totals
        return totals.get(id, np.zeros(self.trace.shapes[id]))

    def fits(self, id: int, gradients: Gradients, answer: Array | None = None) -> bool:
        answer, noise = self.given[id] if answer is None else answer, self.truth.noise.get(id, 0)
        return agree(answer, self.true(id, gradients), self.rtol, noise)

    def gradients(
        self, replaced: Mapping[int, Array], left_out: Collection[Edge] = ()
    ) -> Gradients:
        """A backward pass in which some nodes pass on other gradients, or some edges none."""
        trace, output = self.trace, self.trace.outputs[0]
        found = Gradients({output: self._seed}, defaultdict(list), defaultdict(float))
        first = min(min(trace.versions.get(id, [id])) for id in self.given)
        for id in range(output, first, -1):
            if id not in found.totals or trace.roles[id] == "detach" or id in trace.leaves:
                continue
            for position, source in enumerate(trace.inputs[id]):
                edge = Edge(id, position, source, False)
                if trace.tracked[source] and source >= first and edge not in left_out:
                    self._send(edge, replaced.get(id, found.totals[id]), found)
        return found

    def _send(self, edge: Edge, gradient: Array, found: Gradients) -> None:
        trace = self.trace
        _, raw, part = trace.source.run_rule(edge.consumer, edge.position, gradient)
        if raw is None or part is None:
            raise ValueError(
                "The true gradient needs a value that was not kept. Compute the result again, "
                "and check before backward(); with PyTorch, in `with mt.record():`."
            )
        versions = trace.versions.get(edge.source, ())  # of a leaf, which share one gradient
        target = next((id for id in versions if id in self.given), edge.source)
        found.totals[target] = found.totals.get(target, 0) + np.asarray(part)
        found.edges[target].append(edge)
        precision = float(np.finfo(trace.dtypes[target]).eps) ** 0.75
        doubt = max(precision, found.noise[edge.consumer] / (largest_finite(gradient) or 1))
        found.noise[target] = max(found.noise[target], doubt * largest_finite(np.asarray(raw)))


def agree(answer: Array, truth: Array, rtol: float, noise: float = 0) -> bool:
    """A small element may be off by a little of the largest."""
    slack = noise + rtol / 10 * largest_finite(truth)
    return answer.shape == truth.shape and np.allclose(answer, truth, rtol, slack, equal_nan=True)
