"""mt.testing accepts right rules and rejects wrong ones, on ops declared as a student would."""

import numpy as np
import pytest

import microtape as mt
from microtape.testing import check_nth_order_binary, check_nth_order_unary, gradcheck
from tests.helpers import check, leaf

X = np.array([0.3, 1.1, 2.0])
COLUMN = np.array([[0.7], [1.6]])
SINE_DERIVATIVES = [np.cos, lambda x: -np.sin(x), lambda x: -np.cos(x)]
POWER_PARTIALS = [
    lambda x, y: (y * x ** (y - 1), x**y * np.log(x)),
    lambda x, y: (
        y * (y - 1) * x ** (y - 2),
        x ** (y - 1) * (1 + y * np.log(x)),
        x**y * np.log(x) ** 2,
    ),
]


def sine_wrong_at(order):
    """A sine whose derivatives are right below `order`, and 1% off at it."""

    def shifted(k):
        factor = 1.01 if k + 1 == order else 1
        return mt.op(
            "sine",
            lambda x: np.sin(x + k * np.pi / 2),
            lambda g, out, x: factor * g * shifted(k + 1)(x),
        )

    return shifted(0)


frozen = mt.op("frozen", lambda x: x + 0, None)  # right values, no slope
product_without_mixed_partial = mt.op(
    "product", np.multiply, lambda g, out, x, y: g * frozen(y), lambda g, out, x, y: g * frozen(x)
)


# Declaring an op


def test_a_students_op_has_every_order_options_and_broadcasting():
    scaled = mt.op(
        "scaled",
        lambda x, y, by: by * x * np.exp(y),
        lambda g, out, x, y, by: g * by * mt.exp(y),
        lambda g, out, x, y, by: g * out,
    )
    assert gradcheck(lambda x, y: scaled(x, y, by=3), X, COLUMN, order=4)


def test_a_rule_of_the_wrong_shape_names_its_op():
    total = mt.op("total", np.sum, lambda g, out, x: g)
    with pytest.raises(ValueError, match=r"total returned shape \(\).*\(3,\)"):
        total(leaf(X)).backward()


def test_a_numpy_rule_is_right_at_first_order_and_names_its_op_above():
    sine = mt.op("sine", np.sin, lambda g, out, x: g * np.cos(x.numpy()))
    assert gradcheck(sine, X)
    with pytest.raises(RuntimeError, match="rule of sine leaves the graph"):
        gradcheck(sine, X, order=2)


# Right rules pass


def test_right_rules_pass():
    assert gradcheck(sine_wrong_at(None), X, order=3)
    assert check_nth_order_unary(X, sine_wrong_at(None), SINE_DERIVATIVES, [1, 2, 3])
    assert check_nth_order_unary(2, lambda x: x**2, lambda x: 0, 3)
    assert check_nth_order_binary((X, COLUMN), mt.power, POWER_PARTIALS, [1, 2])
    assert check_nth_order_binary((X, 2), mt.multiply, lambda x, y: (0, 0), 2)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mt.log, [1e-8, 1e8]),
        (mt.exp, [-30.0, 200.0]),
        (lambda x: mt.sin(3000 * x), [0.1]),
        (lambda x: x + 1e6, [0.3]),
        (mt.relu, [1e-6, -1e-6]),
        (mt.tanh, X.astype(np.float32)),
        (mt.floor, [0.5]),
        (mt.exp, np.zeros((0, 2))),
        (lambda x: (x * x, x > 1, mt.sum(x)), X),
        (lambda x: mt.grad(mt.sum(x**3), x, create_graph=True), X),
    ],
)
def test_gradcheck_raises_no_false_alarm(f, x):
    assert gradcheck(f, x, order=2)


def test_integer_arrays_are_passed_as_they_are():
    assert gradcheck(lambda x, index: x[index] ** 3, X, np.array([2, 2, 0]), order=2)


def test_checking_changes_nothing():
    w, x = leaf(2.0), leaf(X)
    captured = w * w
    with mt.no_grad():
        assert gradcheck(lambda x: captured * x**2, x, order=2)
        assert check_nth_order_unary(x, lambda x: captured * x**2, lambda x: 8, 2)
    assert w.grad is None and x.grad is None
    check(mt.grad(captured, w), 4)


# Wrong rules fail


@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_checker_names_the_first_wrong_order(order):
    sine, wrong = sine_wrong_at(order), f"order {order} is wrong for input 0"
    with pytest.raises(AssertionError, match=wrong):
        gradcheck(sine, X, order=3)
    with pytest.raises(AssertionError, match=wrong):
        check_nth_order_unary(X, sine, SINE_DERIVATIVES, [1, 2, 3])
    partials = [lambda x, y, d=d: (d(x), 0) for d in SINE_DERIVATIVES]
    with pytest.raises(AssertionError, match=wrong):
        check_nth_order_binary((X, COLUMN), lambda x, y: sine(x) + 0 * y, partials, [1, 2, 3])


def test_the_message_names_the_input_and_its_worst_element():
    bent = mt.op("bent", np.add, lambda g, out, x, y: g, lambda g, out, x, y: g * (y < 1.5))
    message = r"input 1 \('y'\)\. Worst element \[2\], where the input is 2: the rules give -?0,"
    with pytest.raises(AssertionError, match=message):
        gradcheck(bent, X, leaf(X, name="y"))
    with pytest.raises(AssertionError, match=message):
        check_nth_order_binary((X, leaf(X, name="y")), bent, lambda x, y: (1, 1), 1)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: out,
        lambda g, out, x: g * g * out,
        lambda g, out, x: g[::-1] * out,
        lambda g, out, x: g * out * np.nan,
        None,
    ],
    ids=["forgets g", "squares g", "reverses g", "NaN", "no rule"],
)
def test_typical_wrong_rules(rule):
    exp = mt.op("exp", np.exp, rule)
    with pytest.raises(AssertionError, match="order 1"):
        gradcheck(exp, X)
    with pytest.raises(AssertionError, match="order 1"):
        check_nth_order_unary(X, exp, np.exp, 1)


def test_a_missing_mixed_partial_fails():
    assert gradcheck(product_without_mixed_partial, X, COLUMN)
    with pytest.raises(AssertionError, match="order 2"):
        gradcheck(product_without_mixed_partial, X, COLUMN, order=2)
    with pytest.raises(AssertionError, match=r"order 2 is wrong for input 0, then input 1"):
        check_nth_order_binary((X, 2), product_without_mixed_partial, lambda x, y: (0, 1, 0), 2)


def test_a_rule_must_be_differentiable_in_its_incoming_gradient():
    double = mt.op("double", lambda x: 2 * x, lambda g, out, x: 2 * frozen(g))
    with pytest.raises(AssertionError, match=r"order 2 .* comes into a rule"):
        gradcheck(double, X, order=2)


@pytest.mark.parametrize("f", [lambda x: x.detach() * x, lambda x: x.numpy() ** 2])
def test_a_cut_graph_fails(f):
    with pytest.raises(AssertionError, match="order 1"):
        gradcheck(f, X)


def test_a_random_function_is_named_as_such():
    generator = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="two different results"):
        gradcheck(lambda x: x * generator.random(), X)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: gradcheck(leaf(1.0), X), TypeError, r"gradcheck\(f, x\)"),
        (lambda: gradcheck(mt.add, (leaf(X), leaf(X))), TypeError, r"\*inputs"),
        (lambda: gradcheck(mt.sin), TypeError, "nothing to check"),
        (lambda: gradcheck(mt.sin, np.arange(3)), TypeError, "nothing to check"),
        (lambda: gradcheck(mt.sin, X, order=0), ValueError, "at least 1"),
        (lambda: gradcheck(lambda x: None, X), TypeError, "returned NoneType"),
        (lambda: gradcheck(lambda x: leaf(X) * 2, X), ValueError, "does not use its arguments"),
        (lambda: check_nth_order_unary(mt.sin, X, np.cos, 1), TypeError, "the point, the func"),
        (lambda: check_nth_order_unary(X, mt.sin, np.cos, [1, 2]), ValueError, "1 formula"),
        (lambda: check_nth_order_unary(X, mt.sin, [], []), ValueError, "0 formula"),
        (lambda: check_nth_order_unary(X, mt.sum, np.cos, 1), ValueError, "Use gradcheck"),
        (lambda: check_nth_order_binary(X, mt.add, np.add, 1), TypeError, "one pair"),
        (lambda: check_nth_order_binary((X, X), mt.add, np.add, 2), ValueError, "tuple of 3"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
