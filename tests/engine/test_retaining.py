"""Which gradients are kept: retained intermediates, grad_req and hooks."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf

X, Y = np.array([1.0, 2, 3, 4]), np.array([5.0, 6, 7, 8])


def test_intermediates_marked_after_the_fact_keep_their_gradients_until_dropped():
    x, y = leaf(X), leaf(Y)
    u = x * y
    z = u * x
    u.attach_grad()
    z.retain_grad()
    z.backward(np.full(4, 10.0), retain_graph=True)
    check(u.grad, 10 * X)
    check(z.grad, [10] * 4)
    check(x.grad, 20 * X * Y)
    check(y.grad, 10 * X**2)

    for tensor in (u, z, y):
        tensor.drop_grad()
    z.backward(np.full(4, 10.0))
    with pytest.warns(UserWarning, match="retain_grad"):
        assert (u.grad, z.grad) == (None, None)
    assert y.grad is None
    check(x.grad, 40 * X * Y)


def test_retaining_beside_a_detach_on_a_tape_adds_no_op():
    x = leaf(3.0)
    with mt.record() as tape:
        u = x * x
        loss = u * u.detach()
        ops = len(tape)
        u.retain_grad()
        assert len(tape) == ops
    loss.backward()
    check(u.grad, 9)
    check(x.grad, 54)


@pytest.mark.parametrize(("grad_req", "want"), [("write", 2), ("add", 6), ("null", 0)])
def test_grad_req_on_a_leaf(grad_req, want):
    x = mt.tensor([1.0, 5.0])
    x.attach_grad(grad_req)
    check(x.grad, [0, 0])
    for _ in range(3):
        mt.sum(x + x).backward()
    check(x.grad, [want, want])


@pytest.mark.parametrize(("grad_req", "want"), [("write", 5), ("add", 10), ("null", 0)])
def test_grad_req_on_an_intermediate_cuts_nothing(grad_req, want):
    x = leaf(1.0)
    u = 3 * x
    u.attach_grad(grad_req)
    for _ in range(2):
        (5 * u).backward(retain_graph=True)
    check(u.grad, want)
    check(x.grad, 30)


def test_retention_follows_an_update_and_hooks_stay_with_the_old_value():
    x, seen = leaf(2.0), []
    u = x * x
    u.retain_grad()
    u.register_hook(lambda g: seen.append(g.item()))
    u *= 3
    (5 * u).backward()
    check(u.grad, 5)
    assert seen == [15]


def test_a_hook_sees_the_complete_gradient_once_and_can_replace_it():
    x, seen = leaf(2.0), []
    u = 3 * x
    u.retain_grad()
    u.register_hook(lambda g: seen.append(g.item()))
    handle = u.register_hook(lambda g: -g)
    loss = u * u + u
    loss.backward(retain_graph=True)
    assert seen == [13]
    check(u.grad, -13)
    check(x.grad, -39)
    handle.remove()
    check(mt.grad(loss, x), 39)


def test_a_hook_may_change_its_argument_without_touching_a_sibling():
    def halve(gradient):
        gradient *= 0.5

    a, b = leaf([1.0, 1.0]), leaf([1.0, 1.0])
    a.register_hook(halve)
    mt.sum(a + b).backward()
    check(a.grad, [0.5, 0.5])
    check(b.grad, [1, 1])


def test_a_hook_outlives_its_tensor():
    x = leaf(1.0)
    hidden = 2 * x
    hidden.register_hook(lambda g: g * 10)
    loss = hidden + 0
    del hidden
    loss.backward()
    check(x.grad, 20)


def test_a_failed_pass_changes_no_grad():
    a, b = leaf(1.0), leaf(1.0)
    (a + b).backward()
    u = 2 * b
    u.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (a + u).backward()
    check(a.grad, 1)
    check(b.grad, 1)


def test_a_hook_may_run_another_pass():
    x, other = leaf(2.0), leaf(3.0)
    side = other * other * x
    x_squared = x * x
    x_squared.register_hook(lambda g: side.backward())
    (x_squared * 5).backward()
    check(other.grad, 12)
    check(x.grad, 29)


def test_a_frozen_leaf_gets_no_gradient_until_it_thaws():
    w, x = leaf(2.0), leaf(3.0)
    loss = w * x
    w.requires_grad = False
    loss.backward()
    assert w.grad is None
    w.requires_grad_()
    (w * x).backward()
    check(w.grad, 3)
