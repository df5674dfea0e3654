"""The parts of a complex number. None is holomorphic, so each rule gives the gradient itself.

That gradient is ∂L/∂Re z + i ∂L/∂Im z: the direction in the plane in which L rises fastest.
"""

from typing import Any

import numpy as np

from microtape._engine import Op, Tensor, add_method, provide
from microtape.ops.dispatch import only_for_gradients
from microtape.ops.powers import flat_at_zero
from microtape.ops.registry import alias, direct, for_complex, method, primitive, public
from microtape.ops.tensors import is_complex

conj: Op = direct(
    "conj", "The complex conjugate.", np.conjugate, lambda g, out, z: conj(g), role="conjugate"
)
conjugate = only_for_gradients(alias("conjugate", conj))

_real = primitive("real", lambda z: z.real.view(), lambda g, out, z: g, on_complex="direct")
_imag = primitive("imag", np.imag, None, role="imaginary_part")
_angle = primitive("angle", np.angle, None)
_real.is_elementwise = _imag.is_elementwise = _angle.is_elementwise = True


def _angle_rule(g: Tensor, out: Tensor, z: Tensor, deg: bool = False) -> Tensor:
    """The angle grows at right angles to z, and more slowly far from 0."""
    radius = flat_at_zero(abs(z))
    return g * ((1j * 180 / np.pi if deg else 1j) * (z / radius / radius))


for_complex(_imag, "direct", lambda g, out, z: g * 1j)
for_complex(_angle, "direct", _angle_rule)


@only_for_gradients
@public
def real(val: Any) -> Tensor:
    """The real part, which is also `t.real`."""
    return _real(val)


@only_for_gradients
@public
def imag(val: Any) -> Tensor:
    """The imaginary part, which is also `t.imag`."""
    return _imag(val)


@only_for_gradients
@public
def angle(z: Any, deg: bool = False) -> Tensor:
    """The angle from the positive real axis, from -π to π or in degrees. Its slope at 0 is 0."""
    return _angle(z, deg=True) if deg else _angle(z)


@method
def conj_method(self: Tensor) -> Tensor:
    """The complex conjugate."""
    return conj(self)


@method
def conjugate_method(self: Tensor) -> Tensor:
    """The complex conjugate."""
    return conj(self)


def conjugated(x: Tensor) -> Tensor:
    """`conj` for rules: it adds no node if there is nothing to do."""
    return conj(x) if is_complex(x) else x


add_method("real", property(_real, doc="The real part."))
add_method("imag", property(_imag, doc="The imaginary part."))
provide(conj=conj, real=_real)
