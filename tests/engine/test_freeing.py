"""What a spent graph keeps, and that no program's memory grows for ever."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf, run_isolated


def spent_loss(size):
    loss = mt.sum(mt.tanh(leaf(np.ones(size))))
    loss.backward()
    return loss


def hidden_value(loss):
    return loss._node.inputs[0].value


def test_small_values_stay_medium_ones_stay_for_eight_passes_and_large_ones_go():
    large = spent_loss(125_000)
    assert hidden_value(large) is None
    small, medium = spent_loss(64), spent_loss(65)
    for _ in range(7):
        spent_loss(1)
    check(hidden_value(medium), np.tanh(np.ones(65)))
    spent_loss(1)
    assert hidden_value(medium) is None
    assert medium._node.inputs[0].shape == (65,)
    check(hidden_value(small), np.tanh(np.ones(64)))


def test_a_live_tape_keeps_everything():
    with mt.record() as tape:
        loss = spent_loss(125_000)
    assert hidden_value(loss) is not None
    del tape
    assert hidden_value(loss) is None


def test_values_that_a_handle_or_another_graph_needs_are_not_freed():
    w, v = leaf(np.full(125_000, 2.0)), leaf(1.0)
    hidden = w * w
    first, second = mt.sum(hidden), mt.sum(hidden * v)
    third = mt.sum(w * w)
    first.backward()
    check(hidden, np.full(125_000, 4.0))
    del hidden
    w.data -= 1
    check(mt.grad(second, v), 500_000)
    check(mt.grad(third, w), np.full(125_000, 4.0))


def test_a_rule_that_returns_a_forward_value_outlives_its_freeing():
    half_square = mt.op("half_square", lambda x: np.sum(x * x) / 2, lambda g, out, x: x)
    w = leaf(np.full(125_000, 2.0))
    check(mt.grad(half_square(3 * w), w), np.full(125_000, 18.0))


def test_results_that_are_freed_before_their_rules_run_are_not_missed():
    w = leaf(np.full((1, 400), 2.0))
    x = np.repeat([[3.0], [-1.0]], 200, axis=0)
    check(mt.grad(mt.sum(mt.relu(x @ w)), w), np.full((1, 400), 600))
    kept = mt.relu(x @ w)
    mt.sum(kept).backward()
    check(kept, np.maximum(x * np.full(400, 2.0), 0))


def growth(step, warm_up, steps):
    """Bytes gained for each step, once caches are full."""
    tracemalloc.start()
    try:
        sizes = []
        for count in (warm_up, steps):
            for _ in range(count):
                step()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return (sizes[1] - sizes[0]) / steps


def plain_loss(w, x):
    return mt.sum(mt.tanh(x @ w))


def sliced_loss(w, x):
    return mt.sum(w[0, :3])


def slope_loss(w, x):
    return mt.sum(mt.grad(mt.sum(mt.tanh(x @ w) @ w), x, create_graph=True) ** 2)


@pytest.mark.parametrize("make_loss", [plain_loss, sliced_loss, slope_loss])
def test_keeping_every_loss_pins_no_weights(make_loss):
    w, x, losses = leaf(np.ones((100, 100))), leaf(np.ones((50, 100))), []

    def step():
        losses.append(make_loss(w, x))
        losses[-1].backward()
        w.data -= 0.01 * w.grad
        w.grad = None

    assert growth(step, 12, 30) < 15_000  # the weights are 80,000 bytes, a layer 40,000


@pytest.mark.parametrize("carry", ["detach", "data", "new leaf", "running mean"])
def test_a_recurrent_loop_stays_flat(carry):
    w, state = leaf(np.full(100, 0.5)), {"h": mt.tensor(np.ones(100)), "mean": 0.0}

    def step():
        h = mt.tanh(state["h"] * w)
        mt.sum(h).backward()
        state["h"] = h.data if carry == "data" else h.detach()
        if carry == "new leaf":
            state["h"].requires_grad_()
        if carry == "running mean":
            state["mean"] = 0.9 * state["mean"] + 0.1 * h.detach()

    assert growth(step, 50, 1000) < 16  # one node is 150 bytes


def test_cycles_through_hooks_and_recorded_gradients_are_collected():
    def make():
        x = leaf([1.0, 2.0])
        x.register_hook(lambda g: g + 0 * x)
        mt.sum(x**3).backward(create_graph=True)
        return weakref.ref(x), weakref.ref(x._node)

    references = make()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_million_nodes_are_freed_in_a_thread_and_at_exit():
    run_isolated("""
        import threading

        def chain():
            x = y = mt.tensor(1.0, requires_grad=True)
            for _ in range(1_000_000):
                y = y + x
            return x, y

        def work():
            x, y = chain()
            y.backward()
            found.append(x.grad.item())

        found = []
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert found == [1_000_001]
        kept_until_exit = chain()
    """)


def test_a_rule_that_returns_a_large_constant_input_outlives_its_freeing():
    times = mt.op("times", np.multiply, lambda g, out, x, by: by, None)  # right while g is 1
    x = leaf(np.ones(200_000))
    (times(x, np.full(x.shape, 3.0)) + times(x, np.full(x.shape, 4.0))).sum().backward()
    check(x.grad, np.full(x.shape, 7.0))
