"""Kernels with mathematics of their own are right to a few units of the last digit, tails too."""

import itertools

import mpmath
import numpy as np
import pytest

import microtape as mt
from microtape._engine import kernels

ULPS = 5
CURVES = {  # the exact function, its limits at -inf and inf, and how far its tail reaches
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), [0, 1], {"f": 105, "d": 747}),
    "normal_pdf": (mpmath.npdf, [0, 0], {"f": 15, "d": 39}),
    "normal_cdf": (mpmath.ncdf, [0, 1], {"f": 15, "d": 39}),
}


def assert_within_ulps(got, exact):
    for value, wanted in zip(got, exact, strict=True):
        assert abs(float(value) - wanted) <= ULPS * float(np.spacing(got.dtype.type(wanted)))


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", CURVES)
def test_curves(name, dtype):
    (exact, limits, reach), kernel = CURVES[name], getattr(kernels, name)
    rng, far = np.random.default_rng(0), reach[dtype]
    draws = [rng.uniform(-far, far, 600), rng.normal(0, 2, 400), np.linspace(-far, -0.9 * far, 99)]
    x = np.concatenate([*draws, -np.logspace(-30, 0, 31)]).astype(dtype)
    with mpmath.workdps(30):
        wanted = [exact(mpmath.mpf(float(each))) for each in x]
        assert_within_ulps(kernel(x), wanted)
        assert_within_ulps(kernel(x[::-3]), wanted[::-3])

    largest = np.finfo(dtype).max
    edges = np.array([-np.inf, np.inf, -largest, largest, np.nan, 0, -0.0] * 5, dtype)
    expected = np.array([*limits, *limits, np.nan, exact(0), exact(0)] * 5, dtype)
    with np.errstate(all="raise"):
        np.testing.assert_array_equal(kernel(edges), expected, strict=True)


@pytest.mark.parametrize("dtype", "fd")
def test_softmax_keeps_the_digits_of_faint_probabilities(dtype):
    gaps = np.linspace(0, CURVES["sigmoid"][2][dtype], 500).astype(dtype)
    weights = mt.softmax(np.stack([-gaps, 0 * gaps], 1)).numpy()
    with mpmath.workdps(30):
        assert_within_ulps(weights[:, 0], [1 / (1 + mpmath.exp(float(gap))) for gap in gaps])


@pytest.mark.parametrize("dtype", "fd")
def test_gelu_is_x_times_the_distribution(dtype):
    x = np.linspace(-40, 40, 1001).astype(dtype)
    np.testing.assert_array_equal(kernels.gelu(x), x * kernels.normal_cdf(x), strict=True)
    edges = np.array([-np.inf, np.inf, np.nan] * 9, dtype)
    np.testing.assert_array_equal(kernels.gelu(edges), [0, np.inf, np.nan] * 9)


@pytest.mark.parametrize("dtype", "fd")
def test_where_gives_numpys_bits(dtype):
    rng = np.random.default_rng(0)
    mask = rng.choice([0, 1, 200], (5, 70)).astype(np.uint8).view(bool)
    table = rng.choice([-0.0, 1.5, -3, np.inf, np.nan], (5, 70)).astype(dtype)
    choices = [table, table[::-1, ::-1], table[0], table[:, :1], np.array(-np.inf, dtype)]
    for given in itertools.product([mask, mask[1], mask[:, :1]], choices, choices):
        got, want = kernels.where(*given), np.where(*given)
        assert (got.shape, got.tobytes()) == (want.shape, want.tobytes())
