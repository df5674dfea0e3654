"""Gradients that are zero, or mere rounding, because the result does not depend on the tensor."""

from collections.abc import Iterator

import numpy as np

from microtape.analysis.arrays import has_complex
from microtape.analysis.causes.cause import Cause
from microtape.analysis.causes.experiments import where_a_change_ends
from microtape.analysis.flow import Flow

MAX_TRIED = 8
SUMS = ("addition", "difference", "total", "average", "quotient")
SHIFT_BLIND = ("normaliser", "log_normaliser", "loss")


def cancelled(flow: Flow, targets: list[int]) -> dict[int, int]:
    """For each target whose contributions add up to nothing, the op where that happens."""
    found = {}
    for x in [x for x in targets if is_rounding(flow, x)][:MAX_TRIED]:
        if ends := [id for id in where_a_change_ends(flow, x) if cancels_in(flow, id)]:
            found[x] = ends[-1]
    return found


def is_rounding(flow: Flow, x: int) -> bool:
    if flow.gradients.get(x) is None or 0 in flow.trace.shapes[x]:
        return False
    return 0 <= flow.size(x) <= 100 * np.finfo(flow.trace.dtypes[x]).eps * flow.largest


def cancels_in(flow: Flow, id: int) -> bool:
    """As opposed to being flat there, as a dead relu or a saturated softmax is."""
    role, value = flow.trace.roles[id], flow.trace.value(id)
    if value is None or not flow.size(id) > 0:
        return False
    if keeps_one_side(flow, id):
        return True
    if role == "normaliser":
        return bool(np.all(value == 1) or np.any((value > 1e-6) & (value < 1 - 1e-6)))
    return flow.length(id) > 1e-6 if role == "loss" else role in SUMS + SHIFT_BLIND


def keeps_one_side(flow: Flow, id: int) -> bool:
    """Whether it makes a real number of a complex one, as abs, angle, real and imag do."""
    trace = flow.trace
    is_real = flow.op(id).is_elementwise and not has_complex(trace, id)
    return is_real and has_complex(trace, *trace.inputs[id])


def why_cancelled(flow: Flow, ends: dict[int, int], is_total: bool) -> Iterator[Cause]:
    """`is_total` if nothing else was asked about. Healthy models have some idle biases."""
    trace = flow.trace
    for id in dict.fromkeys(ends.values()):
        role, value = trace.roles[id], trace.value(id)
        victims = [x for x, end in ends.items() if end == id]
        has_a_matrix = any(sum(length > 1 for length in trace.shapes[x]) > 1 for x in victims)
        is_centred = role == "difference" and [
            trace.roles[source] == "average" for source in trace.inputs[id]
        ] == [False, True]
        if role == "normaliser" and np.all(value == 1):
            yield Cause("cancels", "one_score", id, victims)
        elif is_centred:
            yield Cause("cancels", "centred", id, victims)
        elif is_total or has_a_matrix:
            yield Cause(
                "cancels", "one_side" if keeps_one_side(flow, id) else "cancels", id, victims
            )
