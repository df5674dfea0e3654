"""Functions that are flat between their jumps. They stay in the graph, with zero gradient."""

import warnings
from typing import Any

import numpy as np

from microtape._engine import Tensor, add_method, provide
from microtape.ops.callers import frame_outside
from microtape.ops.powers import flat_at_zero
from microtape.ops.registry import (
    alias,
    direct,
    elementwise,
    for_complex,
    method,
    primitive,
    public,
    twin_of,
)
from microtape.ops.tensors import value_of

sign = elementwise("sign", "-1, 0 or 1, by the sign of x; for a complex z, z / |z|.", np.sign, None)
floor = elementwise("floor", "Round down.", np.floor, None)
ceil = elementwise("ceil", "Round up.", np.ceil, None)
trunc = elementwise("trunc", "Round towards zero.", np.trunc, None)
rint = direct("rint", "Round to a whole number, with halves to the even one.", np.rint, None)
floor_divide = elementwise("floor_divide", "`x // y`.", np.floor_divide, None, None, notation="//")


def _direction_rule(g: Tensor, out: Tensor, z: Tensor) -> Tensor:
    """z / |z| can only turn, so only the part of `g` at right angles to it counts."""
    return (g * out.conj()).imag * (1j * out / flat_at_zero(abs(z)))


def _curvature_rule(g: Tensor, out: Tensor, z: Tensor) -> Tensor:
    """|z|² is smooth at 0, but there the chain rule through |z| meets 0 × inf, and gives 0."""
    if not value_of(z).all():
        frame = frame_outside("microtape", "numpy")
        warnings.warn_explicit(
            "A second derivative passes through abs of a complex number that is exactly 0. abs has "
            "none there and counts as flat, so the result is wrong unless that number stays 0. For "
            "abs(z) ** 2, write (z * z.conj()).real, which has every derivative.",
            RuntimeWarning,
            frame.f_code.co_filename,
            frame.f_lineno,
            registry=frame.f_globals.setdefault("__warningregistry__", {}),
        )
    return _direction_rule(g, out, z)


for_complex(sign, "direct", _direction_rule)
slope_of_abs = twin_of(sign, "direct", _curvature_rule)  # for complex numbers

_round = primitive("round", np.round, None, on_complex="direct")
_unique = primitive("unique", np.unique, None)


@method
@public
def round(a: Any, decimals: int = 0) -> Tensor:
    """Round to `decimals` places, with halves to the even digit."""
    return _round(a, decimals=decimals)


around = alias("around", round)


@public
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in order (which `sorted=False` also allows).

    Each `return_` flag adds a constant to the result, which is then a tuple.

    >>> mt.unique(mt.tensor([3.0, 1.0, 3.0]), return_counts=True)
    (tensor([1., 3.]), tensor([1, 2]))
    """
    distinct = _unique(ar, axis=axis, equal_nan=equal_nan)
    flags = (return_index, return_inverse, return_counts)
    if not any(flags):
        return distinct
    find: Any = np.unique
    _, *extras = find(value_of(ar), *flags, axis=axis, equal_nan=equal_nan)
    return distinct, *map(Tensor, extras)


add_method("__round__", round)
provide(floor_divide=floor_divide)
