"""`mt.grad`, and derivatives of derivatives, against SymPy and HIPS autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
import sympy

import microtape as mt
from tests.helpers import check, leaf

BINARY = {
    "power": lambda xp, a, b: a**b,
    "multiply": lambda xp, a, b: a * b * a * a * b * b * a * b,
    "subtract": lambda xp, a, b: (a - b) ** 5,
    "broadcast_to": lambda xp, a, b: (
        (mt.broadcast_to(a, (2, 3, 4)) if xp is mt else a + np.zeros((2, 3, 4))) ** 5 * b**4
    ),
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("turns", [(0, 0, 0, 0), (1, 1, 1, 1), (0, 1, 0, 1), (1, 0, 0, 1)])
def test_any_order_with_broadcasting_and_a_fresh_seed(name, turns):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.5, 2, shape) for shape in [(3, 1), (2, 1, 4)]]
    tensors = [leaf(array) for array in arrays]

    def differentiated(f, seed, turn):
        return autograd.grad(lambda a, b: anp.sum(f(a, b) * seed), turn)

    def oracle(a, b):
        return BINARY[name](anp, a, b)

    y = BINARY[name](mt, *tensors)
    for turn in turns:
        seed = rng.normal(size=y.shape)
        y = mt.grad(y, tensors[turn], seed, create_graph=True)
        oracle = differentiated(oracle, seed, turn)
        check(y, oracle(*arrays), rtol=1e-9)


def test_sixth_derivative_matches_sympy():
    symbol = sympy.Symbol("x")
    formula = sympy.tanh(symbol) * sympy.exp(-(symbol**2))
    x = leaf(0.7)
    y = mt.tanh(x) * mt.exp(-(x**2))
    for _ in range(6):
        y, formula = mt.grad(y, x, create_graph=True), formula.diff(symbol)
        check(y, float(formula.subs(symbol, 0.7)))


def test_grad_of_an_intermediate_runs_and_spends_only_what_it_needs():
    broken = mt.op("broken", np.positive, lambda g, out, x: 1 / 0)
    x, other = leaf(3.0), leaf(1.0)
    u = x * x
    check(mt.grad(u * u + broken(other), u), 18)
    assert x.grad is None
    check(mt.grad(u, x), 6)


def test_return_shapes():
    x = leaf(3.0)
    assert isinstance(mt.grad(x * x, x), mt.Tensor)
    assert isinstance(mt.grad(x * x, [x]), tuple)
    check(mt.autograd.grad(x * x, x)[0], 6)
    first, again = mt.grad(x * x, [x, x])
    first += 1
    check(again, 6)


def test_an_unreached_input_raises_before_anything_is_spent():
    x, unused = leaf(3.0), leaf(1.0, name="unused")
    y = x * x
    with pytest.raises(RuntimeError, match=r"'unused'.*allow_unused"):
        mt.grad(y, [x, unused])
    dx, missing = mt.grad(y, [x, unused], allow_unused=True)
    check(dx, 6)
    assert missing is None


def test_exact_zeros_for_what_only_the_original_reached():
    x, b, stranger = leaf(0.0), leaf([1.0, 2.0]), leaf(1.0)
    slope = mt.grad(mt.sqrt(x) + mt.sum(b), b, create_graph=True)
    for _ in range(3):
        slope = mt.grad(mt.sum(slope), x, create_graph=True)
        check(slope, 0)
    check(mt.grad(slope, b, retain_graph=True), [0, 0])
    with pytest.raises(RuntimeError, match="does not depend"):
        mt.grad(slope, stranger)


def test_differentiating_one_derivative_spends_no_other():
    a, b = leaf(2.0), leaf(3.0)
    y = 2 * (a**3 + b**3)
    da, db = mt.grad(y, [a, b], create_graph=True)
    check(mt.grad(da, a), 24)
    check(mt.grad(db, b), 36)
    check(mt.grad(y, a), 24)


def test_a_tracked_seed_gets_its_gradient():
    x, seed = leaf([1.0, 2.0]), leaf([0.0, 0.0])
    pulled = mt.grad(x**3, x, seed, create_graph=True)
    check(mt.grad(pulled, seed, [1.0, 10.0]), [3, 120])


def test_backward_with_create_graph_records_the_accumulated_grad():
    x = leaf(2.0)
    for _ in range(2):
        (x**3).backward(create_graph=True)
    check(x.grad, 24)
    check(mt.grad(x.grad, x), 24)


def test_create_graph_works_inside_no_grad():
    x = leaf(2.0)
    y = x**3
    with mt.no_grad():
        slope = mt.grad(y, x, create_graph=True)
    check(mt.grad(slope, x), 12)


def test_outputs_that_feed_one_another():
    x = leaf(2.0)
    u = x * x
    mt.backward([u * u, u, u], [1.0, 10.0, 100.0])
    check(x.grad, 32 + 440)


def test_a_zero_gradient_op_stops_an_infinite_slope():
    x = leaf(0.0)
    check(mt.grad(mt.floor(mt.sqrt(x)), x), 0)
