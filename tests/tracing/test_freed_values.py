"""A picture of a spent graph works its freed values out again, or else leaves them unknown."""

import gc
import tracemalloc

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from microtape.analysis.derivatives import differentiated
from microtape.tracing.capture import trace_of
from tests.helpers import check, leaf

LARGE = 130_000  # float64 numbers, which is just over the 1 MB that a pass frees at once


def large():
    return leaf(np.linspace(0.5, 1.5, LARGE))


def shown_gradients(y, tensors):
    trace = differentiated(trace_of(y))
    return [trace.value(trace.first_pass.gradients[trace.find(tensor)]) for tensor in tensors]


def test_gradients_of_a_large_step_after_its_pass():
    model = nn.Sequential(*[m for _ in range(3) for m in (nn.Linear(64, 64), nn.GELU())])
    x, optimizer = mt.randn(4096, 64), mt.optim.SGD(model.parameters(), lr=0.1)
    loss = (model(x) ** 2).mean()
    loss.backward()
    optimizer.step()
    assert "unknown" not in mt.draw(loss, order=1, view="overview").svg


MODELS = {
    "dense": (
        (32,),
        lambda: [nn.Linear(32, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.3)],
        128,
    ),
    "normalised": ((32,), lambda: [nn.Linear(32, 128), nn.LayerNorm(128), nn.Tanh()], 128),
    "convolution": (
        (1, 8, 8),
        lambda: [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()],
        36,
    ),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("method", [mt.optim.SGD, mt.optim.Adam])
@pytest.mark.parametrize("holder", [np.array, mt.tensor])
def test_the_last_step_of_a_loop_shows_the_gradients_of_its_pass(kind, method, holder):
    mt.manual_seed(0)
    rng, (shape, layers, width) = np.random.default_rng(0), MODELS[kind]
    data, labels = holder(rng.normal(size=(2000, *shape))), rng.integers(3, size=2000)
    model = nn.Sequential(*layers(), nn.Linear(width, 3))
    optimizer = method(model.parameters(), lr=0.1)
    for _ in range(2):
        rows = rng.integers(2000, size=1024)
        optimizer.zero_grad()
        loss = mt.cross_entropy(model(data[rows]), labels[rows])
        loss.backward()
        optimizer.step()
    weights = list(model.parameters())
    for shown, weight in zip(shown_gradients(loss, weights), weights, strict=True):
        np.testing.assert_allclose(shown, weight.grad.numpy(), rtol=1e-9, atol=1e-14)


def test_reports_have_the_freed_values():
    x = large()
    y = mt.sin(2 * x).sum()
    y.backward()
    check(mt.explain(y, x).total, 2 * np.cos(2 * x.numpy()))
    check(next(n for n in mt.Graph.of(y).nodes if n.op == "sin").value, np.sin(2 * x.numpy()))
    assert "freed" not in repr(mt.diagnose(y))
    y = mt.sqrt(x - 0.5).sum()
    y.backward()
    assert [(finding.kind, finding.node.op) for finding in mt.diagnose(y)] == [("infinite", "sqrt")]


def test_a_detached_value_comes_from_what_it_was_cut_from():
    x = large()
    h = mt.sin(x)
    y = (h * (3 * h).detach()).sum()
    del h
    y.backward()
    check(mt.explain(y, x).total, 3 * np.sin(x.numpy()) * np.cos(x.numpy()))


def test_a_users_op_does_not_run_again():
    calls, x = [], large()
    own = mt.op("own", lambda x: calls.append(1) or 2 * x, lambda g, out, x: 2 * g)
    y = mt.sin(own(x)).sum()
    y.backward()
    assert shown_gradients(y, [x]) == [None] and len(calls) == 1


def test_an_array_that_is_gone_stays_unknown():
    w, data = leaf(0.5), np.ones(LARGE)
    y = mt.sin(w * data).sum()
    y.backward()
    data += 1
    assert shown_gradients(y, [w]) == [None]


def test_a_large_weight_is_not_replaced_by_its_update():
    w = large()
    y = mt.sin(2 * w).sum()
    y.backward()
    mt.optim.SGD([w], lr=0.1).step()
    assert shown_gradients(y, [w]) == [None]


def test_the_graph_stays_spent_and_each_look_keeps_its_own_values():
    x = large()
    y = mt.sin(2 * x).sum()
    y.backward()
    sine = y._node.inputs[0]
    first, second = trace_of(y), trace_of(y)
    with pytest.raises(RuntimeError, match="second backward pass"):
        y.backward()
    del second
    gc.collect()
    third = trace_of(y)
    del first
    gc.collect()
    check(sine.value, np.sin(2 * x.numpy()))
    del third
    gc.collect()
    assert sine.value is None


def memory_of(look):
    """What is left after a look, and its peak, in large arrays."""
    look()
    tracemalloc.start()
    try:
        look()
        gc.collect()
        return [size / (8 * LARGE) for size in tracemalloc.get_traced_memory()]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("look", [mt.diagnose, mt.Graph.of, lambda y: mt.draw(y, order=1)])
def test_looking_keeps_no_freed_value(look):
    y = mt.sin(mt.exp(2 * large())).sum()
    y.backward()
    assert memory_of(lambda: look(y))[0] < 0.5


def test_a_loop_over_elements_is_not_worked_out_as_whole_arrays():
    w, start = leaf(2.0), mt.zeros(LARGE)
    y = start + 0 * w
    for i in range(60):
        y[i] = w * i
    total = mt.sin(y).sum()
    del y
    total.backward()
    assert memory_of(lambda: trace_of(total))[1] < 10
    check(shown_gradients(total, [w])[0], sum(i * np.cos(2.0 * i) for i in range(60)))
