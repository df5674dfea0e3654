"""Complex tensors in passes, updates, storage, checks and training. Values are worked by hand."""

import copy
import pickle

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf

Z = np.array([1 + 2j, -3 + 0.5j])


def power_of(z):
    return (abs(z) ** 2).sum()


def test_a_gradient_is_the_real_slope_plus_i_times_the_imaginary_one():
    z, x = leaf(Z), leaf(2.0)
    (3 * z.real + 5 * z.imag + (x * z).imag).sum().backward()
    check(z.grad, [3 + 7j, 3 + 7j])
    check(x.grad, 2.5)
    assert x.grad.dtype == np.float64


def test_every_kind_of_pass_gives_the_same_gradient():
    z, seen = leaf(Z), []
    w = z * z
    w.retain_grad()
    w.register_hook(seen.append)
    loss = w.imag.sum()  # 2xy
    loss.backward(retain_graph=True)
    for gradient in (z.grad, mt.grad(loss, z, create_graph=True), mt.gradients(loss)[z]):
        check(gradient, 2 * Z.imag + 2j * Z.real)
    check(w.grad, [1j, 1j])
    check(seen[0], [1j, 1j])


def test_a_complex_loss_is_refused_unless_it_has_a_seed():
    z = leaf(1 + 2j)
    for start in (mt.backward, mt.gradients, lambda y: mt.grad(y, z)):
        with pytest.raises(RuntimeError, match=r"needs a real loss.*y\.real"):
            start(z * z)
    check(mt.grad(z * z, z, 1j), 1j * (2 - 4j))


def test_a_users_rule_is_written_without_conjugates():
    cube = mt.op("cube", lambda z: z**3, lambda g, out, z: g * 3 * z**2)
    z = leaf(Z)
    check(mt.grad(cube(z).real.sum(), z), (3 * Z**2).conj())
    assert mt.testing.gradcheck(cube, Z, order=3)
    in_numpy = mt.op("cube", lambda z: z**3, lambda g, out, z: g.numpy() * 3 * z.numpy() ** 2)
    check(mt.grad(in_numpy(z).imag.sum(), z), 1j * (3 * Z**2).conj())
    modulus = mt.op("modulus", np.abs, lambda g, out, z: g * z.conj() / out)
    assert mt.testing.gradcheck(modulus, Z, order=2)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, z: g * 2 * z.conj(),
        lambda g, out, z: g.conj() * 2 * z,
        lambda g, out, z: g.real * 2 * z,
        lambda g, out, z: (g * 2 * z).real,
    ],
)
def test_checks_catch_a_stray_conjugate_and_a_dropped_part(rule):
    square = mt.op("square", np.square, rule)
    with pytest.raises(AssertionError, match="order 1 is wrong"):
        mt.testing.gradcheck(square, Z)
    with pytest.raises(AssertionError, match="order 1 is wrong"):
        mt.testing.check_nth_order_unary(Z, square, lambda z: 2 * z, 1)


def test_checks_take_complex_derivatives_and_mixed_inputs():
    def wave(x, z):
        return mt.exp(1j * x * z)

    def second(x, z):
        return [factor * wave(x, z) for factor in (-z * z, 1j - x * z, -x * x)]

    assert mt.testing.check_nth_order_unary(
        Z, mt.log, [lambda z: 1 / z, lambda z: 2 / z**3], [1, 3]
    )
    assert mt.testing.check_nth_order_binary((0.7, Z), wave, second, 2)
    assert mt.testing.gradcheck(wave, 0.7, [1j, 2], order=2)


def test_checkpoints_pass_on_complex_and_real_gradients():
    def f(z, x):
        spectrum = mt.checkpoint(lambda u: mt.fft.fft(mt.exp(1j * x) * u.conj()), z * z / 4)
        return mt.checkpoint(abs, spectrum) * z

    assert mt.testing.gradcheck(f, Z, [0.3, 1.1], order=2)


def test_python_numbers_do_not_widen():
    x = leaf(np.float32([1, 2]))
    for y in (x * 1j, 2j**x, mt.where(x > 1, x, 1j), mt.select([x > 1], [x], 1j), mt.fft.fft(x)):
        assert y.dtype == np.complex64
        assert mt.grad(power_of(y), x).dtype == np.float32


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, z: z.astype(float),
        lambda x, z: z.sum(dtype=float),
        lambda x, z: z.cumsum(dtype=float),
        lambda x, z: mt.tensor(Z, dtype=float),
        lambda x, z: mt.full_like(x, 1j),
        lambda x, z: mt.linspace(0, 1j, dtype=float),
        lambda x, z: mt.pad(x, 1, constant_values=1j),
        lambda x, z: mt.stack([x, z], dtype=float),
        lambda x, z: x.copy().__setitem__(0, 1j),
        lambda x, z: x.copy().__iadd__(z),
        lambda x, z: setattr(x, "data", Z),
        lambda x, z: setattr(x, "grad", Z),
        lambda x, z: (x * 2).backward(Z),
        lambda x, z: (x.register_hook(lambda g: 1j * g), x.sum().backward()),
        lambda x, z: mt.nn.LayerNorm(2)(z),
        lambda x, z: mt.nn.BatchNorm1d(1)(z[:, None]),
        lambda x, z: mt.nn.Linear(2, 1, False).load_state_dict({"weight": Z[None]}),
        lambda x, z: mt.plot.derivatives(lambda x: mt.exp(1j * x), (0, 1)),
        lambda x, z: mt.explore(lambda x: mt.exp(1j * x), x=1.0),
    ],
)
def test_an_imaginary_part_is_never_dropped(mistake):
    with pytest.raises((TypeError, ValueError), match="complex"):
        mistake(leaf([1.0, 2.0]), leaf(Z))


@pytest.mark.parametrize(
    ("f", "point", "gradient"),
    [
        (abs, 0j, 0),
        (mt.angle, 0j, 0),
        (lambda z: mt.sign(z).real, 0j, 0),
        (mt.linalg.norm, [0j, 0j], [0, 0]),
        (mt.std, [1 + 1j, 1 + 1j], [0, 0]),
        (lambda z: z.var(dtype=complex).imag, Z, [0, 0]),
        (lambda z: (z**2).real, 0j, 0),
        (lambda z: ((-1) ** z).real, np.complex64(0), -np.pi * 1j),
        (lambda z: z.prod().real, [0j, 1 + 2j], [1 - 2j, 0]),
        (lambda z: mt.nan_to_num(z).sum().imag, [complex(np.nan, 1), complex(1, np.nan)], [1j, 0]),
        (lambda a: mt.linalg.det(a).real, [[1, 1j], [2j, -2]], [[-2, 2j], [1j, 1]]),
        # On a branch cut, the slope is that of the side whose value NumPy gives.
        (lambda z: mt.arcsin(z).imag, 2 + 0j, 3**-0.5),
        (lambda z: mt.arcsin(z).imag, complex(2, -0.0), -(3**-0.5)),
        (lambda z: mt.sqrt(z).imag, -4 + 0j, -0.25),
    ],
)
def test_special_points(f, point, gradient):
    z = leaf(point)
    check(mt.grad(f(z), z), gradient, rtol=1e-6)


def test_a_phase_that_nothing_fixes_has_no_derivative():
    a = leaf(np.diag([1, 2 + 0j]))
    vectors = mt.linalg.eigh(a).eigenvectors
    check(mt.grad(abs(vectors[0, 0] + vectors[1, 0]), a, retain_graph=True), [[0, 0], [-1, 0]])
    with pytest.raises(np.linalg.LinAlgError, match="depends on the phase"):
        mt.grad(vectors[1, 1].imag, a)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: mt.fft.fft(x, norm="unit"), ValueError, 'norm of fft is "backward"'),
        (lambda x: mt.fft.hfft(x, norm=[]), ValueError, "norm of hfft"),
        (lambda x: mt.fft.ifft(x, 0), ValueError, "ifft .* length 0"),
        (lambda x: mt.fft.irfft(x[:1]), ValueError, "irfft .* length 0"),
        (lambda x: mt.fft.fft(x, 2.0), TypeError, "whole number"),
        (lambda x: mt.fft.fft2(x), np.exceptions.AxisError, "fft2"),
        (lambda x: mt.fft.fftn(x, 4), TypeError, "tuples"),
        (lambda x: mt.fft.fftn(x, (4, 4), (0,)), ValueError, "one for each axis"),
        (lambda x: mt.fft.fft(x, dim=0), TypeError, "axis="),
    ],
)
def test_a_transform_says_what_is_wrong(call, error, words):
    with pytest.raises(error, match=words):
        call(leaf([1.0, 2.0]))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_pickles_copies_and_state_dicts_keep_both_parts(dtype):
    layer = mt.nn.Linear(2, 1, dtype=dtype)
    layer.weight.data = Z[None]
    power_of(layer.weight).backward()
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert twin.weight.dtype == twin.weight.grad.dtype == dtype
        check(twin.weight.grad, 2 * Z[None], rtol=1e-6)
    other = mt.nn.Linear(2, 1, dtype=dtype)
    other.load_state_dict(layer.state_dict())
    check(other.weight, Z[None])


@pytest.mark.parametrize("f", [np.fft.fft, np.fft.fftshift, np.real, np.imag, np.angle, np.conj])
def test_numpy_gives_its_own_array_unless_a_gradient_is_at_stake(f):
    assert type(f(mt.tensor([1.0, 2.0]))) is np.ndarray
    assert f(leaf([1.0, 2.0])).requires_grad


def test_printing_and_reading():
    assert repr(leaf(1 + 2j)) == "tensor(1.+2.j, requires_grad=True)"
    assert repr(mt.tensor(np.complex64([1j]))) == "tensor([0.+1.j], dtype=complex64)"
    assert f"{mt.tensor(1 - 2j):.1f}" == "1.0-2.0j"
    assert mt.tensor(Z).tolist() == [mt.tensor(Z[0]).item(), complex(mt.tensor(Z[1]))] == list(Z)
    with pytest.warns(UserWarning, match=r"complex\(\) takes the numbers out"):
        complex(leaf(1j))


@pytest.mark.parametrize("create_graph", [False, True])
def test_clipping(create_graph):
    z = leaf([1.5 + 2j])
    power_of(z).backward(create_graph=create_graph)
    check(mt.optim.clip_grad_norm_(z, 2.5), 5)
    check(z.grad, [1.5 + 2j])
    mt.optim.clip_grad_value_(z, 1.75)
    check(z.grad, [1.5 + 1.75j])


def test_complex_noise_has_variance_1_and_no_direction():
    z = mt.randn_like(mt.zeros(20_000, np.complex64), seed=0)
    assert z.dtype == np.complex64
    assert abs(z.var().item() - 1) < 0.03 and abs((z * z).mean().item()) < 0.03
