"""Losses that have a gradient, but do not measure what they were meant to."""

import math
from collections.abc import Iterator

import numpy as np

from microtape.analysis.arrays import in_full_precision
from microtape.analysis.causes.cause import Cause
from microtape.analysis.causes.experiments import noise_like, total_after
from microtape.analysis.flow import Flow
from microtape.tracing.dataflow import makes_a_column
from microtape.tracing.model import Array

REDUCTIONS = ("total", "average", "loss")


def all_pairs(flow: Flow) -> Iterator[Cause]:
    """A column met a vector, and the loss lumps all their pairs together."""
    trace, operands, values = flow.trace, {}, dict[int, Array]()
    for id in flow.forward:
        if (found := column_and_vector(flow, id)) is None:
            continue
        first, second = map(trace.value, found)
        if first is None or second is None:
            continue
        is_one_set = all(trace.tracked[i] for i in found) and np.array_equal(
            first.flat, second.flat
        )
        if is_one_set:  # a program that pairs a set with itself means its pairs
            return
        if second.ndim == 1 and not is_meant(flow, id, found[0]):
            operands[id] = found
            values |= zip(found, (first, second), strict=True)
    if not operands or not is_lumped(flow, set(operands)):
        return
    # Training on all pairs makes every prediction the same, and then the two losses agree.
    nudged = {i: value + noise_like(value) / 100 for i, value in values.items() if trace.tracked[i]}
    for reason, inputs in (("all_pairs", values), ("all_pairs_alike", values | nudged)):
        now, meant = (loss_of_pairs(flow, list(operands), inputs, m) for m in (False, True))
        if math.isfinite(meant) and not math.isclose(now, meant, rel_tol=1e-7):
            id = min(operands)
            (column, vector), n = operands[id], trace.shapes[id][0]
            numbers = {"n": n, "pairs": n * n, "now": now, "meant": meant}
            yield Cause("broadcast", reason, id, [column], vector, numbers=numbers)
            return


def loss_of_pairs(flow: Flow, ids: list[int], values: dict[int, Array], matched: bool) -> float:
    """If they are `matched`, the n pairs that belong together take the place of each row."""
    trace, results = flow.trace, {}
    for id in ids:
        inputs = [
            in_full_precision(values[i].ravel() if matched else values[i]) for i in trace.inputs[id]
        ]
        results[id] = np.broadcast_to(trace.recompute(id, inputs), trace.shapes[id])
    return total_after(flow, results)


def column_and_vector(flow: Flow, id: int) -> tuple[int, int] | None:
    trace, shape = flow.trace, flow.trace.shapes[id]
    if len(shape) != 2 or not shape[0] == shape[1] > 1 or len(trace.inputs[id]) != 2:
        return None
    by_shape = {trace.shapes[source]: source for source in trace.inputs[id]}
    column, vector = (
        by_shape.get((shape[0], 1)),
        by_shape.get(shape[1:], by_shape.get((1, shape[0]))),
    )
    if column is None or vector is None or not flow.op(id).is_elementwise:
        return None
    return column, vector


def is_meant(flow: Flow, id: int, column: int) -> bool:
    """Whether the column was made for the purpose."""
    trace, site = flow.trace, flow.trace.sites[id]
    if trace.roles[column] in ("index", "reshape"):
        is_beside = (made := trace.sites[column]) and site and made.source == site.source
        if is_beside or all(trace.tracked[source] for source in trace.inputs[id]):
            return True
    if site is None or site.syntax is None:  # with no source text, only a variable is evidence
        return not (trace.tracked[column] or column in trace.names or column in trace.former_names)
    return makes_a_column(site)


def is_lumped(flow: Flow, squares: set[int]) -> bool:
    """Whether nothing after these tells one pair from another, or one row from another."""
    trace, after = flow.trace, flow.above(squares)
    if len(flow.outputs) != 1 or trace.shapes[flow.outputs[0]]:
        return False
    square = trace.shapes[min(squares)]
    for id in after:
        role, shapes = trace.roles[id], [trace.shapes[source] for source in trace.inputs[id]]
        others = [i for i in trace.inputs[id] if i not in after and i not in squares]
        if role == "exponential" or any(trace.shapes[other] == square for other in others):
            return False
        if role in REDUCTIONS or not any(shapes):
            continue
        if not trace.shapes[id] and role is None:  # such as a norm
            continue
        if not flow.op(id).is_elementwise or not (square in shapes or flow.is_linear(id)):
            return False
    return True


def squashed_twice(flow: Flow) -> Iterator[Cause]:
    """Probabilities went to an op that takes raw scores."""
    trace = flow.trace
    for id in flow.forward:
        role = trace.roles[id]
        if role not in ("loss", "normaliser", "log_normaliser"):
            continue
        given = trace.inputs[id][0]
        while trace.roles[given] in ("reshape", "index", "cast", "identity"):
            given = trace.inputs[given][0]
        if given not in flow.reached or not gives_probabilities(flow, given):
            continue
        if role == "loss":
            if (floor := best_loss(flow, id)) > 1e-9:
                yield Cause("double_softmax", "scores_expected", given, (), id, (), {"best": floor})
        elif trace.roles[given] == "normaliser":
            yield Cause("double_softmax", "squashed_twice", given, other=id)


def gives_probabilities(flow: Flow, id: int) -> bool:
    """Whether it is a softmax or a sigmoid, which may be written out with exp."""
    trace, value = flow.trace, flow.trace.value(id)
    if trace.roles[id] != "quotient" or value is None:
        return trace.roles[id] in ("normaliser", "probability")
    divisor = trace.inputs[id][-1]
    has_powers = any(trace.roles[source] == "exponential" for source in trace.inputs[divisor])
    is_a_sum = trace.roles[divisor] in ("total", "addition")
    return has_powers and is_a_sum and bool(np.all((value >= 0) & (value <= 1)))


def best_loss(flow: Flow, id: int) -> float:
    """The loss of a perfect prediction. It is 0 for a loss that is meant for probabilities."""
    trace = flow.trace
    shape, target = trace.shapes[trace.inputs[id][0]], trace.value(trace.inputs[id][1])
    if target is None or not target.size:
        return 0
    perfect = target if target.shape == shape else target[..., None] == np.arange(shape[-1])
    return float(np.mean(trace.recompute(id, [perfect.astype(float), target])))
