"""Eigenvalues and eigenvectors of any square matrix: A = V diag(w) V⁻¹."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Op, Tensor
from microtape.ops.complex_numbers import conjugated
from microtape.ops.dispatch import only_for_gradients
from microtape.ops.linalg.inverses import solve
from microtape.ops.linalg.shared import SQUARE, adjoint, as_row, public
from microtape.ops.linalg.ties import REMEDY, rounding_error
from microtape.ops.registry import primitive
from microtape.ops.selection import where
from microtape.ops.tensors import as_tensor, is_complex, value_of

FINITE = f"{SQUARE} Their numbers must be finite."


def _ties(used: Any, w: Tensor, v: Tensor, a: Tensor) -> NDArray[Any]:
    """Which pairs of eigenvalues rounding cannot tell apart. None of them may be `used`.

    Rounding moves each by the length of its row of V⁻¹. That is vast where vectors are missing,
    as in a Jordan block, whose eigenvalues may come out far more than a last digit apart.
    """
    _, sizes, vh = np.linalg.svd(value_of(v).astype(complex))
    rows = np.linalg.norm(vh / np.maximum(sizes, 1e-100)[..., None], axis=-2)
    doubts = rows * rounding_error(abs(value_of(a)).max(-1, initial=0)) / 8
    gaps = abs(value_of(w)[..., None] - value_of(w)[..., None, :])
    ties = gaps <= doubts[..., None] + doubts[..., None, :]
    if (used & (ties.sum(-1) > 1)).any():
        raise np.linalg.LinAlgError(
            "eig has no derivative here: this gradient needs an eigenvalue that repeats, or the "
            "matrix lacks a full set of eigenvectors. A higher derivative needs all of them. For "
            f"a symmetric matrix, use eigh. {REMEDY}"
        )
    return ties


def _values_rule(g: Tensor, w: Tensor, a: Tensor) -> Tensor:
    v = _vectors(a)
    _ties(value_of(g) != 0, w, v, a)
    return solve(adjoint(v), g[..., None] * adjoint(v))


def _vectors_rule(g: Tensor, v: Tensor, a: Tensor) -> Tensor:
    w = _values(a)
    ties = _ties(value_of(g).any(-2), w, v, a)
    along = (conjugated(v) * g).sum(-2, keepdims=True)
    if is_complex(v):
        # LAPACK scales each vector to length 1, and turns it until its largest element is real.
        pivots = _pivots(value_of(v))
        height = where(pivots, v.real, 0).sum(-2, keepdims=True)
        g = g - v * along.real - where(pivots, (along - along.real) / height, 0)
    else:
        g = g - v * along
    gaps = where(ties, 1, conjugated(as_row(w) - w[..., None]))
    return solve(adjoint(v), where(ties, 0, adjoint(v) @ g / gaps) @ adjoint(v))


def _pivots(v: NDArray[Any]) -> NDArray[Any]:
    """Of elements that are equally large, it is the real one."""
    if not v.size:
        return np.zeros(v.shape, bool)
    return np.arange(v.shape[-2])[:, None] == abs(v.real).argmax(-2, keepdims=True)


_values: Op = primitive(
    "eigvals",
    lambda a: np.linalg.eig(a).eigenvalues,
    _values_rule,
    advice=FINITE,
    on_complex="direct",
)
_vectors: Op = primitive(
    "eig_vectors", lambda a: np.linalg.eig(a).eigenvectors, _vectors_rule, on_complex="direct"
)


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


@only_for_gradients
@public
def eigvals(a: Any) -> Tensor:
    """The eigenvalues of any square matrix, in no set order. They are complex if need be."""
    return _values(a)


@only_for_gradients
@public
def eig(a: Any) -> EigResult:
    """`eigvals`, and a matrix whose columns are the eigenvectors, each of length 1.

    A repeated eigenvalue has no derivative, nor have its vectors: asking is a LinAlgError.
    """
    a = as_tensor(a)
    return EigResult(_values(a), _vectors(a))
