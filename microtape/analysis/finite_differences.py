"""An independent check: nudge the input, run the recorded ops forward again, and compare."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from microtape.analysis.arrays import in_full_precision
from microtape.analysis.paths import Paths
from microtape.tracing.model import Array, Trace

STEPS = (1e-6, 1e-3, 1e-9)  # relative to the input; the next is tried if one disagrees
MAX_RETRIED = 20_000  # ops; a larger graph gets two tries
TOLERANCE = 1e-4
EPS = float(np.finfo(float).eps)
FAILURES = (ArithmeticError, ValueError)  # an op's way of saying that a point is outside its domain


class Check(NamedTuple):
    """For an array or a complex number, both slopes are along one direction."""

    verdict: Literal["agrees", "differs", "kink", "too small", "undefined", "freed", "unrecorded"]
    claimed: float = math.nan
    measured: float = math.nan
    sides: tuple[float, float] = (math.nan, math.nan)


def finite_differences(trace: Trace, paths: Paths, seed: Array, total: Array) -> Check:
    ids = list(paths.ways)
    goals = paths.ends & paths.ways.keys()
    used = used_by(trace, paths.start, ids, goals)
    values: dict[int, Any] = {}
    for id in goals.union(*(trace.inputs[op] for op in used)).difference(used):
        if (value := trace.value(id)) is None:
            return Check("unrecorded" if trace.gaps else "freed")
        # float32 would be mostly rounding.
        values[id] = in_full_precision(np.asarray(value * 1.0) if id in trace.literals else value)
    direction = direction_for(total)
    claimed = float(np.sum(np.conj(total) * direction).real)
    scale = float(max(np.abs(values[id]).max(initial=0) for id in goals))
    has_arrays = any(trace.shapes[id] for id in used)
    last_use = last_uses(trace, used if has_arrays else [])
    ops = [(id, trace.source.function_of(id), trace.inputs[id]) for id in used]

    def output(step: float) -> float:
        moved = values | {id: np.asarray(values[id] + step * direction) for id in goals}
        value_of = moved.__getitem__
        try:
            for id, function, inputs in ops:
                moved[id] = np.asarray(function(*map(value_of, inputs)))
                for source in inputs if has_arrays else ():
                    if last_use[source] == id:
                        moved.pop(source, None)
        except FAILURES:
            return math.nan
        return float(np.sum(np.conj(seed) * moved[paths.start]).real)

    steps = [*(relative * (scale or 1) for relative in STEPS), STEPS[0]]
    precision = max(float(np.finfo(dtype).eps) for dtype in {trace.dtypes[i] for i in ids})
    checks = []
    middle, result = output(0), trace.value(paths.start)
    if math.isnan(middle) and result is not None and np.isfinite(seed * result).all():
        return Check("unrecorded")
    noise = precision * abs(middle) / (scale or 1)  # in the rules' own result
    for step in list(dict.fromkeys(steps))[: None if len(used) < MAX_RETRIED else 2]:
        checks.append(compared(claimed, output, middle, step, noise))
        if checks[-1].verdict == "agrees":
            return checks[-1]
    check = next((check for check in checks if check.verdict != "too small"), checks[0])
    # Terms that cancel leave their rounding in a result that is too small to show it.
    terms = 32 * largest_of(trace, used) * float(np.abs(seed).max()) / (scale or 1)
    slopes = check.sides if check.verdict == "kink" else [check.measured]
    if abs(claimed) < precision * terms and all(abs(s) < EPS * terms / STEPS[0] for s in slopes):
        return Check("too small")
    return check


def largest_of(trace: Trace, ids: list[int]) -> float:
    """The largest finite magnitude among the values that are still there."""
    sizes = (np.abs(value) for id in ids if (value := trace.value(id)) is not None)
    return max((float(np.max(s, initial=0, where=np.isfinite(s))) for s in sizes), default=0)


def last_uses(trace: Trace, ids: list[int]) -> dict[int, int]:
    """The last of these ops that reads each value. A loop's many versions must not all be kept."""
    return {source: id for id in ids for source in trace.inputs[id]}


def direction_for(total: Array) -> Array | float:
    rng = np.random.default_rng(0)
    if total.dtype.kind == "c":
        return np.asarray(rng.normal(size=total.shape) + 1j * rng.normal(size=total.shape))
    return rng.normal(size=total.shape) if total.size > 1 else 1.0


def compared(
    claimed: float, f: Callable[[float], float], middle: float, step: float, noise: float
) -> Check:
    """Two step sizes tell a kink, which stays, from curvature, which shrinks with the step."""

    def sides(h: float) -> tuple[float, float]:
        return (middle - f(-h)) / h, (f(h) - middle) / h

    left, right = sides(step)
    measured, bend = (left + right) / 2, abs(right - left)
    if not math.isfinite(measured):
        return Check("undefined")
    rounding = 32 * EPS * abs(middle) / step
    room, error = TOLERANCE * abs(measured) + rounding, abs(claimed - measured)
    if not (bend <= room and error <= room + noise):
        far_left, far_right = sides(10 * step)
        if bend > max(room, 0.5 * abs(far_right - far_left)):
            return Check("kink", claimed, measured, (left, right))
        tends_to_zero = claimed == 0 and error <= 0.11 * abs(far_left + far_right) / 2
        if not (error <= room + noise or tends_to_zero):
            return Check("differs", claimed, measured)
    return Check("too small" if 0 < abs(claimed) < 300 * rounding else "agrees", claimed, measured)


def used_by(trace: Trace, output: int, ids: list[int], goals: set[int]) -> list[int]:
    """The ops between the goals and the output, in the order in which they ran."""
    wanted, used = {output}, []
    for id in reversed(ids):
        if id in wanted and id not in goals:
            used.append(id)
            wanted.update(trace.inputs[id])
    return used[::-1]
