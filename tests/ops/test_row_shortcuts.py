"""The compiled softmax family agrees with the general path, on good and bad scores."""

import numpy as np
import pytest

import microtape as mt
from microtape._engine import rows, use_shortcuts

FUNCTIONS = {
    "softmax": lambda z, labels: mt.softmax(z),
    "log_softmax": lambda z, labels: mt.log_softmax(z, 1),
    "cross_entropy": mt.cross_entropy,
}


def value_and_two_gradients(function, scores, labels):
    rng, z = np.random.default_rng(0), mt.tensor(scores, requires_grad=True)
    found = [function(z, labels)]
    for _ in range(2):
        found.append(mt.grad(found[-1], z, rng.normal(size=found[-1].shape), create_graph=True))
    return [tensor.numpy() for tensor in found]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("special", [0.0, -0.0, 800.0, -1e308, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("shape", [(1, 2), (5, 3), (32, 43), (2, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_paths_agree(name, special, shape, dtype):
    rng = np.random.default_rng(1)
    scores, labels = 3 * rng.normal(size=shape), rng.integers(shape[1], size=shape[0])
    scores = scores.astype(dtype)
    scores[0, 0] = np.finfo(dtype).min if special == -1e308 else special
    assert (rows.softmax(scores) is not None) == (special < np.inf)
    with np.errstate(invalid="ignore"):
        quick = value_and_two_gradients(FUNCTIONS[name], scores, labels)
        use_shortcuts(False)
        try:
            assert rows.softmax(scores) is None
            general = value_and_two_gradients(FUNCTIONS[name], scores, labels)
        finally:
            use_shortcuts(True)
    few_ulp = 16 * np.finfo(dtype).eps
    for got, want in zip(quick, general, strict=True):
        np.testing.assert_allclose(got, want, rtol=few_ulp, atol=few_ulp, strict=True)


def test_a_row_with_every_score_masked_is_undefined():
    with pytest.warns(RuntimeWarning, match="invalid"):
        weights = mt.softmax(mt.tensor([[-np.inf, -np.inf], [-np.inf, 3.0]]))
    np.testing.assert_array_equal(weights.numpy(), [[np.nan, np.nan], [0, 1]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_rows_are_numpys(dtype):
    rng = np.random.default_rng(0)
    for width in [*range(1, 20), 64, 127, 128, 129, 1000, 5003]:
        table = rng.normal(size=(2, 3, width)).astype(dtype)
        table[0, 0], table[0, 1, 0] = -0.0, np.nan
        for name, axis, keepdims in [("sum", -1, False), ("sum", (2,), True), ("mean", 2, True)]:
            got, want = (
                getattr(x, name)(axis, keepdims=keepdims) for x in (mt.tensor(table), table)
            )
            np.testing.assert_array_equal(got.numpy(), want, strict=True)
    with pytest.warns(RuntimeWarning, match="overflow"):
        mt.tensor(np.full((2, 2), np.finfo(dtype).max)).sum(-1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (0,), (7,), (40, 30)])
def test_rows_that_are_read_again_add_up(shape, dtype):
    rng = np.random.default_rng(0)
    table, rows = mt.zeros((5, 2, 3), dtype).requires_grad_(), rng.integers(-5, 5, shape)
    weights = rng.integers(-9, 9, (*shape, 2, 3)).astype(dtype)  # whole, so that sums are exact
    wanted = [weights[rows % 5 == row].sum(0) for row in range(5)]
    np.testing.assert_array_equal(mt.grad((table[rows] * weights).sum(), table).numpy(), wanted)
