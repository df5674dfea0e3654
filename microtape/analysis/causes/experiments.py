"""Change a value, run the recorded ops forward again, and see what becomes of the output."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from microtape.analysis.arrays import in_full_precision
from microtape.analysis.finite_differences import FAILURES, last_uses
from microtape.analysis.flow import Flow
from microtape.tracing.model import Array

ROUNDING = 1e-11  # a relative change in float64 that means nothing
CLEAR = 1e-5  # and one that is no rounding


def rerun(flow: Flow, changed: Mapping[int, Array]) -> Iterator[tuple[int, Array | None]]:
    """The values, in float64, of the changed nodes and all they lead to. None ends a failed run."""
    trace, values = flow.trace, dict(changed)
    ids = sorted(flow.above(changed) - changed.keys())
    last_use = last_uses(trace, ids)
    yield from changed.items()
    for id in ids:
        inputs: list[Any] = [values[i] if i in values else trace.value(i) for i in trace.inputs[id]]
        for source in trace.inputs[id]:
            if last_use[source] == id:
                values.pop(source, None)
        if any(value is None for value in inputs):
            yield id, None
            return
        if trace.roles[id] in ("seed", "constant"):
            continue
        try:
            values[id] = trace.recompute(id, [in_full_precision(value) for value in inputs])
        except FAILURES:
            yield id, None
            return
        yield id, values[id]


def total_after(flow: Flow, changed: Mapping[int, Array]) -> float:
    """The real part of the outputs' sum, or NaN if it cannot be had."""
    totals = []
    for id, value in rerun(flow, changed):
        if value is None:
            return np.nan
        if id in flow.outputs:
            totals.append(float(np.sum(value).real))
    return sum(totals) if totals else np.nan


def noise_like(value: Array) -> Array:
    """Large enough to tell a flat point from a flat function, and the same every time."""
    size = 0.1 * max(float(np.abs(value).max(initial=0)), 1)
    rng = np.random.default_rng(0)
    noise = size * rng.uniform(0.5, 1, value.shape) * rng.choice([1, -1], value.shape)
    if value.dtype.kind == "c":
        noise = noise * np.exp(1j * rng.uniform(0.5, 1, value.shape))
    return np.asarray(noise)


def bend_at(flow: Flow, x: int) -> int:
    """1 if the output rises on both sides of `x`, −1 if it falls on both, and otherwise 0."""
    value, gradient = flow.trace.value(x), flow.gradient(x)
    if value is None:
        return 0
    value, step = in_full_precision(value), noise_like(value) / 100
    if gradient is not None and gradient.any():  # if there is a way down, it is this one
        step = np.abs(step).max() * (in_full_precision(gradient) / np.abs(gradient).max())
    middle, *sides = (total_after(flow, {x: np.asarray(value + k * step)}) for k in (0, 1, -1))
    room = 1e-14 * abs(middle)
    return all(side > middle + room for side in sides) - all(side < middle - room for side in sides)


def where_a_change_ends(flow: Flow, x: int) -> list[int]:
    """If the output ignores `x`: the ops that a clear change of `x` goes into, to no effect."""
    if (value := flow.trace.value(x)) is None:
        return []
    before = rerun(flow, {x: in_full_precision(value)})
    after = rerun(flow, {x: np.asarray(value + noise_like(value))})
    scales, changes = {}, {}
    for (id, old), (_, new) in zip(before, after, strict=False):
        if old is None or new is None:
            return []
        scales[id] = float(np.abs(old).max(initial=0))
        changes[id] = float(np.abs(new - old).max(initial=0))
    moved, ends = {x}, []
    for id in sorted(scales.keys() - {x}):
        causes = [source for source in flow.trace.inputs[id] if source in moved]
        if not causes:
            continue
        scale = max(scales[id], *(scales[source] for source in causes))
        if not changes[id] <= ROUNDING * scale:
            moved.add(id)
        elif any(changes[source] > CLEAR * scale for source in causes):
            ends.append(id)
        else:  # it faded away, step by step
            return []
    return ends if moved.isdisjoint(flow.outputs) else []
