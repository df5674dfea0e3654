"""Repeated eigenvalues and singular values.

The textbook rules divide by the gaps between values. Where a gap is zero, the vectors are not
unique and have no derivative. A symmetric function of the values, such as their sum of squares,
is still smooth; its first and second derivatives come from limits. Any other has a kink, where
its gradient is that of one of the branches that meet there.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Completion, Tensor, replay
from microtape.ops.logic import anywhere
from microtape.ops.registry import op
from microtape.ops.selection import where
from microtape.ops.tensors import value_of

Array = NDArray[Any]
REMEDY = "Move the matrix a little, for instance by adding small, unequal numbers to its diagonal."


def rounding_error(values: Array) -> Array:
    """How far apart LAPACK may put values that are really equal."""
    largest = abs(values).max(-1, keepdims=True, initial=0)
    return (32 + 4 * values.shape[-1]) * np.finfo(values.dtype).eps * largest


def _gaps(values: Any) -> Any:
    return values[..., None, :] - values[..., :, None]


def ties_in(values: Array) -> Array:
    """Which pairs are equal. Each value is equal to itself."""
    return ~(abs(_gaps(values)) > rounding_error(values)[..., None])


def repeated(values: Array) -> Array:
    """Which values are equal to another. NaN is not, so that it spreads instead of raising."""
    return (ties_in(values).sum(-1) > 1) & np.isfinite(values)


def refuse_if_used(g: Tensor, undefined: Array, what: str) -> None:
    """`undefined` marks the columns that have no derivative."""
    if anywhere((g != 0) & undefined[..., None, :]):
        raise np.linalg.LinAlgError(
            f"{what} are not unique, so they have no derivative, but this gradient needs one. "
            f"A higher derivative needs all the vectors, even if the result uses few. {REMEDY}"
        )


def over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """x[i, j] / (values[j] - values[i]), with zero where the two values are equal."""
    return x / where(ties_in(value_of(values)), np.inf, _gaps(values))


def divided_differences(g: Tensor, values: Tensor) -> Tensor:
    """(g[j] - g[i]) / (values[j] - values[i]) off the diagonal, and its limit at a tie."""
    quotients = over_gaps(_gaps(g), values)
    numbers = value_of(values)
    ties = ties_in(numbers) & ~np.eye(values.shape[-1], dtype=bool)
    if not repeated(numbers).any():
        return quotients
    return quotients + _limit_at_tie(values, limits=_limits(g, values, ties))


def _limits(g: Tensor, values: Tensor, ties: Array) -> Array:
    """Move the values apart, and see how fast their gradients part. Any way must give the same."""
    position = np.broadcast_to(np.arange(1.0, values.shape[-1] + 1), values.shape)
    first, second = (
        np.where(ties, _gaps(_slope(g, values, way)) / _gaps(way), 0)
        for way in (position, np.log(position + 1))
    )
    tolerance = np.sqrt(np.finfo(values.dtype).eps)
    steepest = abs(first).max()
    slack = tolerance * (abs(value_of(g)).max() + steepest * abs(value_of(values)).max())
    if (abs(_gaps(value_of(g)))[ties] > slack).any() or (
        abs(first - second) > tolerance * (1 + steepest)
    ).any():
        _refuse()
    return first.astype(values.dtype)


def _slope(g: Tensor, values: Tensor, way: Array) -> Array:
    """`g` is a gradient for `values`, so its Jacobian is symmetric, and one pass gives this."""
    for event in replay([g._node], [Tensor(way)], [values._node]) if g.requires_grad else ():
        if isinstance(event, Completion) and event.node is values._node and event.total:
            return np.asarray(event.total.value)
    return np.zeros(way.shape)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise np.linalg.LinAlgError(
        "Eigenvalues or singular values repeat here. A result that treats them differently has a "
        "kink, and so no second derivative; for one that treats them alike, microtape gives the "
        f"first and second only. {REMEDY}"
    )


_limit_at_tie = op("limit_at_tie", lambda values, limits: limits, _refuse)
