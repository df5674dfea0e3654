"""Tensors handed to NumPy and to matplotlib."""

import operator

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.optimize

import microtape as mt
from tests.helpers import check, leaf


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (np.nanmedian, "nanmedian"),
        (np.spacing, "spacing"),
        (np.add.reduce, "add.reduce"),
        (lambda t: np.multiply.outer(t, t), "multiply.outer"),
        (lambda t: np.correlate([0.5], v=t), "correlate"),
        (lambda t: np.block([[t], [t]]), "block"),
        (lambda t: np.sum(t, where=[True, False]), "where"),
        (lambda t: np.max(t, initial=9), "initial"),
        (lambda t: np.sin(t, out=np.empty(2)), "out"),
        (lambda t: np.pad(t, 1, "mean"), "mean"),
    ],
)
def test_what_has_no_op_is_refused_only_if_a_gradient_is_at_stake(call, name):
    want = call(np.array([1.0, 2.0]))
    with pytest.raises(TypeError, match=name):
        call(leaf([1.0, 2.0]))
    np.testing.assert_array_equal(call(mt.tensor([1.0, 2.0])), want)
    with mt.no_grad():
        np.testing.assert_array_equal(call(leaf([1.0, 2.0])), want)


def test_numpy_cannot_write_into_a_tensor():
    t = mt.tensor([1.0, 2.0])
    for write in (
        lambda: np.add.at(t, 0, 1),
        lambda: np.add(t, 1, out=t),
        lambda: np.cumsum(t, out=t),
        lambda: np.copyto(t, 0),
        lambda: np.nan_to_num(t, copy=False),
    ):
        with pytest.raises((TypeError, ValueError)):
            write()
    check(t, [1, 2])


def test_adding_a_tracked_tensor_into_an_ndarray_gives_the_remedy():
    total = np.zeros(2)
    with pytest.raises(TypeError, match=r"array = array \+ tensor"):
        total += leaf([1.0, 2.0])
    total += mt.tensor([1.0, 2.0])
    check(total, [1, 2])


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP", "CG", "BFGS"])
def test_scipy_gets_ndarrays_back_from_numpy(method):
    def value_and_slope(x):
        return mt.sum((x - 3) ** 2), mt.tensor(2 * (x - 3))

    found = scipy.optimize.minimize(value_and_slope, np.zeros(2), jac=True, method=method).x
    assert type(found) is np.ndarray
    check(found, [3, 3], rtol=1e-5)


@pytest.mark.parametrize("left", [3, 3.0, np.float32(3), np.array(3), np.full(2, 3.0), [3, 3]])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod", "floordiv"])
def test_anything_on_the_left_of_an_operator_keeps_order_and_gradient(name, left):
    f, at = getattr(operator, name), np.array([0.7, 1.9])
    x = leaf(at)
    y = f(left, x)
    check(y, f(3.0, at))
    check(mt.grad(y.sum(), x), (f(3.0, at + 1e-6) - f(3.0, at - 1e-6)) / 2e-6, rtol=1e-7)


def test_positions_and_truths_need_no_op():
    t = leaf([0.0, np.nan, 2.0])
    assert (np.nanargmax(t), np.flatnonzero(t).tolist(), np.isin(2, t)) == (2, [1, 2], True)


def test_questions_about_shape_are_answered():
    t = leaf([[1.0, 2.0]])
    assert (np.shape(t), np.ndim(t), np.size(t), np.result_type(t)) == ((1, 2), 2, 2, float)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax, x, m: ax.plot(x, x * x),
        lambda ax, x, m: ax.plot(m),
        lambda ax, x, m: ax.plot([x[0], x[1]]),
        lambda ax, x, m: ax.plot(x[0], x[1], "o"),
        lambda ax, x, m: ax.semilogy(x),
        lambda ax, x, m: ax.scatter(x, x, c=x, s=x),
        lambda ax, x, m: ax.scatter(x[0], x[1]),
        lambda ax, x, m: ax.imshow(m, vmin=m.min(), vmax=m.max()),
        lambda ax, x, m: ax.matshow(m),
        lambda ax, x, m: ax.hist(x),
        lambda ax, x, m: ax.hist(m),
        lambda ax, x, m: ax.bar(x, x),
        lambda ax, x, m: ax.step(x, x),
        lambda ax, x, m: ax.stem(x, x),
        lambda ax, x, m: ax.errorbar(x, x, x),
        lambda ax, x, m: ax.fill_between(x, x, 2 * x),
        lambda ax, x, m: ax.contourf(x, x, m),
        lambda ax, x, m: ax.pcolormesh(m),
        lambda ax, x, m: ax.quiver(x, x, m, m),
        lambda ax, x, m: ax.boxplot(x),
        lambda ax, x, m: ax.axhline(x[0]),
        lambda ax, x, m: ax.text(x[0], x[1], "here"),
        lambda ax, x, m: ax.annotate("here", (x[0], x[1])),
        lambda ax, x, m: ax.arrow(x[0], x[1], x[0], x[2]),
        lambda ax, x, m: ax.set_xlim(x[0], x[2]),
    ],
)
def test_matplotlib_draws_tracked_tensors_as_it_draws_arrays(draw):
    def pixels(*data):
        figure, ax = plt.subplots(figsize=(0.6, 0.6))
        ax.axis("off")
        try:
            draw(ax, *data)
            figure.canvas.draw()
            return np.array(figure.canvas.buffer_rgba())
        finally:
            plt.close(figure)

    x, m = np.array([0.2, 0.5, 0.9]), np.arange(9.0).reshape(3, 3)
    np.testing.assert_array_equal(pixels(leaf(x), leaf(m)), pixels(x, m))
