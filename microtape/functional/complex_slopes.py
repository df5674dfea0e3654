"""One derivative from two passes, where a result or an argument has two parts.

By a real argument it is the plain derivative, of a real result it is the gradient, and from
complex to complex it is f′(z), which only a holomorphic function has.
"""

import numpy as np

from microtape._engine import Tensor
from microtape.ops.tensors import is_complex, value_of


def from_gradients(name: str, of_real: Tensor, of_imaginary: Tensor) -> Tensor:
    """From the gradients of the two parts of a complex result."""
    if not is_complex(of_real):
        return of_real + 1j * of_imaginary
    return holomorphic_slope(name, of_real, of_imaginary).conj()


def from_tangents(name: str, along_real: Tensor, along_imaginary: Tensor) -> Tensor:
    """From the tangents along the two axes of a complex argument."""
    if not is_complex(along_real):
        return along_real + 1j * along_imaginary
    return holomorphic_slope(name, along_real, along_imaginary)


def holomorphic_slope(name: str, plain: Tensor, turned: Tensor) -> Tensor:
    """The Cauchy-Riemann equations say that a seed of i gives i times what a seed of 1 does."""
    with np.errstate(all="ignore"):
        first, second = value_of(plain), value_of(turned)
        sizes, eps = np.nan_to_num(abs(first) + abs(second), posinf=0), np.finfo(first.dtype).eps
        differs = abs(second - 1j * first) > eps**0.5 * sizes + 16 * eps * sizes.max(initial=0)
    if differs.any():
        raise ValueError(
            f"{name} needs a holomorphic function from complex to complex, but this one's slope "
            "depends on the direction, as with conj, abs, real or imag inside. Use jvp or vjp, "
            "or pass the real and imaginary parts as two arguments."
        )
    return (plain - 1j * turned) / 2
