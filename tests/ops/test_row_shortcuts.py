"""The compiled softmax family agrees with the general path, on good and bad scores."""

import numpy as np
import pytest

import microtape as mt
from microtape._engine import rows, use_shortcuts
from tests.helpers import leaf

FUNCTIONS = {
    "softmax": lambda z, labels: mt.softmax(z),
    "log_softmax": lambda z, labels: mt.log_softmax(z, 1),
    "cross_entropy": mt.cross_entropy,
}


def value_and_two_gradients(function, scores, labels):
    rng, z = np.random.default_rng(0), leaf(scores)
    found = [function(z, labels)]
    for _ in range(2):
        found.append(mt.grad(found[-1], z, rng.normal(size=found[-1].shape), create_graph=True))
    return [tensor.numpy() for tensor in found]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("special", [0.0, -0.0, 800.0, -1e308, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("shape", [(1, 2), (5, 3), (32, 40)])
def test_both_paths_agree(name, special, shape):
    rng = np.random.default_rng(1)
    scores, labels = 3 * rng.normal(size=shape), rng.integers(shape[1], size=shape[0])
    scores[0, 0] = special
    assert (rows.softmax(scores) is not None) == np.isfinite(special)
    with np.errstate(invalid="ignore"):
        quick = value_and_two_gradients(FUNCTIONS[name], scores, labels)
        use_shortcuts(False)
        try:
            assert rows.softmax(scores) is None
            general = value_and_two_gradients(FUNCTIONS[name], scores, labels)
        finally:
            use_shortcuts(True)
    few_ulp = 16 * np.finfo(float).eps
    for got, want in zip(quick, general, strict=True):
        np.testing.assert_allclose(got, want, rtol=few_ulp, atol=few_ulp)
