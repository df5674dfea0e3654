"""Tangents that travel with the values: nesting, memory, and what the function may do."""

import itertools
import math
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microtape as mt
from microtape.functional import derivative, grad, jacobian, jvp
from tests.helpers import check, leaf

X = np.array([0.5, -1.0, 2.0])
LONG = 150  # ops


def forward(f):
    return lambda x: jvp(f)(x, 1.0)


def by_columns(f):
    return jacobian(f, mode="forward")


def by_backward_pass(f):
    def slope(x):
        x = x * 1 if getattr(x, "requires_grad", False) else leaf(x)
        return mt.grad(f(x), x, create_graph=True)

    return slope


MODES = [forward, by_columns, grad, by_backward_pass]


def stalled(x, steps=LONG):
    for _ in range(steps):
        x = x * 1.0
    return x


# Nesting


@pytest.mark.parametrize("steps", [0, LONG])
def test_modes_nest_in_any_order(steps):
    def f(x):  # e^(2x), through an elementwise op, a linear one and a transposed one
        return mt.stack([mt.exp(stalled(x, steps))] * 2).prod()

    for modes in itertools.product(MODES, repeat=3):
        derived = f
        for mode in modes:
            derived = mode(derived)
        check(derived(0.25), 8 * math.exp(0.5))


@pytest.mark.parametrize("steps", [0, LONG])
@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, repeat=2)))
def test_perturbations_are_not_confused(outer, inner, steps):
    check(outer(lambda x: x * inner(lambda y: stalled(x + y, steps))(1.0))(1.0), 1)
    check(outer(lambda x: x * inner(lambda y: stalled(x * y, steps))(2.0))(3.0), 6)
    check(outer(lambda x: inner(lambda y: stalled(x * y, steps) * y)(x))(3.0), 12)
    check(outer(lambda x: inner(lambda y: stalled(y**x, steps))(2.0))(3.0), 4 + 12 * math.log(2))


@mt.no_grad
def test_transforms_nest_under_no_grad():
    for first, second, third in itertools.product([forward, by_columns, grad], repeat=3):
        check(first(second(third(lambda x: mt.stack([mt.exp(x)] * 2).prod())))(0.0), 8)
        check(first(lambda a, d=second: d(lambda x: stalled(a * x))(1.0))(2.0), 1)
    check(jvp(derivative(lambda x: mt.exp(1j * x), 2))(0.0, 1.0), -1j)
    check(jvp(lambda x: grad(lambda a, b: a * b**2, (0, 1))(x, x)[1])(3.0, 1.0), 12)


def test_a_checkpoint_in_a_jacobian_in_a_jvp():
    def f(s):
        return jacobian(lambda t: mt.checkpoint(lambda h: mt.sin(stalled(h)), s * t) * X)(0.5)

    for mode in (forward, lambda f: mt.no_grad(forward(f))):
        check(mode(f)(1.0), (math.cos(0.5) - 0.5 * math.sin(0.5)) * X)


def test_a_tangent_may_itself_move():
    check(jvp(lambda v: jvp(mt.sin)(0.5, v * v))(3.0, 1.0), 6 * math.cos(0.5))


def test_a_value_that_outlives_its_pass_has_no_tangent_in_the_next():
    kept = []

    def f(x):
        kept.append(x * x)
        return kept[0] * x

    check(jvp(f)(3.0, 1.0), 27)
    check(jvp(f)(3.0, 1.0), 9)


def test_tangents_follow_values_into_other_threads_and_passes_stay_apart():
    with ThreadPoolExecutor(2) as pool:
        check(jvp(lambda x: sum(pool.map(lambda n: x**n, [2, 3])))(2.0, 1.0), 16)
        inside = forward(lambda x: pool.submit(forward(lambda y: y**3), x).result())
        check(inside(2.0), 12)
        slopes = pool.map(forward(lambda x: stalled(x) ** 2), [1.0, 2.0, 3.0, 4.0])
        check([slope.item() for slope in slopes], [2, 4, 6, 8])


def test_a_rule_may_use_forward_mode():
    sine = mt.op("sine", np.sin, lambda g, out, x: g * forward(mt.sin)(x))
    check(forward(forward(forward(sine)))(1.0), -math.cos(1))


def test_a_rule_may_capture_a_tracked_value():
    w = leaf(3.0)
    scale = mt.op("scale", lambda x: 3 * x, lambda g, out, x: g * w)
    check(mt.grad(jvp(lambda x: scale(x * x) + 0 * w)(2.0, 1.0), w), 4)


# Memory


def peak_of(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


WEIGHT = leaf(0.99)
LOOPS = {
    "plain": (forward, lambda x: mt.sin(x) * 0.9 + x.mean()),
    "in place": (forward, lambda x: x.__imul__(0.99)),
    "transposed": (forward, lambda x: mt.softmax(x)),
    "twice": (lambda f: forward(forward(f)), lambda x: mt.tanh(x)),
    "a gradient at each step": (forward, lambda x: x - 0.1 * grad(lambda v: (v * v).sum())(x)),
    "checkpoints": (forward, lambda x: mt.checkpoint(lambda h: mt.sin(mt.tanh(h)), x)),
    "weights": (forward, lambda x: mt.tanh(WEIGHT * x)),
    "three times": (lambda f: forward(forward(forward(f))), lambda x: mt.sin(x)),
}


@pytest.mark.parametrize(("mode", "step"), LOOPS.values(), ids=LOOPS)
def test_under_no_grad_memory_is_flat_in_the_length_of_the_program(mode, step):
    def simulate(steps):
        def f(t):
            x = t * np.linspace(0, 1, 4000)
            for _ in range(steps):
                x = step(x)
            return x.sum()

        return peak_of(lambda: mt.no_grad(mode(f))(1.0))

    assert simulate(200) < 1.2 * simulate(5)


def test_tracked_tangents_of_many_tensors_take_linear_memory():
    def peak(n):
        xs = [leaf(1.0) for _ in range(n)]
        return peak_of(lambda: jvp(lambda xs: [2 * x for x in xs])(xs, [1.0] * n))

    assert peak(2000) < 25 * peak(200)
    xs = [leaf(2.0), leaf(3.0)]
    tangent, _ = jvp(lambda xs: [x * x for x in xs])(xs, [1.0, 1.0])
    check([g.item() for g in mt.grad(tangent, xs)], [2, 0])


def test_a_long_program_is_called_once_and_stays_differentiable_by_what_it_captures():
    w, calls = leaf(3.0), []

    def f(x):
        calls.append(x)
        return stalled(stalled(x * x) * w) * w

    slope = jvp(f)(2.0, 1.0)
    check(slope, 36)
    check(mt.grad(slope, w, retain_graph=True), 24)
    slope.backward()
    check(w.grad, 24)
    assert len(calls) == 1


@pytest.mark.parametrize("steps", [0, LONG])
def test_a_function_may_run_backward_passes_of_its_own(steps):
    calls = []

    def by_grad(x):
        calls.append(x)
        h = stalled(x, steps)
        try:
            return mt.grad(stalled(h, steps) ** 3, h, create_graph=True)
        except Exception:
            return x

    def by_backward(x):
        (stalled(x, steps) ** 2).backward()
        return x * x.grad

    check(jvp(by_grad)(2.0, 1.0), 12)
    assert len(calls) == 1
    check(jvp(by_backward)(3.0, 1.0), 6)


def late_slope(x):
    """2x, by a backward pass through many ops."""
    return mt.grad(stalled(x) ** 2, x, create_graph=True)


def by_late_pass(x, y):
    return mt.grad(x * y, x, create_graph=True) / 2


def past_tied_eigenvalues(x, y):
    return y * abs(mt.linalg.eigh(y * np.diag([0, 0, 1])).eigenvectors[2, 2])


@pytest.mark.parametrize("ending", [by_late_pass, past_tied_eigenvalues])
def test_a_function_makes_its_changes_once(ending):
    norm, runs = mt.nn.BatchNorm1d(1, affine=False), []
    norm.calls, scale, factor, w = 0, mt.tensor(1.0), np.ones(()), leaf(1.0)

    def f(x):
        runs.append(x)
        y = stalled(x)
        norm(X[:, None])
        norm.calls += 1
        scale[...] *= 3
        factor[...] *= 5
        w.register_hook(lambda g: 2 * g)
        (7 * w).backward()
        with mt.no_grad():
            w[...] += 1
        return ending(x, y * scale * factor * w.item())

    check(jvp(f)(1.0, 1.0), 3 * 5 * 2)
    assert (len(runs), norm.calls, norm.num_batches_tracked.item()) == (1, 1, 1)
    check(norm.running_mean, [0.1 * X.mean()])
    check(w.grad, 14)


def test_a_function_that_takes_a_batch_from_a_list_takes_one():
    batches = [5.0, 3.0]
    check(jvp(lambda x: late_slope(x * batches.pop()))(1.0, 1.0), 6)
    assert batches == [5.0]


@pytest.mark.parametrize("steps", [1, LONG])
def test_under_no_grad_a_pass_that_needs_the_graph_is_refused(steps):
    w, kept = leaf(3.0), []
    with mt.no_grad():
        jvp(lambda x: kept.append(stalled(w * x, steps)) or x)(1.0, 1.0)
        for f in (lambda x: mt.grad(stalled(x, steps) + x, x), lambda x: (w * x).backward()):
            with pytest.raises(RuntimeError, match="forward mode keeps no graph"):
                jvp(f)(1.0, 1.0)
        with pytest.raises(np.linalg.LinAlgError, match="Outside no_grad"):
            jvp(lambda x: past_tied_eigenvalues(x, x))(1.0, 1.0)
    with pytest.raises(RuntimeError, match="forward mode keeps no graph"):
        (kept[0] + w).backward()
    check(mt.grad(2 * w, w), 2)


# What the function may do


def test_a_tangent_stops_wherever_a_gradient_does():
    def updated(x):
        y = x * x
        with mt.no_grad():
            x += 1
            y *= 10
        return x * y

    cuts = [mt.Tensor.detach, lambda x: x.data, mt.no_grad(mt.positive), mt.Tensor.item, mt.floor]
    for cut in cuts:
        check(jvp(lambda x, cut=cut: x * cut(x))(3.0, 1.0), 3)
    check(jvp(updated)(3.0, 1.0), 90 + 4 * 6)


def test_an_op_without_a_tangent_matters_only_if_it_is_used():
    by_numpy = mt.op("by_numpy", np.sin, lambda g, out, x: g.numpy() * np.cos(x.numpy()))
    check(jvp(lambda x: (by_numpy(x), x * x)[1])(3.0, 1.0), 6)
    with pytest.raises(RuntimeError, match=r"by_numpy .* no tangent in forward mode"):
        jvp(lambda x: stalled(by_numpy(x)))(3.0, 1.0)
    tied, tilt = np.diag([1.0, 1.0, 3.0]), np.ones((3, 3))
    check(jvp(lambda a: mt.linalg.eigh(a).eigenvalues.sum())(tied, tilt), 3)
    last = jvp(lambda a: mt.linalg.eigh(stalled(a)).eigenvectors[:, 2])(tied, tilt)
    check(abs(last), [0.5, 0.5, 0])
    with pytest.raises(np.linalg.LinAlgError, match="repeated"):
        jvp(lambda a: mt.linalg.eigh(a).eigenvectors)(tied, tilt)


# Jacobians


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_a_jacobian_is_the_same_in_each_mode(mode):
    def f(p, scale):
        return {"wide": mt.outer(X, p["v"]) * p["s"] * scale, "none": X[:0], "flag": p["s"] > 0}

    point = {"v": np.array([1.0, 2.0], np.float32), "s": 3.0, "empty": np.zeros(0)}
    found = jacobian(f, mode=mode)(point, 2)
    check(found["wide"]["v"], 6 * np.einsum("i,jk->ijk", X, np.eye(2)))
    check(found["wide"]["s"], 2 * np.outer(X, [1, 2]))
    check(found["flag"]["v"], [0, 0])
    assert found["wide"]["v"].dtype == np.float32
    assert (found["wide"]["empty"].shape, found["none"]["v"].shape) == ((3, 2, 0), (0, 2))
    w = leaf(2.0)
    check(mt.grad(jacobian(lambda t: (w * t * X) ** 2, mode=mode)(1.0).sum(), w), 8 * X @ X)
    check(jacobian(lambda t: mt.exp(1j * t * X).conj(), mode=mode)(0.0), -1j * X)
    check(jacobian(mt.abs, mode=mode)(np.array([3 + 4j])), [[0.6 + 0.8j]])
    check(jacobian(lambda x: X, mode=mode)(np.zeros(0)), np.zeros((3, 0)))


@pytest.mark.parametrize(("mode", "most"), [("auto", 4), ("forward", 2)])
def test_a_tall_jacobian_takes_a_pass_for_each_column_and_one_call(mode, most):
    times, calls, rules = np.linspace(0, 1, 2000), [], []
    decay = mt.op("decay", lambda x: np.exp(-x), lambda g, out, x: rules.append(1) or -g * out)

    def model(p):
        calls.append(p)
        return p[0] * decay(p[1] * times)

    found = jacobian(model, mode=mode)(np.array([2.0, 3.0]))
    check(found, np.stack([np.exp(-3 * times), -2 * times * np.exp(-3 * times)], 1))
    assert len(calls) == 1 and len(rules) <= most


@pytest.mark.parametrize("transform", [jacobian, derivative])
def test_a_tall_jacobian_runs_a_checkpoint_again_for_each_column_and_its_caller_once(transform):
    times, calls, noise = np.linspace(0, 1, 200), [], []

    def segment(x):
        calls.append(x)
        return mt.exp(mt.sin(x)) * 2

    def f(t):
        noise.append(random.random())
        y = mt.checkpoint(lambda x: mt.checkpoint(mt.negative, segment(x)), t * times)
        return y * noise[-1]

    found = transform(f)(1.0)
    check(found, -2 * np.exp(np.sin(times)) * np.cos(times) * times * noise[0])
    assert (len(calls), len(noise)) == (2, 1)


def test_a_tall_jacobian_keeps_what_checkpoints_save():
    def layers(h):
        return stalled(h, 8)

    def simulate(call):
        def f(t):
            h = t * np.ones(20_000)
            for _ in range(8):
                h = call(layers, h)
            return h

        return peak_of(lambda: jacobian(f)(1.0))

    assert simulate(mt.checkpoint) < 0.4 * simulate(lambda f, h: f(h))


def test_auto_keeps_to_reverse_mode_where_the_two_would_differ():
    def hooked(t):
        h = t * X
        h.register_hook(lambda g: 2 * g)
        return h

    clipped = mt.op("clipped", lambda x: x, lambda g, out, x: g.clip(-2, 2))
    check(jacobian(hooked)(1.0), 2 * X)
    check(jacobian(lambda t: 5 * clipped(t * X))(1.0), 2 * X)
    check(jacobian(lambda t: mt.sqrt(mt.relu(t)) * X)(-1.0), [0, 0, 0])
    check(jacobian(lambda t: mt.checkpoint(mt.sqrt, mt.relu(t)) * X)(-1.0), [0, 0, 0])
    check(jacobian(lambda t: 5 * mt.checkpoint(clipped, t * X))(1.0), 2 * X)
    check(derivative(lambda t: mt.exp(t * X), 3)(0.0), X**3)


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match='"auto", "forward" or "reverse"'):
        jacobian(mt.sin, mode="backward")
