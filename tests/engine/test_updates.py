"""Changing tensors never changes a recorded value."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


@pytest.mark.parametrize(
    ("statement", "want"),
    [
        ("with mt.no_grad(): p -= 0.5 * p.grad", [0, 0]),
        ("with mt.no_grad(): p[0] = 7", [7, 2]),
        ("p.data -= np.array([1.0, 1.0])", [0, 1]),
        ("p.data -= 0.5 * p", [0.5, 1]),
        ("p.data = [5, 6]", [5, 6]),
        ("p.data = 3", [3, 3]),
        ("p.data[1] = 9", [1, 9]),
        ("p.data[1] += 9", [1, 11]),
        ("p.data.data.zero_()", [0, 0]),
        ("early = p.data; p.data += 1; early += 1", [3, 4]),
    ],
)
def test_updates_keep_a_leaf_itself(statement, want):
    weight = leaf(np.array([1, 2], dtype=np.float32), name="w")
    loss = mt.sum(weight * weight)
    loss.backward(retain_graph=True)
    variables = {"mt": mt, "np": np, "p": weight}
    exec(statement, variables)
    assert variables["p"] is weight
    check(weight, want)
    assert (weight.dtype, weight.name) == (np.float32, "w")
    assert weight.is_leaf and weight.requires_grad
    loss.backward()
    check(weight.grad, [4, 8])


@pytest.mark.parametrize(
    ("statement", "want"),
    [
        ("p.grad = None", [3, 3]),
        ("p.grad = 0", [3, 3]),
        ("p.grad = [1, 2]", [4, 5]),
        ("p.grad.zero_()", [3, 3]),
        ("p.grad.data.zero_()", [3, 3]),
        ("p.grad *= 2", [9, 9]),
        ("p.grad[0] = 0", [3, 6]),
    ],
)
def test_changing_a_gradient(statement, want):
    p = leaf([1.0, 2.0])
    mt.sum(3 * p).backward()
    exec(statement, {"p": p})
    mt.sum(3 * p).backward()
    check(p.grad, want)


def test_updates_while_recording_are_differentiable():
    x = leaf([2.0, 3.0])
    t = x * 1
    squares = t * t
    t += x
    t[0] = x[1] ** 2
    t[1] *= 10
    total = mt.tensor(0.0)
    total += mt.sum(t + squares)
    check(total, 9 + 60 + 13)
    check(mt.grad(total, x), [4, 6 + 20 + 6])


def test_an_unrecorded_change_to_an_intermediate_passes_gradient_straight_through():
    x = leaf(1.3)
    u = 2 * x
    u.data = 3.0
    check(mt.grad(u * u, x), 12)


@pytest.mark.parametrize("statement", ["p += 1", "p[0] = 1", "p.zero_()", "p **= 2"])
def test_a_leaf_refuses_recorded_updates_with_both_remedies(statement):
    p = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match=r"no_grad.*new tensor"):
        exec(statement, {"p": p})
    check(p, [1, 2])


@pytest.mark.parametrize(
    "statement",
    ["t[0][1] = 9", "t.T[0] = 9", "t.reshape(4)[0] = 9", "t.data[0][1] = 9", "t[0].zero_()"],
)
def test_assigning_to_a_view_is_refused(statement):
    with pytest.raises(RuntimeError, match=r"t\[0, 1\] = v.*copy"):
        exec(statement, {"t": mt.tensor([[1.0, 2.0], [3.0, 4.0]])})


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("t += np.ones((2, 2), int)", ValueError),
        ("t.data = [1, 2, 3]", ValueError),
        ("t += 0.5", TypeError),
        ("t.data = 0.5", TypeError),
    ],
)
def test_an_update_that_does_not_fit_loses_nothing(statement, error):
    t = mt.tensor([1, 2])
    with pytest.raises(error):
        exec(statement, {"t": t, "np": np})
    check(t, [1, 2])


def test_changing_a_callers_array_later_changes_no_gradient():
    data, factor, index = np.array([1.0, 2.0]), np.array([3.0, 4.0]), np.array([0, 0])
    x = leaf(data)
    loss = mt.sum((x * x * factor)[index])
    data[:], factor[:], index[:] = 0, 0, 1
    check(mt.grad(loss, x), [12, 0])


def test_a_forward_function_can_neither_change_its_input_nor_share_its_result():
    def clamp(x):
        x[x < 0] = 0
        return x

    with pytest.raises(ValueError, match=r"clamp.*read-only"):
        mt.op("clamp", clamp, None)(mt.tensor([-1.0, 1.0]))

    scratch = np.zeros(2)
    for forward in (lambda x: np.add(x, 1, out=scratch), lambda x: np.add(x, 1, out=scratch)[:]):
        result = mt.op("reuse", forward, None)(mt.tensor([1.0, 2.0]))
        scratch[:] = 0
        check(result, [2, 3])


def test_numpy_is_read_only():
    array = mt.tensor([1.0, 2.0]).numpy()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 5
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True


@pytest.mark.parametrize("shape", [(2,), (2, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "update", ["p[0].data = 5", "p[0].data -= 5", "p.data[0].zero_()", "p[0].data.zero_()"]
)
def test_an_update_that_could_never_reach_the_original_is_refused(update, dtype, shape):
    p = leaf(np.ones(shape, dtype))
    with pytest.raises(RuntimeError, match=r"p\.data\[0\] -= v"):
        exec(update, {"p": p})
    p.data[0] -= 5
    check(p[0], np.full(shape[1:], -4))


@pytest.mark.parametrize(
    "clear", [mt.Tensor.zero_, mt.no_grad(mt.Tensor.zero_), lambda grad: grad.data.zero_()]
)
def test_a_recorded_gradient_that_is_cleared_leaves_no_history(clear):
    x = leaf([[2.0, 3.0]])
    (x.T**3).sum().backward(create_graph=True)  # its last rule transposes
    clear(x.grad)
    (x**2).sum().backward(create_graph=True)
    check(x.grad, [[4, 6]])
    check(mt.grad(x.grad.sum(), x), [[2, 2]])


@pytest.mark.parametrize("marked", ["before", "after"])
def test_an_intermediate_keeps_all_its_uses_through_data_updates(marked):
    x, seen = leaf(1.0), []
    h = 2 * x
    if marked == "before":
        h.retain_grad()
        h.register_hook(lambda g: seen.append(g.item()))
    y = 3 * h
    h.data += 1
    y = y + 5 * h
    h.data += 1
    if marked == "after":
        h.retain_grad()
        h.register_hook(lambda g: seen.append(g.item()))
    check(mt.grad(y + h, h, retain_graph=True), 9)
    for _ in range(2):  # this spends nothing that lies behind h
        check(mt.grad(h * h, h), 8)
    (y + h).backward()
    assert (h.grad.item(), x.grad.item(), seen) == (9, 18, [9, 8, 8, 9])


@pytest.mark.parametrize(
    "statement",
    [
        "w.detach()[0] = 9",
        "w.detach()[:1] = 9",
        "(2 * w)[0] += 1",
        "w.detach().data = 9",
        "w.detach().data -= 1",
        "w.detach().data[0] = 9",
        "w.detach().zero_()",
        "w.detach().data.zero_()",
        "zeros = w.detach().zero_()",
        "w.detach().sort()",
        "(2 * w).sort()",
        "w.detach()[:1] += 1",
        "[row.__isub__(1) for row in w[None].detach()]",
    ],
)
def test_a_write_that_nobody_can_read_is_refused(statement):
    names = {"w": leaf([1.0, 2.0])}
    exec(f"def write(w): {statement}", names)
    for _ in range(50):  # Python specialises code that runs often
        with pytest.raises(RuntimeError, match=r"would be lost.*w\.data\[0\] = v"):
            names["write"](names["w"])
    check(names["w"], [1, 2])


def test_a_write_that_somebody_can_read_goes_through():
    for _ in range(50):
        w = leaf([1.0, 2.0])
        named, listed, zeros = w.detach(), [w.detach()], w.copy().zero_()
        alone = mt.tensor([1.0, 2.0])
        alone.zero_()
        mt.Tensor.zero_(alone)
        check(alone, [0, 0])
        named[0] = 3
        listed[0].data = 4
        w.data.zero_()
        w.data[1] = 5
        check([t.numpy() for t in (named, listed[0], zeros, w)], [[3, 2], [4, 4], [0, 0], [0, 5]])
