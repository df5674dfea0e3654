"""Ties, kinks, zeros and extremes, where finite differences cannot tell what is right."""

import itertools
import math

import mpmath
import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf

INF, NAN = np.inf, np.nan


def slope(f, at):
    x = leaf(at)
    return mt.grad(f(x).sum(), x)


def derivatives(f, at, count):
    x = leaf(at)
    y, found = f(x), []
    for _ in range(count):
        y = mt.grad(y.sum(), x, create_graph=True)
        found.append(y.numpy())
    return np.array(found)


# Ties and kinks


@pytest.mark.parametrize("f", [mt.maximum, mt.minimum, mt.fmax, mt.fmin])
def test_a_tie_between_two_inputs_splits_evenly(f):
    a, b = leaf([[1.0], [INF]]), leaf([1.0, INF])
    da, db = mt.grad(f(a, b), [a, b], np.eye(2))
    check(da, [[0.5], [0.5]])
    check(db, [0.5, 0.5])
    check(slope(lambda x: f(x, 0), 0.0), 0.5)


@pytest.mark.parametrize(("f", "sign"), [(mt.max, 1), (mt.min, -1)])
def test_ties_are_counted_over_all_the_reduced_axes(f, sign):
    x = sign * np.array([[[5.0, 5], [1, 2]], [[5, 0], [2, 2]]])
    want = [[[1, 1], [0, 1]], [[1, 0], [1, 1]]]
    check(slope(lambda x: f(x, (0, 2)), x), np.divide(want, 3))


def test_the_gradient_follows_nan_where_nan_wins():
    check(slope(mt.max, [1.0, NAN, 3.0]), [0, 1, 0])
    check(slope(lambda x: mt.maximum(x, [0, NAN]), [NAN, 1.0]), [1, 0])
    check(slope(lambda x: mt.fmax(x, [0, NAN]), [NAN, 1.0]), [0, 1])


def test_clip_has_slope_one_at_its_bounds():
    x, low, high = leaf([-2.0, -1.0, 0.0, 1.0, 2.0]), leaf(-1.0), leaf(1.0)
    dx, dlow, dhigh = mt.grad(mt.clip(x, low, high), [x, low, high], [1, 2, 4, 8, 16])
    check(dx, [0, 2, 4, 8, 0])
    check(dlow, 1)
    check(dhigh, 16)
    check(slope(lambda bound: mt.clip([-5.0, 5.0], bound, bound), 0.0), 2)


def test_clip_with_an_open_side_keeps_the_dtype():
    assert mt.clip(np.array([1, 9], np.uint8), None, 5).dtype == np.uint8
    check(mt.clip([-INF, INF]), [-INF, INF])


def test_sort_keeps_ties_in_order():
    check(slope(lambda x: mt.sort(x) * [1, 2, 4], [3.0, 3.0, 1.0]), [2, 4, 1])


@pytest.mark.parametrize(("f", "at"), [(mt.abs, 0.0), (mt.fabs, -0.0), (mt.std, [7.0])])
def test_flat_at_the_kink_to_every_order(f, at):
    check(derivatives(f, at, 3), np.zeros((3, *np.shape(at))))


SECOND_DERIVATIVES = [
    lambda f, x, v: (mt.functional.hvp(f)(x, v) * v).sum(),
    lambda f, x, v: (mt.functional.jvp(mt.functional.grad(f))(x, v) * v).sum(),
    lambda f, x, v: (mt.functional.grad(lambda x: mt.functional.jvp(f)(x, v))(x) * v).sum(),
    lambda f, x, v: mt.functional.jvp(lambda x: mt.functional.jvp(f)(x, v))(x, v),
]


@pytest.mark.parametrize("second", SECOND_DERIVATIVES)
@pytest.mark.parametrize(
    ("cone", "at"),
    [
        (lambda x: mt.hypot(x[0], x[1]), [0.0, 0.0]),
        (lambda x: mt.linalg.norm(np.array([[1, 2], [3, 4]]) @ x - [3, 7]), [1.0, 1.0]),
        (mt.std, [2.0, 2.0]),
        (mt.std, [0.1, 0.1, 0.1]),  # whose mean is not 0.1
    ],
)
def test_at_the_tip_of_a_cone_the_slope_is_zero_and_the_curvature_is_not(cone, at, second):
    check(slope(cone, at), np.zeros(len(at)))
    assert mt.isnan(second(lambda x: cone(x) ** 2, np.array(at), np.eye(len(at))[0]))


@pytest.mark.parametrize("second", SECOND_DERIVATIVES)
def test_the_curvature_of_abs_squared_is_not_zero_and_other_uses_of_abs_keep_theirs(second):
    x, v = np.array([0.0, 2.0]), np.ones(2)
    assert mt.isnan(second(lambda x: (abs(x) ** 2).sum(), x, v))
    check(second(lambda x: (abs(x) + x**2).sum(), x, v), 4)
    check(second(lambda x: (abs(x) ** 3).sum(), x, v), 12)
    check(second(lambda x: (x / (1 + abs(x))).sum(), x, v), -2 / 27)
    check(second(lambda x: mt.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5).sum(), x, v), 1)


def test_the_kink_of_std_is_found_for_each_slice():
    check(slope(lambda x: x.std(1), [[0.1, 0.1], [1.0, 3.0]]), [[0, 0], [-0.5, 0.5]])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mt.where(x > 0, x, 0),
        lambda x: mt.select([x > 0], [x]),
        lambda x: mt.maximum(x, 0),
        lambda x: mt.fmax(0, x),
        lambda x: -mt.minimum(-x, 0),
        lambda x: mt.clip(x, 0, None),
        lambda x: mt.clip(0, x, None),
        lambda x: mt.stack([x, mt.zeros(2)]).max(0),
        lambda x: mt.triu(mt.stack([x, x]), 1),
        lambda x: mt.pad(x[1:], 1),
        lambda x: mt.diag(x[1:], 1),
        lambda x: mt.nan_to_num(x + np.array([NAN, 0])),
    ],
)
def test_an_infinite_gradient_does_not_reach_what_was_not_chosen(f):
    assert slope(lambda x: mt.sqrt(f(x)), [-1.0, 4.0]).tolist() == [0, 0.25]


def test_an_infinite_gradient_does_not_reach_what_was_overwritten():
    def f(x):
        y = x.copy()
        y[[0, 0]] = mt.stack([x[0], 0.0])
        return mt.sqrt(y)

    check(slope(f, [-1.0, 4.0]), [0, 0.25])


# Zeros


@pytest.mark.parametrize("n", range(5))
@pytest.mark.parametrize("at", [0.0, 1e-200, -2.0])
@pytest.mark.parametrize("kind", [int, float, np.uint8, mt.tensor, lambda n: np.array([n])])
def test_whole_powers_have_the_derivatives_of_a_polynomial(n, at, kind):
    want = [math.perm(n, k) * at ** max(n - k, 0) for k in range(1, 7)]
    check(derivatives(lambda x: x ** kind(n), at, 6), want)


@pytest.mark.parametrize("n", range(4))
def test_so_they_do_if_the_exponent_requires_grad(n):
    want = [math.factorial(n) * (k == n) for k in range(1, 6)]
    check(derivatives(lambda x: x ** leaf(n), 0.0, 5), want)


@pytest.mark.parametrize("at", [2.0, 0.5, 0.0, -1.0])
def test_a_power_of_zero_is_flat_in_its_exponent(at):
    with np.errstate(divide="ignore"):
        check(derivatives(lambda y: 0**y, at, 3), [0, 0, 0])


def test_the_mixed_derivative_of_a_power_at_exponent_zero():
    x, y = leaf(4.0), leaf(0.0)
    dx, dy = mt.grad(x**y, [x, y], create_graph=True)
    check(mt.grad(dx, y, retain_graph=True), 0.25)
    check(mt.grad(dy, x), 0.25)


@pytest.mark.parametrize("at", [[0.0, 2, 3], [0.0, 0, 3], [0.0, 0, 0], [1e-200, 1e-200, 5]])
@pytest.mark.parametrize("f", [mt.prod, lambda x: mt.cumprod(x)[-1]])
def test_products_have_exact_derivatives_at_zeros(f, at):
    x = leaf(at)
    for picks in itertools.product(range(3), repeat=3):
        y = f(x)
        for order, i in enumerate(picks, 1):
            y = mt.grad(y, x, create_graph=True)[i]
            rest = math.prod(value for j, value in enumerate(at) if j not in picks[:order])
            assert y.item() == (rest if len(set(picks[:order])) == order else 0)


# Extremes

mp = mpmath.mp.clone()
mp.dps = 700


@pytest.mark.parametrize(
    ("f", "exact", "points"),
    [
        (mt.expm1, mp.expm1, [-60, 1e-20]),
        (mt.log1p, mp.log1p, [-1 + 1e-12, 1e-20, 1e100]),
        (mt.log10, mp.log10, [1e-100, 1e100]),
        (mt.arcsin, mp.asin, [1 - 3e-9, -1 + 3e-9]),
        (mt.arccos, mp.acos, [1 - 3e-9]),
        (mt.arctanh, mp.atanh, [1 - 3e-9]),
        (mt.arccosh, mp.acosh, [1 + 3e-9, 1e200]),
        (mt.arcsinh, mp.asinh, [-1e200, 1e-200]),
        (mt.arctan, mp.atan, [1e200, 1e50]),
        (mt.rsqrt, lambda x: 1 / mp.sqrt(x), [1e-100, 1e100]),
        (mt.cbrt, mp.cbrt, [1e-100, 1e100]),
        (lambda x: 1e-200 / x, lambda x: 1e-200 / x, [1e-160]),
        (lambda x: mt.hypot(x, 1e200), lambda x: mp.hypot(x, 1e200), [2e200]),
        (lambda x: mt.arctan2(x, 1e200), lambda x: mp.atan2(x, 1e200), [2e200]),
        (lambda x: mt.logaddexp(x, 0), lambda x: mp.log(mp.exp(x) + 1), [-900, -50, 2, 900]),
    ],
)
def test_derivatives_keep_their_digits(f, exact, points):
    for at in points:
        step = mp.mpf(abs(at)) * mp.mpf(10) ** -40
        want = [float(mp.diff(exact, at, n, h=step)) for n in (1, 2)]
        np.testing.assert_allclose(derivatives(f, at, 2), want, 1e-11, 1e-320, equal_nan=False)


@pytest.mark.parametrize("at", [0.0, 1e-9, 0.01, 0.3, 0.33, 0.7, 1.3, -2.6, 40.25])
def test_sinc_to_high_orders(at):
    want = [float(mp.diff(mp.sincpi, at, n, h=mp.mpf(10) ** -30)) for n in range(1, 9)]
    np.testing.assert_allclose(derivatives(mt.sinc, at, 8), want, 1e-11, 1e-40, equal_nan=False)


@pytest.mark.parametrize(
    "f",
    [mt.logsumexp, lambda x: mt.logaddexp(x[0], x[1]), lambda x: mt.logaddexp2(x[0], x[1])],
)
@pytest.mark.parametrize(
    ("at", "value", "want"),
    [
        ([1e18, 1e18], 1e18, [0.5, 0.5]),
        ([-2000.0, 2000.0], 2000, [0, 1]),
        ([-INF, 3.0], 3, [0, 1]),
        ([INF, 3.0], INF, [1, 0]),
        ([-INF, -INF], -INF, [0.5, 0.5]),
    ],
)
def test_sums_of_logarithms_at_extremes(f, at, value, want):
    check(f(mt.tensor(at)), value)
    check(slope(f, at), want)
    assert np.isfinite(derivatives(f, at, 3)).all()


def test_logsumexp_keeps_a_small_remainder():
    assert mt.logsumexp([0.0, -50.0]).item() == pytest.approx(math.exp(-50), rel=1e-12, abs=0)
    check(mt.logsumexp([1e308, -1e308]), 1e308)
    check(mt.logsumexp(mt.zeros((2, 0)), 1), [-INF, -INF])
    check(mt.logsumexp([0, 0]), math.log(2))


@pytest.mark.parametrize("f", [mt.tanh, mt.arctan])
def test_saturating_functions_reach_their_limits(f):
    check(derivatives(f, [-1e300, 1e300], 3), np.zeros((3, 2)))


# What students see


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda x: x**3, "multiply(g, multiply(3, power(x, 2)))"),
        (lambda x: x**2, "multiply(g, multiply(2, x))"),
        (lambda x: 2**x, "multiply(g, multiply(out, log(2)))"),
        (mt.sin, "multiply(g, cos(x))"),
        (mt.sum, "broadcast_to(g)"),
        (mt.mean, "broadcast_to(divide(g, 2))"),
        (mt.max, "where(equal(x, out), g, 0)"),
        (lambda x: x.reshape(2), "identity(g)"),  # g itself is the output's gradient
    ],
)
def test_rules_read_as_in_a_textbook(f, formula):
    x = leaf([1.0, 2.0], name="x")
    out = f(x)
    out.name = "out"

    def written(node):
        if node.op is not None and node.op.name == "seed":
            return "g"
        if node.name or node.op is None:
            return node.name or str(node.value)
        return f"{node.op.name}({', '.join(map(written, node.inputs))})"

    found = written(mt.grad(out, x, leaf(np.ones(out.shape)), create_graph=True)._node)
    assert found == formula


def test_a_descending_sort_keeps_ties_in_order_and_nan_last():
    x = leaf([1.0, np.nan, 3.0, 1.0, -np.inf, 3.0])
    assert x.argsort(descending=True).tolist() == [2, 5, 0, 3, 4, 1]
    y = mt.sort(x, descending=True)
    np.testing.assert_array_equal(y.numpy(), [3, 3, 1, 1, -np.inf, np.nan])
    y.backward(np.arange(6.0))
    check(x.grad, [2, 5, 0, 3, 4, 1])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.float32])
def test_a_descending_sort_of_every_dtype_and_axis(dtype):
    data = np.array([[0, -128, 127], [1, 0, 0]]).astype(dtype)
    for axis in (None, 0, -1):
        want = np.flip(np.sort(data, axis), axis)
        np.testing.assert_array_equal(mt.sort(data, axis, descending=True).numpy(), want)
    t = mt.tensor(data)
    t.sort(descending=True)
    np.testing.assert_array_equal(t.numpy(), want)


@pytest.mark.parametrize(
    ("join", "want"),
    [
        (lambda x: mt.stack([[x, 0], (1, x * x)]), [[1, 0], [0, 6]]),
        (lambda x: mt.stack([[x, 2 * x], [0, 1]], axis=1), [[1, 0], [2, 0]]),
        (lambda x: mt.stack([[[x], [5]], np.ones((2, 1))]), [[[1], [0]], [[0], [0]]]),
        (lambda x: mt.concatenate([[x, 1], [2 * x]]), [1, 0, 2]),
        (lambda x: mt.vstack([[x, 1], [0, -x]]), [[1, 0], [0, -1]]),
    ],
)
def test_joining_nested_lists(join, want):
    check(mt.functional.jacobian(join)(3.0), want)
