"""float16 and float32 keep their totals. The oracle is a formula, or the same call in float64."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import leaf

ROWS = 90_000  # more than float16 can count
TOLERANCE = {np.float16: 4e-3, np.float32: 4e-6}
narrow = pytest.mark.parametrize("dtype", TOLERANCE)


def images(x):
    return x.T.reshape(2, 1, 300, 300)


CALLS = {
    "sum": lambda x: x.sum(0),
    "sum of a transpose": lambda x: x.T.sum(-1),
    "sum over two axes": lambda x: x.reshape(300, 300, 2).sum((0, 1)),
    "mean": lambda x: x.mean(0),
    "mean of all": lambda x: x.mean(),
    "var": lambda x: (8 * x).var(0),
    "std": lambda x: (8 * x).std(0, ddof=1),
    "max": lambda x: x.max(0),
    "cumsum": lambda x: x.cumsum(0)[-1],
    "norm": lambda x: mt.linalg.norm(x, axis=0),
    "norm 3": lambda x: mt.linalg.norm(x, 3, axis=0),
    "logsumexp": lambda x: mt.logsumexp(x, 0),
    "softmax": lambda x: mt.softmax(x, 0)[:2],
    "log_softmax": lambda x: mt.log_softmax(x, 0)[:2],
    "einsum": lambda x: mt.einsum("ij->j", x),
    "einsum of two": lambda x: mt.einsum("ij,ij->j", x, x),
    "mse_loss": lambda x: mt.mse_loss(x, np.zeros(x.shape, int)),
    "binary loss": lambda x: mt.binary_cross_entropy_with_logits(x, np.zeros(x.shape, int)),
    "many samples": lambda x: mt.cross_entropy(x, np.zeros(ROWS, int)),
    "many classes": lambda x: mt.cross_entropy(x.T, [0, 1]),
    "avg_pool2d": lambda x: mt.avg_pool2d(images(x), 300),
    "max_pool2d": lambda x: mt.max_pool2d(images(x), 300),
}


def assert_close(got, want, dtype):
    assert got.dtype == dtype
    last_place = float(np.finfo(dtype).smallest_subnormal)
    np.testing.assert_allclose(got.numpy().astype(float), want, TOLERANCE[dtype], last_place)


@narrow
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_values_and_gradients_of_long_sums(call, dtype):
    data = np.full((ROWS, 2), 0.3, dtype)
    data[::10] = [0.1, 0.2]
    x, exact = leaf(data), leaf(data.astype(float))
    y, want = call(x), call(exact)
    assert_close(y, want.numpy(), dtype)
    seed = np.full(y.shape, 64.0)
    y.backward(seed)
    want.backward(seed)
    assert_close(x.grad, exact.grad.numpy(), dtype)


COPIES = {
    "broadcast": lambda b: np.zeros((ROWS, 2), b.dtype) + b,
    "broadcast_to": lambda b: mt.broadcast_to(b, (300, 300, 2)),
    "index": lambda b: b[np.arange(2 * ROWS) % 2],
    "two indices": lambda b: b[None][np.zeros((ROWS, 1), int), [0, 1]],
    "tile": lambda b: mt.tile(b, ROWS),
    "repeat": lambda b: mt.repeat(b, ROWS),
}


@narrow
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("copies", COPIES.values(), ids=COPIES)
def test_the_gradients_of_many_copies_add_up(copies, create_graph, dtype):
    b = leaf(np.zeros(2, dtype))
    got = mt.grad((copies(b) * 0.1).sum(), b, create_graph=create_graph)
    assert_close(got, ROWS * float(dtype(0.1)), dtype)


@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 5000), (np.float32, 2_000_000)])
def test_a_bias_under_a_mean(dtype, rows):
    b = leaf(np.zeros(2, dtype))
    assert_close(mt.grad((np.ones((rows, 2), dtype) + b).mean(), b), 0.5, dtype)


def test_a_mean_loss_whose_terms_do_not_fit_float16():
    zeros = np.zeros(4096, np.float16)
    assert_close(mt.mse_loss(zeros + 0.01, zeros), 1e-4, np.float16)
    one_outlier = np.where(np.arange(4096) == 0, 1024, zeros)
    assert_close(mt.mse_loss(one_outlier, zeros), 256, np.float16)


def test_log_softmax_under_a_gradient_whose_sum_does_not_fit_float16():
    x = leaf(np.zeros(4096, np.float16))
    mt.log_softmax(x).backward(np.full(4096, 32.0))
    np.testing.assert_allclose(x.grad.numpy(), 0, atol=0.2)


def test_overlapping_windows_add_up():
    x = leaf(np.ones((1, 1, 99, 99), np.float16))
    assert_close(mt.grad(mt.avg_pool2d(x, 50, stride=1).sum(), x)[0, 0, 49, 49], 1, np.float16)


def test_the_gradient_of_a_long_running_product():
    x = leaf(np.ones(4000, np.float16))
    assert_close(mt.grad(x.cumprod().sum(), x), np.arange(4000, 0, -1), np.float16)


def test_short_float32_sums_and_a_chosen_dtype_are_numpys_own():
    data = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)
    np.testing.assert_array_equal(mt.sum(data[:200], 0).numpy(), data[:200].sum(0))
    np.testing.assert_array_equal(mt.sum(data, 0, np.float32).numpy(), data.sum(0))


@pytest.mark.parametrize(
    ("compute", "factor"),
    [
        (lambda z, rows: mt.grad((z * rows).real.sum(), z), 1),
        (lambda z, rows: mt.grad((z[np.zeros(len(rows), int)] * rows[:, 0]).real.sum(), z)[:1], 1),
        (lambda z, rows: (z * rows).sum(0), 1),
        (lambda z, rows: (z * rows).mean(0), 2e6),
        (lambda z, rows: (z * rows).cumsum(0)[-1], 1),
        (lambda z, rows: mt.einsum("ij->j", z * rows), 1),
        (lambda z, rows: mt.linalg.norm(z * rows, axis=0) ** 2 + 0j, 10),
        (
            lambda z, rows: (z * rows * np.resize([1, -1], (len(rows), 1)).astype("f")).var(0) + 0j,
            2e7,
        ),
    ],
)
def test_complex64_is_added_up_as_well_as_float32(compute, factor):
    z = mt.ones(2, np.complex64, requires_grad=True)
    got = compute(z, np.full((2_000_000, 2), 0.1, np.complex64))
    assert got.dtype == np.complex64
    np.testing.assert_allclose(factor * got.numpy(), 200_000, rtol=1e-6)
