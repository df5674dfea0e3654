import collections
import math

import numpy as np
import pytest
import scipy.optimize

import microtape as mt
from microtape.functional import derivative, grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from tests.helpers import check, leaf

A = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
X = np.array([0.5, -1.0, 2.0])
JACOBIAN = np.cos(A @ X)[:, None] * A


def layer(x):
    return mt.sin(A @ x)


def rosenbrock(x):
    return mt.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


# Each transform as a function of `f` and a point alone, for what all of them must do.
TRANSFORMS = {
    "grad": lambda f, x: grad(f)(x),
    "value_and_grad": lambda f, x: value_and_grad(f)(x)[1],
    "vjp": lambda f, x: vjp(f)(x, 1.0),
    "jvp": lambda f, x: jvp(f)(x, 1.0),
    "jacobian": lambda f, x: jacobian(f)(x),
    "derivative": lambda f, x: derivative(f)(x),
    "hessian": lambda f, x: hessian(f)(x),
    "hvp": lambda f, x: hvp(f)(x, 1.0),
    "derivative 2": lambda f, x: derivative(f, 2)(x),
}
every_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


# Values


def test_first_order_transforms():
    check(jacobian(layer)(X), JACOBIAN)
    check(vjp(layer)(X, [2.0, -3.0]), np.array([2.0, -3.0]) @ JACOBIAN)
    check(jvp(layer)(X, [1, 2, 3]), JACOBIAN @ [1, 2, 3])
    value, gradient = value_and_grad(rosenbrock)(X)
    check(value, scipy.optimize.rosen(X))
    check(gradient, scipy.optimize.rosen_der(X))


def test_second_order_transforms():
    check(hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))
    check(hvp(rosenbrock)(X, A[0]), scipy.optimize.rosen_hess_prod(X, A[0]))
    check(jacobian(jacobian(layer))(X), np.einsum("i,ij,ik->ijk", -np.sin(A @ X), A, A))
    check(jvp(grad(rosenbrock))(X, A[0]), scipy.optimize.rosen_hess_prod(X, A[0]))


def test_jacobian_has_the_result_axes_then_the_argument_axes():
    check(jacobian(lambda m: m @ X)(A), np.einsum("ij,k->ijk", np.eye(2), X))
    check(jacobian(lambda t: t * A)(2.0), A)
    check(jacobian(lambda x: x[:0])(X), np.zeros((0, 3)))
    check(jacobian(lambda x: X + mt.sum(x))(np.zeros(0)), np.zeros((3, 0)))


def test_argnums_and_keywords():
    def f(a, b, *, power):
        return a * b**power

    check(grad(f, 1)(2.0, 3.0, power=2), 12)
    check(grad(f, -1)(2.0, 3.0, power=2), 12)
    check([g.item() for g in grad(f, (1, 0))(2.0, 3.0, power=2)], [12, 9])
    blocks = hessian(f, (0, 1))(2.0, 3.0, power=2)
    check([[block.item() for block in row] for row in blocks], [[0, 6], [6, 4]])
    check(jvp(f, (0, 1))(2.0, 3.0, (1.0, 10.0), power=2), 129)
    check(derivative(derivative(f, argnums=0), argnums=1)(2.0, 3.0, power=2), 6)


def test_trees_come_back_in_their_own_form():
    Pair = collections.namedtuple("Pair", "w b")
    parameters = {"layers": [Pair(X, 1)], "scale": (mt.tensor(2.0),), "unused": A}

    def loss(p):
        return p["scale"][0] * mt.sum(p["layers"][0].w ** 2) + p["layers"][0].b

    found = grad(loss)(parameters)
    assert list(found) == list(parameters)
    assert (type(found["layers"]), type(found["scale"])) == (list, tuple)
    check(found["layers"][0].w, 4 * X)
    check(found["layers"][0].b, 1)
    check(found["scale"][0], X @ X)
    check(found["unused"], np.zeros((2, 3)))


def test_trees_as_results_and_vectors():
    def f(p):
        return {"sum": p["a"] + p["b"], "product": p["a"] * p["b"], "constant": 7}

    point = {"a": 2.0, "b": 5.0}
    check(jacobian(f)(point)["product"]["a"], 5)
    check(jacobian(f)(point)["constant"]["a"], 0)
    check(jvp(f)(point, {"b": 10, "a": 1})["product"], 25)  # matched by key, not by order
    check(vjp(f)(point, {"constant": 9, "product": 10, "sum": 1})["b"], 21)


def test_dtypes():
    single = X.astype(np.float32)
    assert grad(rosenbrock)(single).dtype == hessian(rosenbrock)(single).dtype == np.float32
    assert jvp(mt.sin)(single, X).dtype == np.float32
    check(grad(rosenbrock)(np.array([1, 1, 1])), [0, 0, 0])


def test_derivative():
    for n, want in enumerate([np.sin(X), np.cos(X), -np.sin(X), -np.cos(X), np.sin(X)]):
        check(derivative(mt.sin, n)(X), want)
    check(derivative(lambda x: x**3, 5)([0, 1]), [0, 0])
    check(derivative(lambda x: 3.0, 2)(X), [0, 0, 0])
    check(derivative(lambda t: mt.exp(X * t), 2)(0.5), X**2 * np.exp(X / 2))
    check(derivative(lambda t: mt.tanh(t @ A[:1]) @ X[:, None])(np.zeros((4, 1))), [[4.5]] * 4)


@pytest.mark.parametrize("f", [mt.log_softmax, lambda x: x[::-1], mt.sum, layer])
def test_derivative_refuses_a_function_that_mixes_elements(f):
    with pytest.raises(ValueError, match=r"element by element.*jacobian"):
        derivative(f)(X)


# Tracking


@every_transform
def test_untracked_in_untracked_out(transform):
    result = transform(mt.exp, 1.0)
    check(result, math.e)
    assert not result.requires_grad


@every_transform
def test_a_tracked_argument_is_differentiated_through(transform):
    x = leaf(1.0)
    result = transform(mt.exp, 2 * x)
    assert x.grad is None
    check(mt.grad(result, x), 2 * math.exp(2))


@every_transform
def test_a_captured_value_is_differentiated_through_and_left_unspent(transform):
    w = leaf(3.0)
    square = w * w
    square.retain_grad()
    result = transform(lambda x: square * mt.exp(x), 0.0)
    assert w.grad is None and square.grad is None
    (result + square).backward()
    check(w.grad, 12)


@every_transform
def test_inside_no_grad(transform):
    w = leaf(3.0)
    with mt.no_grad():
        result = transform(lambda x: w * mt.exp(x), w - 3)
        assert not mt.is_recording()
    check(result, 3)
    assert not result.requires_grad


@every_transform
@pytest.mark.parametrize("f", [lambda x: 4.0, lambda x: leaf(1.0) * 2, mt.floor, lambda x: x > 0])
def test_an_unused_argument_gets_zeros_of_every_order(transform, f):
    check(transform(f, 1.5), 0)
    check(grad(lambda x: transform(f, x))(1.5), 0)
    x = leaf(1.5)
    check(mt.grad(transform(f, x), x), 0)


@every_transform
def test_nesting_keeps_variables_apart_and_leaves_nothing_tracked(transform):
    result = grad(lambda u: u * transform(lambda v: u * mt.exp(v), 0.0))(3.0)
    check(result, 6)
    assert not result.requires_grad
    check(grad(lambda u: transform(lambda v: u * mt.exp(v), u))(1.0), 2 * math.e)


def test_the_same_tensor_twice_is_two_variables():
    x = leaf(3.0)
    check([g.item() for g in grad(lambda a, b: a * b * b, (0, 1))(x, x)], [9, 18])
    check(grad(lambda a, b: a * b * b)(x, x), 9)


def test_value_is_tracked_like_the_gradient():
    assert not value_and_grad(mt.exp)(1.0)[0].requires_grad
    x = leaf(0.0)
    check(mt.grad(value_and_grad(mt.exp)(x)[0], x), 1)


@pytest.mark.parametrize(("product", "slope"), [(vjp, 12), (jvp, 12), (hvp, 12)])
def test_a_tracked_vector_is_differentiated_through(product, slope):
    v = leaf(5.0)
    check(mt.grad(product(lambda x: x**3)(2.0, v), v), slope)


def test_updating_a_tracked_argument_changes_only_the_copy():
    def f(x):
        x *= x
        return x

    x = leaf(3.0)
    check(grad(f)(x), 6)
    check(x, 3)


def test_a_numpy_rule_serves_for_first_order():
    sine = mt.op("sine", np.sin, lambda g, out, x: g.numpy() * np.cos(x.numpy()))
    for name in ("grad", "value_and_grad", "vjp", "jacobian", "derivative"):
        check(TRANSFORMS[name](sine, 1.0), math.cos(1))
    with pytest.raises(RuntimeError, match="sine"):
        hessian(sine)(1.0)


def test_a_rule_may_use_a_transform():
    sine = mt.op("sine", np.sin, lambda g, out, x: g * grad(lambda t: mt.sin(x + t))(0.0))
    for n, want in enumerate([math.cos(1), -math.sin(1), -math.cos(1)], 1):
        check(derivative(sine, n)(1.0), want)


# SciPy


@pytest.mark.parametrize("method", [None, "CG", "L-BFGS-B", "TNC", "SLSQP"])
def test_scipy_minimize(method):
    found = scipy.optimize.minimize(value_and_grad(rosenbrock), X, jac=True, method=method)
    np.testing.assert_allclose(found.x, 1, atol=0.02)
    assert type(found.x) is np.ndarray


@pytest.mark.parametrize(
    "options",
    [
        {"method": "Newton-CG", "hessp": hvp(rosenbrock)},
        {"method": "trust-ncg", "hessp": hvp(rosenbrock)},
        {"method": "trust-exact", "hess": hessian(rosenbrock)},
    ],
    ids=lambda options: options["method"],
)
def test_scipy_minimize_with_second_derivatives(options):
    found = scipy.optimize.minimize(value_and_grad(rosenbrock), X, jac=True, **options)
    np.testing.assert_allclose(found.x, 1, atol=0.02)


# Mistakes


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: grad(leaf(1.0)), TypeError, r"grad\(f\)\(x\)"),
        (lambda: vjp(layer, X), TypeError, "second call"),
        (lambda: derivative(mt.sin, 0.5), TypeError, "second call"),
        (lambda: derivative(mt.sin, -1), ValueError, "how often"),
        (lambda: derivative(mt.add, 1, (0, 1)), TypeError, "nest it"),
        (lambda: grad(layer)(X), ValueError, r"shape \(2,\).*jacobian"),
        (lambda: hessian(layer)(X), ValueError, "hessian needs .* one number"),
        (lambda: grad(lambda x: (x, x))(1.0), ValueError, "returned a tuple"),
        (lambda: grad(lambda x: None)(1.0), TypeError, "`return` missing"),
        (lambda: grad(mt.sin)("1"), TypeError, "differentiated by str"),
        (lambda: grad(mt.sin, 1)(1.0), TypeError, "position 1.* got 1"),
        (lambda: grad(lambda x: x)(x=1.0), TypeError, "without a keyword"),
        (lambda: grad(mt.add, (0, -2))(1.0, 2.0), ValueError, "twice"),
        (lambda: vjp(layer)(X), TypeError, r"vjp\(f\)\(x, v\)"),
        (lambda: vjp(layer)(X, X), ValueError, r"result: \(2,\), not \(3,\)"),
        (lambda: jvp(layer)(X, 1.0), ValueError, r"argument: \(3,\), not \(\)"),
        (lambda: jvp(lambda p: p["a"])({"a": 1.0}, {"b": 1.0}), ValueError, "'a'.*not.*'b'"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


# Mixing


def one_pair(x):
    y = x.copy()
    y[3] = x[3] + 1e-3 * x[3 + 11 * 16]
    return y


@pytest.mark.parametrize(
    ("f", "n", "x"),
    [
        *[(lambda x: mt.softmax(x, 0), 1, np.ones((2, width))) for width in (1, 11, 16, 22)],
        (lambda x: x * x.sum(), 2, np.zeros(3)),
        (lambda x: x**2 * x.sum(), 3, np.zeros(3)),
        (lambda x: x[::-1] ** 2, 2, np.zeros(2)),
        (lambda x: (x - x.mean()) ** 2, 2, np.ones(4)),
        (lambda x: (x**2).sum(), 2, np.zeros(3)),
        (lambda x: (x[0] - x[1]) ** 2, 2, np.zeros(2)),
        (lambda x: 1e-12 * x * x.sum(), 1, np.ones(3)),
        (lambda x: 1e-200 * x.cumsum(), 1, np.ones(3)),
        (lambda x: x + 1e-9 * x.sum(), 1, np.ones(3)),
        (lambda x: x - x.mean(), 1, np.ones(5000, np.float32)),
        (mt.softmax, 1, X.astype(np.float16)),
        (one_pair, 1, np.ones(1000)),
        (lambda x: mt.exp(x) + x[0], 1, np.array([0.0, 1, 30])),
        (lambda x: mt.exp(x) + x[0], 1, np.array([0, 1, 12], np.float32)),
        (lambda x: mt.exp(x) - x.mean(), 1, np.linspace(0, 40, 50)),
        (lambda x: 1 / x + x[-1] ** 2, 2, np.linspace(1e-6, 1, 50)),
    ],
)
def test_derivative_refuses_mixing_of_any_period_order_and_scale(f, n, x):
    with pytest.raises(ValueError, match="element by element"):
        derivative(f, n)(x)


def clipping(limit):
    return mt.op("clip_gradient", lambda x: x, lambda g, out, x: g.clip(-limit, limit))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: mt.sin(x) ** 2 + mt.cos(x) ** 2,
        lambda x: mt.exp(-20 * x * x),
        lambda x: mt.exp(x) - mt.exp(x),
        lambda x: mt.sqrt(abs(x)),
        lambda x: x / x,
        lambda x: mt.tanh(9 * x),
        lambda x: mt.gelu(x[::-1])[::-1],
        lambda x: mt.softmax(mt.stack([x, -x]), 0)[0],
        lambda x: clipping(1)(x) ** 3,
    ],
)
def test_derivative_accepts_elementwise_functions(f, n, dtype):
    points = np.linspace(-6, 6, 25).astype(dtype)
    with np.errstate(all="ignore"):
        together = derivative(f, n)(points).numpy()
        alone = [derivative(f, n)(point).item() for point in points[:, None]]
    rounding = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(together, alone, rounding, rounding)


def test_derivative_accepts_mixing_that_cancels():
    points = np.linspace(-3, 3, 500)
    check(derivative(lambda x: mt.exp(x - x.max()) * mt.exp(x.max()), 2)(points), np.exp(points))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_derivative_accepts_mixing_that_cancels_where_the_slope_is_tiny(dtype):
    def softplus(x):
        shift = x.min()
        return mt.log(mt.exp(-shift) + mt.exp(x - shift)) + shift

    points = np.linspace(-30, 5, 40)
    slopes = derivative(softplus)(points.astype(dtype)).numpy()
    np.testing.assert_allclose(slopes, 1 / (1 + np.exp(-points)), atol=100 * np.finfo(dtype).eps)


# Updating the argument


@every_transform
@pytest.mark.parametrize("make", [float, np.array, mt.tensor, leaf, lambda v: leaf(v) * 1])
def test_a_function_may_update_its_argument(transform, make):
    def f(x):
        x += 1
        x[...] = mt.exp(x)
        return x

    given = make(1.0)
    check(transform(f, given), math.exp(2))
    check(given, 1)


def test_a_function_may_update_the_items_of_a_tree():
    def f(p):
        p["v"][0] *= p["s"]
        p["s"] -= 1
        return p["v"].sum() * p["s"]

    point = {"v": np.array([2.0, 5.0]), "s": 3.0}
    found = grad(f)(point)
    check(found["v"], [6, 2])
    check(found["s"], 15)
    assert point["v"].tolist() == [2, 5] and point["s"] == 3


def test_a_function_may_run_backward_passes_of_its_own():
    def f(x):
        for _ in range(2):
            (x * x).backward()
        return x * x.grad

    check(grad(f)(3.0), 12)


# Values that leave for NumPy


def height(angle, matrix=np.array):
    c, s = np.cos(angle), np.sin(angle)
    return (matrix([[c, -s], [s, c]]) @ np.array([2.0, 0.0]))[1]


def painted(x, zeros=np.zeros):
    canvas = zeros(3)
    canvas[1:] = x * np.array([1.0, 2.0])
    return (canvas**2).sum()


quietly = pytest.mark.filterwarnings("ignore:.*takes the numbers out")


@every_transform
@pytest.mark.parametrize(
    ("f", "line"),
    [
        (height, 2),
        (painted, 2),
        (lambda x: math.exp(x), 0),
        (lambda x: leaf(2.0) * mt.tensor(x), 0),
    ],
)
def test_a_result_that_came_only_through_numpy_is_refused(transform, f, line):
    with pytest.raises(RuntimeError, match=r"mt\.stack.*mt\.zeros") as caught:
        transform(f, 0.5)
    assert f.__code__.co_firstlineno + line in [entry.lineno + 1 for entry in caught.traceback]


def test_the_remedies_work():
    check(grad(height)(0.5, mt.stack), 2 * math.cos(0.5))
    check(hessian(height)(0.5, mt.stack), -2 * math.sin(0.5))
    check(grad(painted)(0.5, mt.zeros), 5)


@quietly
@every_transform
def test_leaving_on_purpose_is_allowed(transform):
    w = leaf(2.0)
    for f in (lambda x: x.item(), lambda x: x.numpy(), lambda x: x.detach(), lambda x: float(w)):
        check(transform(f, 1.0), 0)
    seen = []
    check(transform(lambda x: seen.append(x.item()) or mt.exp(x), 0.0), 1)
    check(grad(lambda u: transform(lambda x: seen.append(x.item()) or 3 * x, u))(1.0), 0)


def test_an_escape_counts_for_the_transform_whose_argument_left():
    with pytest.raises(RuntimeError, match=r"jacobian could be wrong"):
        jacobian(lambda u: grad(lambda v: v * float(u))(1.0))(2.0)


# Forward mode


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: g.clip(-1, 1),
        lambda g, out, x: mt.relu(g),
        lambda g, out, x: mt.sign(g),
        lambda g, out, x: g / mt.linalg.norm(g),
        lambda g, out, x: g + 1,
        lambda g, out, x: mt.ones_like(x),
    ],
)
def test_forward_mode_refuses_a_rule_that_is_not_linear(rule):
    bend = mt.op("bend", lambda x: x, rule)
    with pytest.raises(RuntimeError, match=r"bend .* not linear in g"):
        jvp(lambda x: 5 * bend(x - x.mean()))(X, A[0])
    with pytest.raises(RuntimeError, match=r"bend .* not linear in g"):
        derivative(lambda t: 5 * bend(t * X))(1.0)


def test_forward_mode_takes_linear_rules_and_clipping_that_does_not_act():
    cube = mt.op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    check(jvp(lambda x: cube(cube(x)))(X, A[0]), 9 * X**8 * A[0])
    check(jvp(jvp(cube))(2.0, 1.0, 1.0), 12)
    check(jvp(lambda x: 5 * clipping(100)(x * x))(2.0, 1.0), 20)
    w = leaf(3.0)
    check(jvp(lambda x: 5 * x * clipping(1)(w))(2.0, 1.0), 15)


@pytest.mark.parametrize("change", [lambda g: np.nan_to_num(g.numpy()), lambda g: g.clip(-1, 1)])
def test_forward_mode_calls_no_hooks(change):
    calls = []

    def f(x):
        h = x * x
        h.register_hook(lambda g: calls.append(g) or change(g))
        return 5 * h

    check(jvp(f)(2.0, 1.0), 20)
    check(derivative(lambda t: f(t) * X, 2)(2.0), 10 * X)
    assert not calls


def test_a_transform_may_capture_the_result_of_a_spent_graph():
    w = leaf(3.0)
    square = w * w
    square.backward()
    slope = grad(lambda x: square * x)(1.0)
    check(slope, 9)
    assert slope.requires_grad


def test_a_transform_at_every_step_of_a_long_tracked_loop():
    start = x = leaf(1.0)
    for _ in range(2500):
        x = x - 0.001 * grad(lambda v: v * v)(x)
    check(mt.grad(x, start), 0.998**2500)
