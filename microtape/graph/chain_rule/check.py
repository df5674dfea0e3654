"""An independent check: nudge the input, run the recorded ops forward again, and compare."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape.graph.chain_rule.paths import Paths
from microtape.graph.snapshot import Snapshot

STEPS = (1e-6, 1e-3, 1e-9)  # relative to the input; the next is tried if one disagrees
MAX_RETRIED = 20_000  # ops; a larger graph gets two tries
TOLERANCE = 1e-4
FAILURES = (ArithmeticError, ValueError)  # an op's way of saying that a point is outside its domain


class Check(NamedTuple):
    """For an array, both slopes are along one direction."""

    verdict: Literal["agrees", "differs", "kink", "too small", "undefined", "freed"]
    claimed: float = math.nan
    measured: float = math.nan
    sides: tuple[float, float] = (math.nan, math.nan)


def finite_differences(
    snapshot: Snapshot, paths: Paths, seed: NDArray[Any], total: NDArray[Any]
) -> Check:
    ids = [id for id, _ in paths.ways]
    goals = {id for id, _ in paths.ends & paths.ways.keys()}
    used = used_by(snapshot, paths.start[0], ids, goals)
    needed = {*goals, *(source for id in used for source in snapshot.inputs[id])} - {*used}
    values: dict[int, Any] = {id: snapshot.value(id) for id in needed}
    if any(value is None for value in values.values()):
        return Check("freed")
    values = {id: widened(value, snapshot.engine[id].literal) for id, value in values.items()}
    direction = np.random.default_rng(0).normal(size=total.shape) if total.size > 1 else 1.0
    claimed = float(np.sum(total * direction))
    scale = float(max(np.abs(values[id]).max(initial=0) for id in goals))

    def output(step: float) -> float:
        moved = values | {id: np.asarray(values[id] + step * direction) for id in goals}
        try:
            for id in used:
                moved[id] = recomputed(snapshot, id, moved)
        except FAILURES:
            return math.nan
        return float(np.sum(seed * moved[paths.start[0]]))

    steps = [*(relative * (scale or 1) for relative in STEPS), STEPS[0]]
    precision = max(float(np.finfo(dtype).eps) for dtype in {snapshot.engine[i].dtype for i in ids})
    checks = []
    with random_state_kept():
        middle = output(0)
        noise = precision * abs(middle) / (scale or 1)  # in the rules' own result
        for step in list(dict.fromkeys(steps))[: None if len(used) < MAX_RETRIED else 2]:
            checks.append(compared(claimed, output, middle, step, noise))
            if checks[-1].verdict == "agrees":
                return checks[-1]
    return next((check for check in checks if check.verdict != "too small"), checks[0])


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
    rounding = 32 * float(np.finfo(float).eps) * abs(middle) / step
    room, error = TOLERANCE * abs(measured) + rounding, abs(claimed - measured)
    if not (bend <= room and error <= room + noise):
        far_left, far_right = sides(10 * step)
        if bend > max(room, 0.5 * abs(far_right - far_left)):
            return Check("kink", claimed, measured, (left, right))
        tends_to_zero = claimed == 0 and error <= 0.11 * abs(far_left + far_right) / 2
        if not (error <= room + noise or tends_to_zero):
            return Check("differs", claimed, measured)
    return Check("too small" if 0 < abs(claimed) < 300 * rounding else "agrees", claimed, measured)


def used_by(snapshot: Snapshot, output: int, ids: list[int], goals: set[int]) -> list[int]:
    """The ops between the goals and the output, in the order in which they ran."""
    wanted, used = {output}, []
    for id in reversed(ids):
        if id in wanted and id not in goals:
            used.append(id)
            wanted.update(snapshot.inputs[id])
    return used[::-1]


def widened(value: NDArray[Any], is_literal: bool) -> NDArray[Any]:
    """Differences of float32 values would be mostly rounding."""
    return value.astype(float) if is_literal or value.dtype.kind == "f" else value


def recomputed(snapshot: Snapshot, id: int, values: dict[int, Any]) -> NDArray[Any]:
    node, sources = snapshot.engine[id], snapshot.inputs[id]
    assert node.op is not None
    if node.op.name == "overwrite":  # its numbers were replaced, but it moves with its input
        new, old = node.value, snapshot.value(sources[0])
        return np.asarray(
            math.nan if new is None or old is None else new + values[sources[0]] - old
        )
    if node.op.forward is None or node.op.name == "astype":
        return values[sources[0]]
    return np.asarray(node.op.forward(*(values[i] for i in sources), **node.options or {}))


@contextmanager
def random_state_kept() -> Iterator[None]:
    """A user's own op may draw random numbers, and looking must change nothing."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
