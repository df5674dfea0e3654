"""Scientific functions where the table's mild inputs do not go: tails, poles, ties, lost rank."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from scipy import special

import microtape as mt
from tests.helpers import check, leaf

LinAlgError = np.linalg.LinAlgError
RNG = np.random.default_rng(0)
MIX = RNG.normal(size=(3, 3))


def derivatives(f, at, orders=3):
    x = leaf(at)
    y = f(x)
    for _ in range(orders):
        y = mt.grad(y.sum(), x, create_graph=True)
        yield y.numpy()


def bessel(kind, n):
    nudge = mp.mpf(1e-20) * (kind in "yk")  # at a whole order, mpmath takes a slow limit
    return lambda x: getattr(mp, f"bessel{kind}")(n + nudge, x)


TAILS = {
    "erf": (special.erf, mp.erf, [-9, 0, 5]),
    "erfc": (special.erfc, mp.erfc, [-5, 25]),
    "erfinv": (special.erfinv, mp.erfinv, [0, 0.999]),
    "ndtr": (special.ndtr, mp.ncdf, [-30, 8]),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, -5.01, -4.99, 9]),
    "expit": (special.expit, lambda x: 1 / (1 + mp.exp(-x)), [-300, 45]),
    "logit": (special.logit, lambda x: mp.log(x / (1 - x)), [1e-9, 1 - 1e-9]),
    "gamma": (special.gamma, mp.gamma, [-20.3, 1e-6, 150]),
    "gammaln": (special.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [-2.99999, -1e-9, 1e9]),
    "digamma": (special.digamma, mp.digamma, [-100.25, 1e-5, 1e6]),
    "betaln_a": (
        lambda a: special.betaln(a, 2.0),
        lambda a: mp.log(mp.beta(a, 2)),
        [0.01, 201, 1e12],
    ),
    "betaln_b": (lambda b: special.betaln(1e9, b), lambda b: mp.log(mp.beta(1e9, b)), [0.5, 1e9]),
    "j0": (special.j0, bessel("j", 0), [-3, 0, 1e-8, 300]),
    "j1": (special.j1, bessel("j", 1), [-3, 0, 1e-8, 300]),
    "i1": (special.i1, bessel("i", 1), [-300, 0, 1e-8]),
    "y1": (special.y1, bessel("y", 1), [1e-4, 300]),
    "k0": (special.k0, bessel("k", 0), [1e-4, 600]),
}


@pytest.mark.parametrize("name", TAILS)
def test_three_orders_agree_with_mpmath_far_out(name):
    f, exact, points = TAILS[name]
    with mp.workdps(45):
        wanted = [list(mp.diffs(exact, mp.mpf(x), 3))[1:] for x in points]
    got = np.transpose(list(derivatives(f, points)))
    wanted = np.array(wanted, float)
    is_zero = np.array(points)[:, None] == 0  # where mpmath's differences leave only rounding
    np.testing.assert_allclose(got, np.where(is_zero, wanted.round(20), wanted), rtol=1e-9)


def test_poles_and_infinities():
    for f in (special.erf, special.erfc, special.ndtr, special.expit):
        check(list(derivatives(f, [-np.inf, -1e300, 1e300, np.inf])), np.zeros((3, 4)))
    trigamma, tetragamma = derivatives(special.digamma, [0.0, -2.0, -1e15 + 0.5], 2)
    check(trigamma, [np.inf, np.inf, np.pi**2])
    assert not np.isfinite(tetragamma[:2]).any()
    assert not np.isfinite(next(derivatives(special.gammaln, [0.0, -1.0]))).any()


def test_xlogy_at_zero():
    x, y = leaf([0.0, 0.0]), leaf([0.0, 4.0])
    by_x, by_y = mt.grad(special.xlogy(x, y).sum(), [x, y], create_graph=True)
    check([by_x.numpy(), by_y.numpy()], [[0, np.log(4)], [0, 0]])
    check(mt.grad(by_y.sum(), x), [0, 1 / 4])


@pytest.mark.parametrize(
    "f",
    [np.median, np.cov, np.gradient, special.erf, np.linalg.eigvals, np.trapezoid,
     lambda a: np.linalg.qr(a).R, lambda a: np.linalg.lstsq(a, a)[0], lambda a: np.partition(a, 1),
     lambda a: np.polyval([1, 2], a), lambda a: np.interp(a, [0, 1], [2, 3]),
     lambda a: np.convolve(a[0], a[1]), lambda a: np.linalg.matrix_power(a, 2)],
)  # fmt: skip
def test_with_no_gradient_at_stake_numpy_gives_its_own_result(f):
    want = f(MIX)
    with mt.no_grad():
        unrecorded = f(leaf(MIX))
    for got in (f(mt.tensor(MIX)), unrecorded):
        assert (
            type(got) is type(want)
            and type(got[()] if np.isscalar(got) else got[0]) is not mt.Tensor
        )
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("f", "at", "slopes"),
    [
        (np.median, [1, 2, 2, 2, 9], [0, 1 / 3, 1 / 3, 1 / 3, 0]),
        (np.median, [1, 1, 3, 9], [1 / 4, 1 / 4, 1 / 2, 0]),
        (np.median, [1, np.nan, 3], [0, 1, 0]),
        (np.median, [-np.inf, 2, np.inf], [0, 1, 0]),
        (lambda a: np.partition(a, 1) * [1, 10, 100], [2, 1, 2], [10, 1, 100]),
        (lambda x: np.interp(x, [0, 1, 2], [0, 3, 8]), [-np.inf, 0, 1, 2, 3], [0, 3, 5, 5, 0]),
        (lambda x: np.interp(x, [0, 1, 1, 2], [0, 3, 7, 8]), [0.5, 1], [3, 1]),
        (lambda fp: np.interp([1, 5], [0, 1, 1], fp), [1, 2, 3], [0, 0, 2]),
        (lambda x: mt.polyval([x[0], 0, x[1]], 3.0), [1, 2], [9, 1]),
    ],
)
def test_ties_and_knots(f, at, slopes):
    check(next(derivatives(f, at)), slopes)


def test_values_that_numpy_arranges_in_its_own_way():
    long = RNG.integers(0, 50, 500).astype(float)
    check(np.partition(leaf(long), [7, 300]), np.partition(long, [7, 300]))
    at, knots, heights = [-1.0, 0.0, 1.0, 2.0, 3.0], [0, 1, 2], [1, 2, np.inf]
    check(np.interp(leaf(at), knots, heights), np.interp(at, knots, heights))


@pytest.mark.parametrize(
    "a",
    [np.zeros((3, 3)), np.eye(3, k=1), 20 * MIX, 50 * (MIX - MIX.T), -40 * np.eye(3) + MIX,
     np.diag([1.0, -1, 2]) + 1e8 * np.eye(3, k=1)],
)  # fmt: skip
def test_expm_and_its_slope_for_awkward_matrices(a):
    with mp.workdps(60):
        block = mp.expm(mp.matrix(np.block([[a.T, MIX], [0 * a, a.T]]).tolist()))
    block, x = np.array(block.tolist(), float), leaf(a)
    y = mt.linalg.expm(x)
    for got, want in [(y.T, block[:3, :3]), (mt.grad((y * MIX).sum(), x), block[:3, 3:])]:
        np.testing.assert_allclose(got.numpy(), want, atol=1e-11 * abs(want).max(), rtol=0)


def test_a_large_matrix_in_a_batch_costs_a_small_one_no_digits():
    both = mt.linalg.expm([MIX, -1e12 * np.eye(3)])
    check(both, [scipy.linalg.expm(MIX), np.zeros((3, 3))], rtol=1e-13)


def test_a_simple_eigenvalue_has_a_slope_beside_repeated_ones():
    a = MIX @ np.diag([5.0, 1, 1]) @ np.linalg.inv(MIX)
    (slope,) = derivatives(lambda a: abs(np.linalg.eigvals(a)).max(), a, 1)
    check(slope, np.outer(np.linalg.inv(MIX)[0], MIX[:, 0]))  # left vector times right vector


def test_qr_takes_a_short_column_for_an_independent_one():
    scales = np.array([1, 1e-20, 1e20])
    (plain,), (scaled,) = (
        derivatives(lambda a: np.linalg.qr(a).Q, MIX * s, 1) for s in (1, scales)
    )
    check(scaled * scales, plain)


def similar(a):
    return MIX @ a @ np.linalg.inv(MIX)


@pytest.mark.parametrize(
    ("f", "at", "kind", "words"),
    [
        (lambda a: np.linalg.qr(a).Q, np.ones((3, 2)), LinAlgError, "columns depend"),
        (lambda a: np.linalg.qr(a).R, [[1, 2, 0], [2, 4, 1]], LinAlgError, "columns depend"),
        (lambda a: np.linalg.qr(a, "complete").Q, MIX[:, :1], LinAlgError, "not unique"),
        (lambda a: np.linalg.qr(a, "raw"), MIX, TypeError, "mode of qr"),
        (lambda a: np.linalg.eigvals(a).real, np.eye(3), LinAlgError, "repeats"),
        (lambda a: np.linalg.eigvals(a).real, np.eye(3, k=1), LinAlgError, "full set"),
        (lambda a: np.linalg.eigvals(a).real, similar(np.eye(3, k=1)), LinAlgError, "full set"),
        (lambda a: np.linalg.eig(a)[1].real, similar(np.diag([1, 1, 2])), LinAlgError, "repeats"),
        (lambda a: np.linalg.lstsq(a, a), [MIX], LinAlgError, r"pinv\(a\) @ b"),
        (lambda a: np.linalg.matrix_power(a, 0.5), MIX, TypeError, "whole number"),
        (lambda a: np.linalg.matrix_power(a, -1), np.ones((2, 2)), LinAlgError, "inverse"),
        (mt.linalg.expm, MIX[:2], LinAlgError, "expm.*square"),
        (lambda a: mt.linalg.solve_triangular(a, a), np.eye(2, k=1), LinAlgError, "no zero"),
        (lambda a: mt.linalg.solve_triangular(a, a, True), MIX, ValueError, "lower=True"),
        (lambda a: mt.linalg.cho_solve(a, a), np.eye(2), TypeError, "pair"),
        (lambda a: mt.linalg.cho_solve((a, True), [1]), np.eye(2), ValueError, r"cho_.*\(1,\)"),
        (lambda a: mt.linalg.solve_triangular(a, a[:1]), np.eye(2), ValueError, "2 equations"),
        (lambda x: np.interp(x, [1, 0], [0, 1]), 0.5, ValueError, "must rise"),
        (lambda x: np.convolve(x, x), MIX, ValueError, "conv2d"),
        (lambda x: np.trapezoid(x, 0.1), [1, 2], ValueError, "dx="),
        (lambda x: mt.gradient(x.sum(), x), [1, 2], ValueError, r"mt.grad\(y, x\)"),
        (lambda x: np.cov(x, fweights=[0.5, 1]), [1, 2], TypeError, "aweights"),
        (np.cov, [1], RuntimeWarning, "degrees of freedom"),
        (special.airy, 1, TypeError, "no derivative for airy"),
        (lambda x: special.erf(x, out=np.ones(1)), [1], TypeError, "out="),
    ],
)
def test_refusals(f, at, kind, words):
    with pytest.raises(kind, match=words):
        next(derivatives(f, at))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["i0e", "i1e", "k0e", "k1e"])
def test_scaled_bessel_functions_keep_their_digits_far_out(name, dtype):
    def exact(x):
        """Orders 1 to 3 of z exp(sx), with z″ and z‴ from Bessel's equation."""
        n, bessel = int(name[1]), mp.besseli if name[0] == "i" else mp.besselk
        side, s = (1, -mp.sign(x)) if name[0] == "i" else (-1, 1)
        z = [bessel(n, x), side * bessel(n + 1, x) + n / x * bessel(n, x)]
        z.append((1 + n**2 / x**2) * z[0] - z[1] / x)
        z.append((1 + (n**2 + 1) / x**2) * z[1] - 2 * n**2 / x**3 * z[0] - z[2] / x)
        sums = [
            sum(mp.binomial(k, j) * s ** (k - j) * z[j] for j in range(k + 1)) for k in (1, 2, 3)
        ]
        return [float(mp.re(each) * mp.exp(s * x)) for each in sums]

    for at in [0.5, 24, 26, 1e4, 1e6] + [-3, -1e4] * (name[0] == "i"):
        with mp.workdps(40):
            want = exact(mp.mpf(at))
        got = [mt.functional.derivative(getattr(special, name), n)(dtype(at)) for n in (1, 2, 3)]
        np.testing.assert_allclose(
            [g.item() for g in got], want, 1e-9 if dtype is np.float64 else 1e-6
        )


@pytest.mark.parametrize(
    "pair", [lambda a: mt.linalg.qr(a[:2]), lambda a: mt.linalg.lstsq(a[:, :2], a[:, 2])[:2]]
)
def test_the_gradient_of_one_result_holds_no_use_of_another(pair):
    first, second = pair(leaf(MIX))
    check(mt.grad(first.sum() + (second**2).sum(), first), np.ones(first.shape))
