"""Which numbers are so small that they may be zeros, but for rounding."""

import numpy as np

from microtape.tracing.model import Array, Trace

SAFETY = 4  # the estimate counts one rounding for each op, and a sum makes many
PRODUCTS = {"multiply", "matmul", "square"}
EXPONENTIALS = {"exp", "sigmoid", "softmax"}  # their slope is about as small as their result


class Rounding:
    """An estimate of each node's rounding error, carried forward from its inputs.

    1 − 0.99999994 keeps the error of a number near 1, so it may be 0. The product 1e−4 × 1e−4 is
    as small, but its error is far smaller still.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._errors: dict[int, float] = {}

    def may_be_zero(self, value: Array, id: int | None) -> Array:
        """For each number of node `id`. With None, they are taken to come from numbers near 1."""
        sizes = np.abs(value)
        is_small = (sizes > 0) & (sizes < precision_of(value) ** 0.5)
        if not is_small.any():
            return is_small
        error = precision_of(value) if id is None else self._error(id)
        return is_small & (sizes <= SAFETY * error)

    def _error(self, id: int) -> float:
        needed, stack = set(), [id]
        while stack:
            if (each := stack.pop()) not in needed and each not in self._errors:
                needed.add(each)
                stack += self._trace.inputs[each]
        for each in sorted(needed):  # a node comes after its inputs
            self._errors[each] = self._carried(each)
        return self._errors[id]

    def _carried(self, id: int) -> float:
        op, inputs, value = self._trace.ops[id], self._trace.inputs[id], self._trace.value(id)
        if value is not None and not precision_of(value):
            return 0.0  # whole numbers and masks are exact
        name, size = op.name if op else "", self._size(id)
        slopes = [1.0] * len(inputs)
        if name in PRODUCTS:
            slopes = [self._size(other) for other in reversed(inputs)]
        elif name == "divide":
            divisor = self._size(inputs[1]) or 1.0
            slopes = [1 / divisor, size / divisor]
        elif name == "power":
            slopes = [size / (self._size(inputs[0]) or 1.0), size]
        elif name in EXPONENTIALS:
            slopes = [size]
        own = 0.0 if value is None else precision_of(value) * size
        return own + sum(slope * self._errors[i] for slope, i in zip(slopes, inputs, strict=False))

    def _size(self, id: int) -> float:
        value = self._trace.value(id)
        return 1.0 if value is None else float(np.abs(value[np.isfinite(value)]).max(initial=0))


def precision_of(value: Array) -> float:
    return float(np.finfo(value.dtype).eps) if value.dtype.kind in "fc" else 0.0
