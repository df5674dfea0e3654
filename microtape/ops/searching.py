"""Positions and counts. Whole numbers have no slope, so these results are constants."""

from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.ops.arguments import Axes
from microtape.ops.registry import method, primitive, public
from microtape.ops.tensors import value_of

_argmax = primitive("argmax", np.ndarray.argmax, None)
_argmin = primitive("argmin", np.ndarray.argmin, None)
_argsort = primitive("argsort", lambda x, axis: x.argsort(axis, kind="stable"), None)
_argwhere = primitive("argwhere", np.argwhere, None)
_count_nonzero = primitive("count_nonzero", np.count_nonzero, None)
_searchsorted = primitive("searchsorted", np.searchsorted, None, None)


@method
@public
def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element."""
    return _argmax(a, axis=axis, keepdims=keepdims)


@method
@public
def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element."""
    return _argmin(a, axis=axis, keepdims=keepdims)


@method
@public
def argsort(
    a: Any, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None
) -> Tensor:
    """The positions that would sort `a`. Ties keep their order, which every `kind` allows."""
    check_sort_kind(kind, stable)
    return _argsort(a, axis=axis)


def check_sort_kind(kind: Any, stable: bool | None) -> None:
    np.empty(0).sort(kind=kind, stable=stable)


@public
def argwhere(a: Any) -> Tensor:
    """The positions of the nonzero elements, one in each row."""
    return _argwhere(a)


@method
@public
def nonzero(a: Any) -> tuple[Tensor, ...]:
    """The positions of the nonzero elements, as one tensor for each axis."""
    return tuple(Tensor(positions) for positions in np.nonzero(value_of(a)))


@public
def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero."""
    return _count_nonzero(a, axis=axis, keepdims=keepdims)


@method
@public
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each element of `v` would go in the sorted vector `a`."""
    return _searchsorted(a, v, side=side, sorter=sorter)
