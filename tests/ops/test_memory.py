"""No op shares memory with its caller in a way that could change a gradient."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import microtape as mt
from tests.helpers import check, leaf
from tests.ops.checkers import differentiate, loss_of
from tests.ops.table import all_cases


def with_own_arrays(value, made):
    if isinstance(value, np.ndarray):
        made.append(value.copy())
        return made[-1]
    if type(value) in (list, tuple):
        return type(value)(with_own_arrays(item, made) for item in value)
    return value


def test_changes_after_the_forward_pass_leave_every_gradient_alone():
    for row in all_cases():
        if row.slope != "smooth":
            continue
        arrays, callers = row.draw(), []
        _, want = differentiate(row, arrays, 1)
        inputs = [leaf(array) for array in arrays]
        own = dataclasses.replace(row, args=with_own_arrays(row.args, callers))
        loss = loss_of(own.run(row.function, inputs))
        for array in callers + arrays:
            array[...] = 0
        for each in inputs:
            each.data = 7.0
        loss.backward()
        for each, gradient in zip(inputs, want, strict=True):
            np.testing.assert_allclose(each.grad.numpy(), gradient.numpy(), 1e-9, 1e-11, str(row))


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, mt.tensor])
@pytest.mark.parametrize(
    ("f", "want"),
    [
        (lambda x, i: x[i], [0, 3]),
        (lambda x, i: x[..., i], [0, 3]),
        (mt.take, [0, 3]),
        (mt.take_along_axis, [0, 3]),
        (mt.repeat, [1, 2]),
        (lambda x, i: mt.roll(x, i, (0, 0)), [1, 2]),
    ],
)
def test_positions_may_change_after_use(kind, f, want):
    x, positions = leaf([5.0, 6.0]), kind([1, 1])
    y = f(x, positions)
    positions[0] = 0
    check(mt.grad(y, x, [1.0, 2.0]), want)


def test_a_result_is_never_the_callers_array():
    array = np.ones((2, 2))
    results = [f(array) for f in (mt.ravel, mt.transpose, mt.squeeze, mt.atleast_1d, mt.flip)]
    array[:] = 0
    assert all(result.numpy().all() for result in results)


@pytest.mark.parametrize("size", [3, 10_000])
@pytest.mark.parametrize("f", [mt.sum, lambda x: x[::-1].sum(), lambda x: x.T.reshape(-1, 1).sum()])
def test_the_items_of_a_gradient_can_be_assigned(f, size):
    x = leaf(np.ones(size))
    f(x).backward()
    for gradient in (x.grad, mt.grad(f(x), x)):
        gradient[0] = 5
        check(gradient[:2], [5, 1])


@pytest.mark.parametrize("join", [mt.stack, lambda items: mt.concatenate([t[None] for t in items])])
def test_joining_very_many_tensors(join):
    x = leaf(np.arange(10_000.0))
    slope = mt.grad((join(list(x)) ** 2).sum(), x, create_graph=False)
    check(slope, 2 * np.arange(10_000))
