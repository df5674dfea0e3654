"""The transforms on complex arguments and results, against derivatives worked by hand."""

import numpy as np
import pytest

import microtape as mt
from microtape.functional import derivative, grad, hessian, hvp, jacobian, jvp, vjp
from tests.helpers import check

Z, V, X = np.array([1 + 2j, -0.5 + 1j]), np.array([2 - 1j, 1j]), np.array([0.3, 1.1])


def quartic(z):
    return (abs(z) ** 4).sum()


def test_gradients_and_products():
    check(grad(quartic)(Z), 4 * abs(Z) ** 2 * Z)
    check(grad(lambda z, unused: abs(z), (0, 1))(3 + 4j, 1j)[0], 0.6 + 0.8j)
    check(vjp(lambda z: z * z)(Z, V), V * (2 * Z).conj())
    check(jvp(lambda z: z * z * z.conj())(Z, V), 2 * abs(Z) ** 2 * V + Z**2 * V.conj())
    change = 8 * abs(Z) ** 2 * V + 4 * Z**2 * V.conj()
    check(hvp(quartic)(Z, V), change)
    check(jvp(grad(quartic))(Z, V), change)


def test_an_unused_complex_argument_has_a_zero_gradient_at_every_order():
    check(grad(lambda z: grad(lambda w: z.real)(z).real + z.imag)(1 + 2j), 1j)


@pytest.mark.parametrize("mode", ["forward", "reverse", "auto"])
def test_jacobians(mode):
    def f(z, x):
        return mt.exp(z * x), abs(z) ** 2 * x, mt.fft.fft(z, 8)

    waves, sizes, spectra = jacobian(f, (0, 1), mode=mode)(Z, X)
    wanted = [X * np.exp(Z * X), Z * np.exp(Z * X), 2 * Z * X, abs(Z) ** 2]
    for block, diagonal in zip([*waves, *sizes], wanted, strict=True):
        check(block, np.diag(diagonal))
        assert block.dtype == diagonal.dtype
    check(spectra[0], np.fft.fft(np.eye(8))[:, :2])
    with pytest.raises(ValueError, match="holomorphic"):
        jacobian(lambda z: z + 1e-3 * z.conj(), mode=mode)(Z)


def test_derivatives():
    check(derivative(mt.log, 3)(Z), 2 / Z**3)
    check(derivative(lambda x: mt.exp(2j * x), 2)(X), -4 * np.exp(2j * X))
    check(derivative(lambda z: mt.stack([z**2, z**3]), 2)(1j), [2, 6j])
    check(derivative(lambda z: z.real**2 - z.imag**2 + 2j * z.real * z.imag)(Z), 2 * Z)
    check(derivative(abs)(np.complex64(Z)), Z / abs(Z), rtol=1e-6)
    check(derivative(derivative(mt.sin))(1j), -np.sin(1j))


@pytest.mark.parametrize(
    ("transform", "arguments", "error", "words"),
    [
        (grad(lambda z: z * z), [1j], TypeError, "real loss"),
        (hvp(lambda z: z * z), [1j, 1j], TypeError, "real loss"),
        (hessian(quartic), [Z], TypeError, "real arguments"),
        (derivative(mt.conj), [Z], ValueError, "holomorphic"),
        (derivative(lambda z: mt.stack([z, z.conj()])), [1j], ValueError, "holomorphic"),
        (derivative(lambda x: x + 1j * x.sum()), [X], ValueError, "other elements"),
        (derivative(mt.fft.fft), [Z], ValueError, "other elements"),
        (jvp(mt.sin), [1.0, 1j], TypeError, "real"),
    ],
)
def test_refusals(transform, arguments, error, words):
    with pytest.raises(error, match=words):
        transform(*arguments)


@pytest.mark.parametrize(
    "second",
    [
        lambda f, x: hessian(f)(x)[0, 0],
        lambda f, x: jvp(grad(f))(x, [1, 0])[0],
        lambda f, x: grad(lambda x: jvp(f)(x, [1, 0]))(x)[0],
        lambda f, x: jvp(lambda x: jvp(f)(x, [1, 0]))(x, [1, 0]),
    ],
)
def test_a_second_derivative_through_abs_at_zero_is_nan_and_the_remedy_is_right(second):
    def power(x):  # 2 x₀² + 2 x₁², and the spectrum of a flat x has a 0
        return (abs(mt.fft.fft(x)) ** 2).sum()

    def smooth_power(x):
        z = mt.fft.fft(x)
        return (z * z.conj()).real.sum()

    flat = np.ones(2)
    check(grad(power)(flat), [4, 4])
    check(second(power, X), 4)
    assert mt.isnan(second(power, flat))
    check(second(smooth_power, flat), 4)
