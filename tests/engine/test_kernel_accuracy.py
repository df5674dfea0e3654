"""Kernels with mathematics of their own are right to a few units of the last digit, tails too."""

import itertools

import mpmath
import numpy as np
import pytest

import microtape as mt
from microtape._engine import kernels

ULPS = 5
REACH = {"f": 105, "d": 747}  # of the tail of exp


def assert_within_ulps(got, exact):
    for value, wanted in zip(got, exact, strict=True):
        assert abs(float(value) - wanted) <= ULPS * float(np.spacing(got.dtype.type(wanted)))


@pytest.mark.parametrize("dtype", "fd")
def test_sigmoid(dtype):
    limits, kernel = [0, 1], kernels.sigmoid
    rng, far = np.random.default_rng(0), REACH[dtype]
    draws = [rng.uniform(-far, far, 600), rng.normal(0, 2, 400), np.linspace(-far, -0.9 * far, 99)]
    x = np.concatenate([*draws, -np.logspace(-30, 0, 31)]).astype(dtype)
    with mpmath.workdps(30):
        wanted = [1 / (1 + mpmath.exp(-float(each))) for each in x]
        assert_within_ulps(kernel(x), wanted)
        assert_within_ulps(kernel(x[::-3]), wanted[::-3])

    largest = np.finfo(dtype).max
    edges = np.array([-np.inf, np.inf, -largest, largest, np.nan, 0, -0.0] * 5, dtype)
    expected = np.array([*limits, *limits, np.nan, 0.5, 0.5] * 5, dtype)
    with np.errstate(all="raise"):
        np.testing.assert_array_equal(kernel(edges), expected, strict=True)


@pytest.mark.parametrize("dtype", "fd")
def test_softmax_keeps_the_digits_of_faint_probabilities(dtype):
    gaps = np.linspace(0, REACH[dtype], 500).astype(dtype)
    weights = mt.softmax(np.stack([-gaps, 0 * gaps], 1)).numpy()
    with mpmath.workdps(30):
        assert_within_ulps(weights[:, 0], [1 / (1 + mpmath.exp(float(gap))) for gap in gaps])


@pytest.mark.parametrize(("dtype", "far"), [("f", 15), ("d", 39)])
def test_gelu_and_its_slope_are_as_right_as_their_factors(dtype, far):
    """Φ and φ may each be off by ULPS, and each further operation rounds once."""

    def last_digit(exact):
        return float(np.spacing(np.dtype(dtype).type(abs(exact))))

    rng = np.random.default_rng(0)
    draws = [rng.uniform(-far, far, 600), rng.normal(0, 2, 400), np.linspace(-far, -0.9 * far, 99)]
    x = np.concatenate([*draws, -np.logspace(-30, 0, 31)]).astype(dtype)
    values, slopes = kernels.gelu(x), kernels.gelu_slope(x)
    with mpmath.workdps(30):
        for point, value, slope in zip(x.tolist(), values.tolist(), slopes.tolist(), strict=True):
            cdf, pdf = mpmath.ncdf(point), mpmath.npdf(point)
            room = abs(point) * ULPS * last_digit(cdf) + last_digit(point * cdf)
            assert abs(value - point * cdf) <= room
            room = ULPS * (last_digit(cdf) + abs(point) * last_digit(pdf)) + last_digit(point * pdf)
            assert abs(slope - (cdf + point * pdf)) <= room + last_digit(slope)
    np.testing.assert_array_equal(kernels.gelu(x[::-3]), values[::-3], strict=True)

    largest = np.finfo(dtype).max
    edges = np.array([-np.inf, np.inf, -largest, largest, np.nan, 0] * 5, dtype)
    with np.errstate(all="raise"):
        np.testing.assert_array_equal(kernels.gelu(edges), [0, np.inf, 0, largest, np.nan, 0] * 5)
        np.testing.assert_array_equal(kernels.gelu_slope(edges), [0, 1, 0, 1, np.nan, 0.5] * 5)


@pytest.mark.parametrize("dtype", "fd")
def test_where_gives_numpys_bits(dtype):
    rng = np.random.default_rng(0)
    mask = rng.choice([0, 1, 200], (5, 70)).astype(np.uint8).view(bool)
    table = rng.choice([-0.0, 1.5, -3, np.inf, np.nan], (5, 70)).astype(dtype)
    choices = [table, table[::-1, ::-1], table[0], table[:, :1], np.array(-np.inf, dtype)]
    for given in itertools.product([mask, mask[1], mask[:, :1]], choices, choices):
        got, want = kernels.where(*given), np.where(*given)
        assert (got.shape, got.tobytes()) == (want.shape, want.tobytes())
