"""Compiled convolution, pooling and batched products agree with the general path."""

import warnings

import numpy as np
import pytest

import microtape as mt
from microtape.ops.networks.linear import linear


def observed(function, arrays):
    """The value, the gradients of two orders, and whether NumPy warned on the way forward."""
    rng, inputs = np.random.default_rng(0), [mt.tensor(a, requires_grad=True) for a in arrays]
    with warnings.catch_warnings(record=True, action="always") as caught:
        y = function(*inputs)
    seed = mt.tensor(rng.integers(-3, 4, y.shape).astype(y.dtype), requires_grad=True)
    first = mt.grad(y, inputs, seed, create_graph=True)
    seeds = [rng.integers(-3, 4, each.shape).astype(each.dtype) for each in first]
    return [each.numpy() for each in (y, *first, mt.grad(first, seed, seeds))], bool(caught)


def assert_paths_agree(function, *arrays, ulps=0):
    quick, quick_warned = observed(function, arrays)
    mt.use_shortcuts(False)
    try:
        general, general_warned = observed(function, arrays)
    finally:
        mt.use_shortcuts(True)
    assert quick_warned == general_warned
    for got, want in zip(quick, general, strict=True):
        np.testing.assert_allclose(got, want, 0, ulps * np.finfo(want.dtype).eps, strict=True)


def whole_numbers(rng, shape, dtype):
    """Their sums are exact in any order, and they often tie."""
    return rng.integers(-3, 4, shape).astype(dtype)


def two(rng, low, high):
    return tuple(rng.integers(low, high + 1, 2).tolist())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_convolution(dtype):
    rng = np.random.default_rng(0)
    for trial in range(45):
        batch, channels, filters = (rng.choice(n) for n in ([1, 3, 17, 40], [1, 3, 33], [1, 5, 18]))
        x = whole_numbers(rng, (batch, channels, *two(rng, 5, 9)), dtype)
        weight = whole_numbers(rng, (filters, channels, *two(rng, 1, 3)), dtype)
        bias = whole_numbers(rng, filters, dtype)
        options = (two(rng, 1, 1 + trial % 2), two(rng, 0, 2), two(rng, 1, 2))
        if trial % 5 == 0:
            (x, weight)[trial % 3 == 0].flat[0] = np.nan
        assert_paths_agree(lambda *xs, o=options: mt.conv2d(*xs, *o), x, weight, bias)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_max_pooling(dtype):
    rng = np.random.default_rng(0)
    for trial in range(45):
        x = whole_numbers(rng, (rng.choice([1, 2, 19, 70]), 2, *two(rng, 3, 7)), dtype)
        x[0, 0, :2, : trial % 3] = [0, 0, np.nan, np.inf, -np.inf][trial % 5]
        kernel = two(rng, 1, 3)
        options = (kernel, two(rng, 1, 3), tuple(int(rng.integers(n // 2 + 1)) for n in kernel))
        assert_paths_agree(lambda x, o=options: mt.max_pool2d(x, *o), x, ulps=32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batched_products(dtype):
    rng = np.random.default_rng(0)
    views = [lambda x: x, lambda x: x.mT.copy().mT, lambda x: x[::-1, ..., ::-1], lambda x: x[:1]]
    for trial in range(60):
        batch = [(2,), (3, 2), (1, 2, 1), (0,)][trial % 4]
        rows, inner, columns = rng.choice([1, 4, 7, 16, 35]), *rng.choice([0, 1, 9, 16, 33, 260], 2)
        shapes = (*batch, rows, inner), (*batch, inner, columns), (columns, inner), columns
        a, b, weight, bias = (whole_numbers(rng, shape, dtype) for shape in shapes)
        a.flat[: trial % 7 == 0] = np.nan
        first, second = rng.choice(views, 2)
        assert_paths_agree(lambda a, b, f=first, g=second: f(a) @ g(b), a, b)
        assert_paths_agree(lambda x, w, b, f=first: linear(f(x), w, b), a, weight, bias)


def test_an_overflow_is_reported():
    x, weight = np.full((32, 1, 3, 3), 1e200), np.full((4, 1, 2, 2), 1e200)
    with pytest.warns(RuntimeWarning, match="overflow"):
        mt.conv2d(x, weight)
    for shape in [(8, 8), (2, 8, 8)]:
        with pytest.warns(RuntimeWarning, match="overflow"):
            mt.matmul(np.full((2, 8, 8), 1e200), np.full(shape, 1e200))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(mt.conv2d, [(16, 3, 8, 8), (8, 3, 3, 3)]), (mt.matmul, [(2, 16, 300), (2, 300, 16)])],
)
def test_an_earlier_floating_point_error_changes_no_bit(function, shapes):
    rng = np.random.default_rng(0)
    a, b = (mt.tensor(rng.normal(size=s).astype("f"), requires_grad=True) for s in shapes)

    def results(number):
        assert not number * 0 > 1  # with infinity, Python leaves the processor's flag set
        y = function(a, b)
        return y.numpy().tobytes(), mt.grad(y.sum(), b).numpy().tobytes()

    assert results(float("inf")) == results(1.0)
