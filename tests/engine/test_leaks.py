"""No cycle lasts, and neither a cut nor a spent graph pins large arrays."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape._engine import replay
from tests.helpers import check, leaf, run_isolated

LARGE = 200_000  # 1.6 MB of float64


def megabytes_held(program):
    gc.collect()
    tracemalloc.start()
    try:
        kept = program()  # noqa: F841 (alive while we measure)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / 1e6
    finally:
        tracemalloc.stop()


def run_passes(count):
    for _ in range(count):
        (leaf(1.0) * 2).backward()


def weight_decay(x):
    x.grad += 0.1 * x


def weight_decay_by_data(x):
    x.grad += 0.1 * x.data


def assigned_grad(x):
    x.grad = 2 * x


def uncalled_hook(x):
    y = 2 * mt.sin(x)
    x.register_hook(lambda g: g * y)


def op_that_keeps_its_result(x):
    results = []
    results.append(mt.op("keep", lambda a: a + len(results), lambda g, out, a: g)(x))


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize(
    "tie",
    [weight_decay, weight_decay_by_data, assigned_grad, uncalled_hook, op_that_keeps_its_result],
)
def test_every_cycle_is_collected(tie, shape):
    x = leaf(np.ones(shape))
    (x * x).sum().backward()
    tie(x)
    node = weakref.ref(x._node)
    del x
    gc.collect()
    assert node() is None


def test_a_cycle_of_numbers_goes_without_a_full_collection():
    run_isolated("""
        import gc, weakref

        gc.disable()
        def tie():
            x = mt.tensor(1.0, requires_grad=True)
            y = 2 * mt.sin(x)
            x.register_hook(lambda g: g * y)
            return weakref.ref(x._node)

        node = tie()
        for _ in range(501):
            gc.collect(0)
        gc.collect(1)
        assert node() is None
    """)


def test_only_graphs_of_single_numbers_hide_from_the_collector():
    gc.disable()
    try:
        assert not gc.is_tracked((leaf(1.0) * 2)._node)
        assert gc.is_tracked((leaf([1.0, 2.0]).sum() * 2)._node)
    finally:
        gc.enable()


def test_a_collection_while_a_hidden_node_dies():
    y, calls = leaf(1.0) * 2, []
    watch = weakref.ref(y._node, lambda _: calls.append(gc.collect()))
    del y
    assert watch() is None and len(calls) == 1


def test_detach_cuts_a_create_graph_loop():
    def program():
        x = leaf(np.ones(LARGE))
        for _ in range(20):
            (x**4).sum().backward(create_graph=True)
            x = (x - 0.01 * x.grad).detach().requires_grad_()
        return x

    assert megabytes_held(program) < 4  # x itself is 1.6


def test_spent_losses_pin_neither_indices_nor_the_gradients_of_dead_leaves():
    def program():
        losses = []
        for _ in range(20):
            losses.append(leaf(np.ones(LARGE))[np.arange(LARGE)].sum())
            losses[-1].backward()
        return losses

    assert megabytes_held(program) < 1


def test_a_ghost_shows_a_weight_for_as_long_as_it_lives():
    w = leaf(np.full(100, 2.0))
    ghost = (3 * w).sum().detach()._node.inputs[0].inputs[0].inputs[1]
    assert ghost.ghost and ghost.accumulator is w._node.accumulator
    check(ghost.value, np.full(100, 2.0))
    del w
    assert (ghost.value, ghost.accumulator, ghost.shape) == (None, None, (100,))


def test_the_gradient_of_a_dead_leaf_adds_up_and_then_ages():
    x = leaf(np.ones(100))
    y, accumulator = (x * x).sum(), x._node.accumulator
    y.backward(create_graph=True)
    assert accumulator.grad_node is x.grad._node
    del x
    assert not accumulator.grad_node.tracked
    y.backward(retain_graph=True)
    run_passes(7)
    check(accumulator.grad_node.value, np.full(100, 4.0))
    run_passes(1)
    y.backward()
    assert accumulator.grad_node.value is None  # not just the last pass's part


def test_a_second_handle_does_not_take_the_accumulator():
    x = leaf(np.ones(LARGE))
    passing = mt.op("passing", np.positive, lambda g, out, a: a.retain_grad() or g)
    passing(x).sum().backward()
    check(x.grad, np.ones(LARGE))
    assert next(iter(mt.gradients(x.sum()))) is x


@pytest.mark.parametrize("keeper", [None, "saved_options", "tape"])
def test_an_index_ages_like_a_value(keeper):
    x = leaf([1.0, 2.0])
    with mt.record() if keeper == "tape" else mt.enable_grad() as kept:
        y = x[np.zeros(100, int)].sum()
    picked = y._node.inputs[0]
    if keeper == "saved_options":
        kept = picked.saved_options
    y.backward()
    run_passes(7)
    assert picked.options and not picked.lost_options
    run_passes(1)
    if keeper is not None:
        check(replay([y._node], [1.0])[-1].gradient.value, [100, 0])
    del kept
    assert (picked.options, picked.lost_options, picked.saved_options) == (None, True, None)
    assert replay([y._node], [1.0])[-1].gradient.op.role == "unknown"
    assert "<svg" in mt.draw(y, order=1).svg
