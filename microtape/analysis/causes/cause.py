"""A finding, before it is put into words."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from microtape.analysis.flow import Flow
from microtape.autograd.tape import Source


class Cause(NamedTuple):
    kind: str  # public, and so never changed
    reason: str  # which of the kind's cases it is: the key of its wording
    node: int  # where the trouble starts
    victims: Sequence[int] = ()  # whose gradients suffer
    other: int | None = None  # a second node that has a part in it
    at: Sequence[float] = ()  # the op's inputs where it goes wrong
    numbers: Mapping[str, float] = {}
    remedy: str | None = None  # the key of a remedy that fits better than the reason's own
    line: Source | None = None  # to show, if not that of the node
    op: str | None = None  # to name, likewise
    error: str = ""  # what a rule raised


def inputs_at(flow: Flow, id: int, where: Any) -> list[float]:
    """The numbers behind the first marked element, if the op works element by element."""
    trace, op, where = flow.trace, flow.op(id), np.asarray(where)
    mixes = id in trace.options or (op.role == "product" and not op.is_elementwise)
    values: list[Any] = [trace.value(i) for i in trace.inputs[id] if i not in trace.literals]
    if mixes or where.shape != trace.shapes[id] or not where.any() or len(values) > 2:
        return []
    if any(value is None or value.shape not in ((), where.shape) for value in values):
        return []
    return [value.flat[where.argmax() if value.shape else 0] for value in values]
