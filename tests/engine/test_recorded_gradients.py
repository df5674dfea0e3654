"""Recorded gradients stay right when they are assigned, hooked or differentiated by."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


@pytest.mark.parametrize("block", [mt.enable_grad, mt.no_grad])
def test_an_assigned_gradient_keeps_its_graph(block):
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    doubled = x.grad * 2
    with block():
        x.grad = doubled
    assert x.grad._node is not doubled._node
    check(mt.grad(x.grad + x, x), 25)


@pytest.mark.parametrize("block", [mt.enable_grad, mt.no_grad])
def test_an_assigned_gradient_is_broadcast_and_converted_in_the_graph(block):
    x, s = leaf(np.ones(3, np.float32)), leaf(2.0)
    square = s * s
    with block():
        x.grad = square
    assert (x.grad.shape, x.grad.dtype) == ((3,), np.float32)
    check(mt.grad(x.grad.sum(), s), 12)


@pytest.mark.parametrize("recorded", [True, False])
def test_a_sum_of_passes_keeps_the_graph_of_each_recorded_one(recorded):
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    (x**2).backward(create_graph=recorded)
    check(x.grad, 16)
    check(mt.grad(x.grad, x), 14 if recorded else 12)


def test_a_plain_pass_onto_a_recorded_grad_drops_no_term():
    x, other = leaf(2.0), leaf(1.0)
    (x**3).backward(create_graph=True)
    other.grad = 1
    (5 * x + other).backward()
    check(mt.grad(x.grad * x, x), 41)  # of 3x³ + 5x
    assert not other.grad.requires_grad


@pytest.mark.parametrize("how", ["backward", "grad"])
@pytest.mark.parametrize("second", ["leaf", "intermediate"])
def test_no_two_gradients_are_one_node(how, second):
    a = leaf(1.0)
    b = leaf(2.0) if second == "leaf" else a + 1
    b.retain_grad()
    y = (a + b) ** 2 if second == "leaf" else b**2
    if how == "backward":
        y.backward(create_graph=True)
    slopes = [a.grad, b.grad] if how == "backward" else mt.grad(y, [a, b], create_graph=True)
    check([g.item() for g in mt.grad(3 * slopes[0] + 5 * slopes[1], slopes)], [3, 5])


def test_a_gradient_is_never_a_node_of_the_forward_pass():
    x = leaf(3.0)
    half_square = mt.op("half_square", lambda a: a * a / 2, lambda g, out, a: a)  # while g is 1
    slope = mt.grad(half_square(x), x, create_graph=True)
    check(mt.grad(2 * slope + x, slope), 2)
    assert slope._node.made_in.gradients[-1] == (x._node.serial, slope._node.serial)


def doubled_in_place(g):
    g.data *= 2


@pytest.mark.parametrize(
    "hook",
    [
        lambda g: 2 * g.numpy(),
        lambda g: g + g.detach(),
        mt.no_grad(lambda g: 2 * g),
        doubled_in_place,
    ],
)
def test_a_hook_that_leaves_the_graph_has_one_order_only(hook):
    x = leaf([1.0, 2.0])
    h = x * x
    handle = h.register_hook(hook)
    slope = mt.grad((h * h).sum(), x, create_graph=True)
    check(slope, [8, 64])
    handle.remove()
    with pytest.raises(RuntimeError, match=r"hook on .* leaves the graph.*microtape ops"):
        mt.grad(slope.sum(), x)


def test_a_hook_that_reads_another_tensor_through_numpy_is_refused_too():
    x = leaf(3.0)
    x.register_hook(lambda g: g * x.item())
    slope = mt.grad(2 * x, x, create_graph=True)
    check(slope, 6)
    with pytest.raises(RuntimeError, match="leaves the graph"):
        mt.grad(slope, x)


@pytest.mark.parametrize(
    "hook, factor", [(lambda g: [g.numpy(), None][1], 1), (lambda g: 2 * g, 2)]
)
def test_a_hook_that_only_looks_or_stays_in_the_graph_has_every_order(hook, factor):
    x = leaf([1.0, 2.0])
    h = x * x
    with h.register_hook(hook):
        slope = mt.grad((h * h).sum(), x, create_graph=True)
    check(mt.grad(slope.sum(), x), factor * np.array([12, 48]))
