"""Determinants. A determinant is a polynomial, so it has every derivative, even where it is 0."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Op, Tensor
from microtape.ops.linalg.inverses import inv
from microtape.ops.linalg.shared import SQUARE, adjoint, for_each_matrix, public
from microtape.ops.registry import for_complex, primitive
from microtape.ops.selection import where
from microtape.ops.tensors import as_tensor

Array = NDArray[Any]


@np.errstate(all="ignore")
def _cofactors_of(a: Array) -> Array:
    """det(A) A⁻ᵀ, or its limit."""
    determinants = np.asarray(np.linalg.det(a))
    finite = np.isfinite(a).all((-2, -1))
    limit = np.sqrt(np.finfo(determinants.dtype).tiny)  # within it, the inverse cannot overflow
    regular = finite & (limit < abs(determinants)) & (abs(determinants) < 1 / limit)
    result = np.full(a.shape, np.nan, determinants.dtype)
    result[regular] = determinants[regular][:, None, None] * np.linalg.inv(a[regular]).mT
    if (singular := finite & ~regular).any():
        result[singular] = _cofactors_without_division(a[singular])
    return result


def _cofactors_without_division(a: Array) -> Array:
    """Cofactors respect products, and a diagonal's are the products of its other elements."""
    scales = abs(a).max(-1)  # even out the rows, so that a small one is not lost in rounding
    u, s, vh = np.linalg.svd(a / np.where(scales == 0, 1, scales)[..., None])
    signs = np.sign(np.linalg.det(u @ vh))[:, None, None]
    return signs * _others(scales)[:, :, None] * ((u * _others(s)[:, None, :]) @ vh).conj()


def _others(factors: Array) -> Array:
    return np.where(np.eye(factors.shape[-1], dtype=bool), 1, factors[:, None, :]).prod(-1)


def _cofactors_rule(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    """sum(g * cofactors(a)) adds up n determinants: those of `a` with one row taken from `g`."""
    swapped = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    variants = where(swapped, g[..., None, :, :], a[..., None, :, :])
    return where(swapped, 0, cofactors(variants)).sum(-3)


cofactors: Op = primitive("cofactors", _cofactors_of, _cofactors_rule, on_complex="holomorphic")
_det = primitive(
    "det",
    np.linalg.det,
    lambda g, out, a: for_each_matrix(g) * cofactors(a),
    advice=SQUARE,
    on_complex="holomorphic",
)
_det_sign = primitive("det_sign", lambda a: np.linalg.slogdet(a).sign, None, advice=SQUARE)
for_complex(
    _det_sign,
    "direct",
    lambda g, out, a: for_each_matrix(1j * (g * out.conj()).imag) * adjoint(inv(a)),
)
_slogdet = primitive(
    "slogdet",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, out, a: for_each_matrix(g) * adjoint(inv(a)),
    advice=SQUARE,
    on_complex="direct",
)


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@public
def det(a: Any) -> Tensor:
    """The determinant of each matrix."""
    return _det(a)


@public
def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign, and the log of its size, which has no gradient where it is -inf."""
    a = as_tensor(a)
    logarithm = _slogdet(a)
    return SlogdetResult(_det_sign(a), logarithm)
