"""An update through what NumPy would make a view gives NumPy's result, or an error."""

import gc
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape.functional import grad, jvp
from tests.helpers import check, leaf

START = np.arange(1.0, 7.0).reshape(2, 3)
PROGRAMS = [
    "for row in t: row -= b",
    "for column in t.T: column *= b",
    "rows = list(t)\nfor row in rows: row *= rows[0][0] * b",
    "v = t[:, ::-2]; v *= b; v += t[0, 0]",
    "v = t.reshape(3, 2)[1]; v **= b",
    "v = np.flip(t, 1).T; v[1:].sum(); v *= np.array([1, 2]) * b",
    "v = np.rot90(t); v += np.array([1, 2]) * b",
    "v, u = t[0], t[:, 0]; v *= b; u += v[:2]",
    "v = t.ravel(); u = v[2:5]; u /= b; v -= u[0]",
    "v, u = np.split(t, [1], axis=1); v += b; u *= v",
    "v = t[0, 1, ...]; v *= b",
    "v, u = (t * 2)[0], t[1]; v += b; u += v",
    "v = t[:, :2]; v *= b; u = v.reshape(-1); u -= u.mean()",  # the layout makes that a copy
    "v = (t * 1)[::-1]; v *= b; u = v.ravel(); u -= b",
    "v = t.T * b; v[0, 0] = 1; u = v.reshape(-1); u += b",
    "v = t.T; v += b; t[0, 0] = b; v = t.reshape(-1); v *= b",  # and this a view
    "v = t[t.real.sum(1).argmin()]; v *= b",
    "t[0] += b; t[:, 1] *= b",
    "v = t[0, 0]; v += b; u = t[[0]]; u += v; t += u",  # NumPy copies these
]


def result_of(program, t, b):
    names = {"np": np, "t": t, "b": b}
    exec(program, names)
    return sum(np.sin(names[name]).sum() for name in "tuv" if name in names)


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients_are_numpys(program):
    def f(step):
        return result_of(program, START + step * np.cos(START), 0.7 + step)

    value, slope = f(0.0), f(1e-20j).imag / 1e-20  # on ndarrays, by the complex step
    check(f(mt.tensor(0.0)), value)
    check(grad(f)(0.0), slope)
    check(jvp(f)(0.0, 1.0), slope)
    check(mt.no_grad(jvp(f))(0.0, 1.0), slope)
    check(grad(lambda step: mt.checkpoint(f, step))(0.0), slope)
    by_both = grad(lambda t, b: result_of(program, t, b), (0, 1))(START, 0.7)
    check((by_both[0] * np.cos(START)).sum() + by_both[1], slope)
    with mt.no_grad():
        w = leaf(START)
        check(result_of(program, w, 0.7), value)
    assert w.is_leaf and w.requires_grad


def test_a_constant_becomes_tracked_through_its_view():
    t, w = mt.zeros((2, 2)), leaf(3.0)
    first, second = t[0], t[:, 0]
    first += w
    check(mt.grad(t.sum() + second.sum(), w), 3)


def test_rows_of_data_are_updated_unrecorded():
    w = leaf(START)
    for row in w.data:
        row *= 2
    check(w, 2 * START)
    assert w.is_leaf


@pytest.mark.parametrize("make", [leaf, lambda data: 1 * leaf(data)])
def test_adding_in_place_to_a_reshaped_tensor_that_is_not_read_again(make):
    x = make([1.0, 2.0])
    h = x.reshape(2, 1)
    h += 1
    check(mt.grad((h * h).sum(), x), [4, 6])


@pytest.mark.parametrize("read", [lambda x: x + 1, mt.Tensor.numpy, repr, lambda x: x.data])
@pytest.mark.parametrize(
    ("make", "take"),
    [
        (leaf, lambda x: x.T),
        (lambda data: 1 * leaf(data), mt.no_grad(lambda x: x[0])),
        (mt.tensor, lambda x: mt.broadcast_to(x, (2, 2, 3))),
        (mt.tensor, mt.diagonal),
    ],
)
def test_a_base_that_an_update_could_not_reach_refuses_to_be_read(make, take, read):
    x = make(START)
    view = take(x)
    view += 1
    with pytest.raises(RuntimeError, match=r"kept its old numbers.*h = h \+ b"):
        read(x)
    check(x, START)


def test_a_view_keeps_its_numbers_when_its_base_is_updated_and_then_refuses_updates():
    t = mt.tensor(START)
    row = t[0]
    t += 1
    check(row, START[0])
    with pytest.raises(RuntimeError, match="has changed since"):
        row += 1
    check(t, START + 1)


def test_a_checkpoint_may_update_an_argument_that_is_a_view():
    def f(h):
        h *= h
        return h.sum()

    x = leaf(START)
    base = 1 * x
    check(mt.grad(mt.checkpoint(f, base[0]), x), [2 * START[0], [0, 0, 0]])


def test_views_of_views_keep_no_chain_of_tensors():
    t = mt.tensor(START)
    first = weakref.ref(t)
    for _ in range(3):
        t = t.T
    gc.collect()
    assert first() is None
