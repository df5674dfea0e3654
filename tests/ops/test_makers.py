import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


@pytest.mark.parametrize(
    ("make", "args"),
    [
        (mt.zeros, [2]),
        (mt.ones, [2]),
        (mt.full, [2, 3]),
        (mt.zeros_like, [leaf([1.0, 2.0])]),
        (mt.ones_like, [[1.0, 2.0]]),
        (mt.full_like, [np.ones(2), 3]),
        (mt.eye, [2]),
        (mt.arange, [3]),
        (mt.linspace, [0, 1]),
        (mt.rand, [2]),
        (mt.randn, []),
    ],
)
def test_a_maker_makes_a_named_leaf(make, args):
    assert not make(*args).requires_grad
    t = make(*args, requires_grad=True, name="w")
    assert (t.is_leaf, t.name, t.dtype) == (True, "w", np.float64)
    (2 * t).sum().backward()
    check(t.grad, np.full(t.shape, 2))


def test_a_seed_of_ones_own_leaves_the_shared_generator_alone():
    mt.manual_seed(3)
    want = np.random.default_rng(3)
    check(mt.rand(2), want.random(2))
    mt.randn(5, seed=1)
    check(mt.randn(2), want.standard_normal(2))
    check(mt.randint(9, size=4), want.integers(9, size=4))


def test_a_numpy_generator_serves_as_the_seed():
    given, want = np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(2):
        check(mt.rand(2, seed=given), want.random(2))
    assert mt.randn(2, dtype=np.float32).dtype == np.float32
