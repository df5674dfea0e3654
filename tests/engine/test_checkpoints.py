"""A checkpointed program gives the plain program's results, or a clear error, in less memory."""

import gc
import random
import tracemalloc
import weakref
from collections import defaultdict, namedtuple

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from tests.helpers import check, leaf

N = 80  # more elements than a graph always keeps
X, W = np.linspace(-1, 1, N), np.cos(np.arange(N))
Pair = namedtuple("Pair", "first second")
NOISE = np.random.default_rng(0)


def plainly(f, *args, **options):
    return f(*args, **options)


def captured(call, x, w):
    return call(lambda x: mt.tanh(w * mt.sin(w * x)), x)


def no_tracked_argument(call, x, w):
    return call(lambda data: mt.tanh(w * data) * x, X)


def nested_results(call, x, w):
    def f(pair, scale):
        h = mt.sin(pair.first * pair.second["w"]) * scale
        return {"h": h, "more": [mt.exp(h), pair.first, h.argmax(), "text"], "unused": h * h}

    found = call(f, Pair(x, {"w": w}), scale=2.0)
    return found["h"] * found["more"][0] + found["more"][1]


def nested_calls(call, x, w):
    def halves(h, depth):
        if depth == 0:
            return mt.sin(h * w)
        scale = mt.cos(h)
        h = call(halves, call(halves, h, depth - 1), depth - 1)
        return call(lambda h: mt.tanh(h * scale), h)

    return call(halves, x, 2)


def random_draws(call, x, w):
    own, dropout = np.random.default_rng(1), nn.Dropout(0.3)

    def f(h):
        h = dropout(mt.sin(h * w)) * mt.randn(N) + mt.rand(N, seed=own) * w
        return mt.sin(h * NOISE.normal(size=N) * np.random.rand(N) * random.random())  # noqa: NPY002

    y = call(f, call(f, x))
    return y * mt.randn(N) * own.random()


def reseeding(call, x, w):
    def f(h):
        h = h * mt.randn(N)
        mt.manual_seed(5)
        return mt.sin(h * w * mt.randn(N))

    return call(f, x) * mt.randn(N)


def in_place(call, x, w):
    total, state = 0 * x, [x * w]

    def f(h, state):
        nonlocal total
        h *= w
        h[:3] = 2.0
        total += mt.sin(h * total + state[0])
        state[0] = mt.cos(h)
        return mt.sin(h)

    h = x.copy()
    return call(f, h, state) + call(f, h, state) + h * total * state[0]


def hooked(call, x, w):
    def f(h):
        w.register_hook(lambda g: 3 * g)
        h = mt.sin(h * w)
        h.register_hook(lambda g: 2 * g)
        return mt.exp(mt.sin(h))

    return call(f, x)


def gradient_inside(call, x, w):
    def f(x):
        u = call(lambda x: mt.sin(w * x) ** 2, x)
        return mt.grad(u.sum(), x, create_graph=True) * mt.functional.grad(mt.sin)(1.0)

    return call(f, x)


def cuts_and_views(call, x, w):
    def f(h):
        h = mt.exp(h * w)
        with mt.no_grad():
            size = h.max() * h
        return mt.where(h > 1, h.detach() * h, h / size)[::-1] * h[:2].sum()

    return call(f, x)


def own_op(call, x, w):
    cube = mt.op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * x)
    return call(lambda h: mt.sin(cube(h * w)), x)


def single_numbers(call, x, w):
    return call(lambda a: mt.sin(a * w[3]) * a, x[5]) * x


PROGRAMS = [
    *(captured, no_tracked_argument, nested_results, nested_calls, random_draws, reseeding),
    *(in_place, hooked, gradient_inside, cuts_and_views, own_op, single_numbers),
]


def start(program, call):
    mt.manual_seed(0)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    NOISE.bit_generator.state = np.random.default_rng(0).bit_generator.state
    x, w = leaf(X), leaf(W)
    return mt.sin(program(call, x, w)).sum(), x, w


def next_draws():
    return [mt.rand().item(), random.random(), np.random.rand(), NOISE.random()]  # noqa: NPY002


def by_backward(loss, x, w):
    with mt.no_grad():  # gradients belong to the weights of the forward pass
        w -= 1
    loss.backward(retain_graph=True)
    loss.backward()
    return [x.grad, w.grad, w]


def by_stream(loss, x, w):
    found = mt.gradients(loss)
    return [found[x], found[w]]


def to_third_order(loss, x, w):
    found = []
    for keeps in (True, True, False):
        found += mt.grad(loss, [x, w], create_graph=keeps)
        loss = (mt.sin(found[-1]) + found[-2] * W).sum()
    return found


@pytest.mark.parametrize("differentiate", [by_backward, by_stream, to_third_order])
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_gradients_and_the_next_random_numbers_are_the_plain_programs(program, differentiate):
    got, want = (
        [*differentiate(*start(program, call)), next_draws()] for call in (mt.checkpoint, plainly)
    )
    for ours, plain in zip(got, want, strict=True):
        check(ours, plain.numpy() if isinstance(plain, mt.Tensor) else plain)


@pytest.mark.parametrize("program", PROGRAMS)
def test_forward_mode_goes_through_a_checkpoint(program):
    def slopes(call):
        start(captured, plainly)  # for its seeds

        def f(x, w):
            return mt.sin(program(call, x, w)).sum()

        x, w, gradient = leaf(X), leaf(W), mt.functional.grad(f)
        slope = mt.functional.jvp(f)(x, w, W)
        curvature = mt.functional.jvp(gradient)(x, w, W)
        return slope, curvature, *mt.grad(slope + curvature.sum(), [x, w])

    for ours, plain in zip(slopes(mt.checkpoint), slopes(plainly), strict=True):
        check(ours, plain.numpy())


def test_f_runs_again_once_in_each_pass_and_never_without_one():
    calls, x = [], leaf(X)

    def f(h):
        calls.append(mt.is_recording())
        h = mt.sin(h)
        return mt.exp(h), mt.cos(h)

    a, b = mt.checkpoint(f, x)
    with mt.no_grad():
        mt.checkpoint(f, x)
    assert calls == [True, False]
    (a + b).sum().backward(retain_graph=True)
    assert calls == [True, False, True]
    a.sum().backward()
    assert len(calls) == 4
    with pytest.raises(RuntimeError, match="second backward pass"):
        b.sum().backward()


def test_odd_arguments_and_a_switch_of_shortcuts_before_the_pass():
    x, ring = leaf(X), []
    ring.append(ring)
    y = mt.checkpoint(lambda d, _: mt.softmax(d["x"] + d["new"]), defaultdict(float, x=x), ring)
    mt.use_shortcuts(False)
    try:
        got = mt.grad(y @ W, x)
    finally:
        mt.use_shortcuts(True)
    p = np.exp(X) / np.exp(X).sum()
    check(got, p * (W - p @ W))


def test_values_inside_can_be_retained_and_differentiated_by():
    inside, x = [], leaf(X)

    def f(x):
        inside.append(mt.sin(x))
        inside[-1].retain_grad()
        return mt.exp(2 * inside[-1])

    y = mt.checkpoint(f, x).sum()
    check(mt.grad(y, inside[0], retain_graph=True), 2 * np.exp(2 * np.sin(X)))
    y.backward()
    check(inside[0].grad, 2 * np.exp(2 * np.sin(X)))


class Counting(nn.Module):
    """It reads its own state, which it changes in each of the ways that users do."""

    def __init__(self):
        self.calls, self.array, self.mean, self.last = 0, np.ones(N), mt.zeros(N), mt.ones(N)

    def forward(self, x):
        y = mt.sin(x * (self.calls + self.last) - self.mean)
        self.calls += 1
        self.array *= 2
        self.last = y.detach()
        self.mean.data = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        return mt.exp(y)


def test_effects_on_modules_happen_once():
    def train(call):
        mt.manual_seed(0)
        counting, norm = Counting(), nn.BatchNorm1d(N)
        model = nn.Sequential(nn.Linear(N, N), norm, counting)
        optimizer = mt.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            call(model, call(model, mt.randn(4, N))).sum().backward()
            optimizer.step()
        return [counting.calls, counting.array, counting.mean.numpy(), *model.state_dict().values()]

    for ours, plain in zip(train(mt.checkpoint), train(plainly), strict=True):
        check(ours, plain)


def rebinds_a_weight(x):
    w = leaf(W)
    y = mt.checkpoint(lambda x: mt.sin(w * x), x)
    w = w - 1
    return y


def captures_a_loop_variable(x):
    for scale in (2.0, 3.0):
        x = mt.checkpoint(lambda x: mt.sin(scale * x), x)  # noqa: B023
    return x


def changes_an_array(x):
    array = W.copy()
    y = mt.checkpoint(lambda x: mt.sin(array * x), x)
    array[::2] *= -1
    return y


def switches_to_eval(x):
    dropout = nn.Dropout(0.5)
    y = mt.checkpoint(lambda x: mt.sin(dropout(x)), x)
    dropout.eval()
    return y


def takes_another_branch(x):
    functions = [mt.sin, mt.cos]
    return mt.checkpoint(lambda x: functions.pop()(x), x[0])


def draws_from_a_new_generator(x):
    return mt.checkpoint(lambda x: mt.sin(x * np.random.default_rng().random(N)), x)


@pytest.mark.parametrize(
    "program",
    [
        *(rebinds_a_weight, captures_a_loop_variable, changes_an_array, switches_to_eval),
        *(takes_another_branch, draws_from_a_new_generator),
    ],
)
def test_a_function_that_does_something_else_the_second_time_is_an_error(program):
    x = leaf(X)
    loss = program(x).sum()
    with pytest.raises(RuntimeError, match="must do the same both times"):
        loss.backward()
    assert x.grad is None


def test_mistakes_and_failures_leave_the_engine_usable():
    x, failures = leaf(X), [None, ZeroDivisionError, None]

    def flaky(x):
        y = mt.exp(mt.sin(x))
        if error := failures.pop():
            raise error
        return y

    with pytest.raises(TypeError, match=r"not mt.checkpoint\(f\(x\)\)"):
        mt.checkpoint(mt.sin(x))
    with pytest.raises(RuntimeError, match=r"would fill \.grad twice"):
        mt.checkpoint(lambda x: x.sum().backward(), x)
    y = mt.checkpoint(flaky, x).sum()
    with pytest.raises(ZeroDivisionError, match="ran flaky again"):
        mt.grad(y, x, retain_graph=True)
    check(mt.grad(y, x), np.exp(np.sin(X)) * np.cos(X))


def peak_of(run):
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_eight_segments_of_eight_layers_need_under_a_third_of_the_memory():
    width = 32
    blocks = [
        nn.Sequential(*(m for _ in range(8) for m in (nn.Linear(width, width), nn.Tanh())))
        for _ in range(8)
    ]
    data = mt.randn(256, width)

    def step(call):
        h = data
        for block in blocks:
            h = call(block, h)
        h.sum().backward()

    step(mt.checkpoint)  # so that both find their `.grad` there already
    assert peak_of(lambda: step(mt.checkpoint)) < peak_of(lambda: step(plainly)) / 3


@pytest.mark.parametrize("retain_graph", [False, True])
def test_chains_side_by_side_are_not_all_recomputed_at_once(retain_graph):
    x = leaf(np.ones(4000))

    def f(a, b):
        for _ in range(16):
            a, b = mt.sin(a * np.ones(4000)), mt.sin(mt.sin(b))
        return a, b

    def step(call):
        a = b = x
        for _ in range(8):
            a, b = call(f, a, b)
        mt.grad((a + b).sum(), x, retain_graph=retain_graph)

    assert peak_of(lambda: step(mt.checkpoint)) < peak_of(lambda: step(plainly)) / 3


def test_a_graph_lets_go_of_the_function_when_dropped_or_long_spent():
    def graph():
        def f(x):
            return mt.checkpoint(mt.exp, mt.sin(x))

        return mt.checkpoint(f, leaf(X)).sum(), weakref.ref(f)

    gc.disable()
    try:
        assert graph()[1]() is None
        loss, function = graph()
        loss.backward()
        for _ in range(8):
            (2 * leaf(1.0)).backward()
        assert function() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("depth", [2, 300])
def test_a_module_counts_one_call_however_many_layers_there_are(depth):
    class Counting(mt.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return mt.sin(x)

    layers = [Counting() for _ in range(depth)]
    mt.checkpoint(mt.nn.Sequential(*layers), leaf([1.0, 2.0])).sum().backward()
    assert {layer.calls for layer in layers} == {1}
