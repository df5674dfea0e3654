"""What the families of linear algebra share."""

from microtape._engine import Tensor
from microtape.ops.arguments import UnsupportedArgumentError
from microtape.ops.complex_numbers import conjugated
from microtape.ops.registry import public_in

SQUARE = "It needs square matrices, in the last two axes."
public = public_in("linalg")


def refuse_hermitian(caller: str, hermitian: bool) -> None:
    if hermitian:
        raise UnsupportedArgumentError(
            f"{caller} does not support the argument 'hermitian'. It only saves time: leave it out."
        )


def transposed(x: Tensor) -> Tensor:
    return x.T if x.ndim == 2 else x.mT


def adjoint(x: Tensor) -> Tensor:
    """Aᴴ, the conjugate transpose. For real numbers it is Aᵀ."""
    return transposed(conjugated(x))


def as_row(values: Tensor) -> Tensor:
    """Multiplying by this scales each column of a matrix."""
    return values if values.ndim == 1 else values[..., None, :]


def for_each_matrix(g: Tensor) -> Tensor:
    return g[..., None, None] if g.shape else g
