"""What the families of linear algebra share."""

import numpy as np

from microtape._engine import Tensor
from microtape.ops.arguments import F, UnsupportedArgumentError, refusing_others
from microtape.ops.registry import FUNCTIONS, NUMPY

SQUARE = "It needs square matrices, in the last two axes."


def public(function: F) -> F:
    """Offer a function of `mt.linalg` through `np.linalg` too."""
    original = getattr(np.linalg, function.__name__)
    checked = refusing_others(function, original)
    FUNCTIONS[f"linalg.{function.__name__}"] = NUMPY[original] = checked
    return checked


def refuse_hermitian(caller: str, hermitian: bool) -> None:
    if hermitian:
        raise UnsupportedArgumentError(
            f"{caller} does not support the argument 'hermitian'. It only saves time: leave it out."
        )


def transposed(x: Tensor) -> Tensor:
    return x.T if x.ndim == 2 else x.mT


def as_row(values: Tensor) -> Tensor:
    """Multiplying by this scales each column of a matrix."""
    return values if values.ndim == 1 else values[..., None, :]


def for_each_matrix(g: Tensor) -> Tensor:
    return g[..., None, None] if g.shape else g
