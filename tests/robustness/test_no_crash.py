"""Whatever Python code does, it gets a right result or an exception."""

import collections

import numpy as np
import pandas as pd
import pytest

import microtape as mt
from tests.helpers import check, leaf, run_isolated
from tests.ops.table import all_cases


@pytest.mark.parametrize("part", ["functions", "tensors", "rules_and_hooks"])
def test_nonsense_is_refused_or_harmless(part):
    run_isolated(f"from tests.robustness import nonsense; nonsense.run(nonsense.{part})")


# Odd arrays


def unaligned(array):
    odd = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    odd[...] = array
    return odd


ODD_LAYOUTS = {
    "strided": lambda a: np.stack([a, a], -1)[..., 0],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "zero-stride and read-only": lambda a: np.broadcast_to(a, (2, *a.shape))[1, ...],
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "column-major": lambda a: np.array(a, order="F"),
    "unaligned": unaligned,
    "long double": lambda a: a.astype(np.longdouble),
    "matrix": lambda a: a.view(np.matrix) if a.ndim == 2 else a,
}


def results_and_gradients(row, first, others):
    leaves = [leaf(array) for array in others]
    results = [mt.tensor(0.0) + each for each in row.run(row.function, [first, *leaves])]
    loss = sum(mt.sin(result).sum() for result in results)
    gradients = mt.gradients(loss) if loss.requires_grad else {}
    return results + [gradients[each] for each in leaves if each in gradients]


@pytest.mark.parametrize("layout", ODD_LAYOUTS)
def test_an_odd_array_gives_every_op_the_same_results(layout):
    rows = {row.name: row for row in reversed(all_cases()) if row.by_name and row.inputs}
    for row in rows.values():
        first, *others = row.draw()
        got = results_and_gradients(row, ODD_LAYOUTS[layout](first), others)
        for result, want in zip(got, results_and_gradients(row, first, others), strict=True):
            check(result, want.numpy())


@pytest.mark.parametrize("layout", ODD_LAYOUTS)
def test_an_odd_array_may_come_from_a_forward_function_a_rule_or_a_seed(layout):
    odd, values = ODD_LAYOUTS[layout], np.arange(6.0).reshape(2, 3)
    double = mt.op("double", lambda x: odd(2 * x), lambda g, out, x: odd(2 * g.numpy()))
    x = leaf(odd(values))
    (double(x) * x + x).backward(odd(values + 1))
    check(x.grad, (4 * values + 1) * (values + 1))


def test_float16_keeps_its_dtype_to_the_second_order():
    x = leaf(np.float16([1, 2]))
    slope = mt.grad((x**3).sum(), x, create_graph=True)
    curvature = mt.grad(slope.sum(), x)
    assert slope.dtype == curvature.dtype == np.float16
    check(curvature, [6, 12])


@pytest.mark.parametrize("use", [lambda m, t: t * m, mt.maximum, np.add])
def test_a_masked_array_is_refused(use):
    with pytest.raises(TypeError, match="mask"):
        use(np.ma.masked_array([1.0, 2.0], [True, False]), leaf([1.0, 2.0]))


def test_a_masked_array_that_takes_over_an_operator_may_not_lose_the_gradient():
    with pytest.raises(RuntimeError, match="no gradient flows"):
        np.ma.masked_array([1.0, 2.0], [True, False]) * leaf([1.0, 2.0])


# Recorded values never change


def test_data_that_ignores_the_request_for_a_copy_is_still_copied():
    class Table:
        values = np.ones(2)

        def __array__(self, dtype=None, copy=None):
            return self.values

    x = leaf([1.0, 1.0])
    y = (x * Table()).sum()
    Table.values[:] = 5
    y.backward()
    check(x.grad, [1, 1])


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    ("option", "read"),
    [
        (pd.Series([2.0, 3.0]), lambda option: option),
        (Pair(np.array([2.0, 3.0]), None), lambda option: option.first),
        (collections.OrderedDict(by=[2.0, 3.0]), lambda option: option["by"]),
    ],
)
def test_an_option_is_copied_whatever_holds_it(option, read):
    scale = mt.op("scale", lambda x, by: x * np.array(read(by)), lambda g, out, x, by: g * read(by))
    x = leaf([1.0, 1.0])
    y = scale(x, by=option).sum()
    read(option)[0] = 100.0
    y.backward()
    check(x.grad, [2, 3])


def test_a_forward_function_cannot_reshape_its_input_in_place():
    def column(x):
        x.resize((2, 1), refcheck=False)
        return x * 1

    x = leaf([1.0, 2.0])
    mt.op("column", column, lambda g, out, x: g.ravel())(x).sum().backward()
    check(x.grad, [1, 1])


def test_the_numbers_of_a_result_cannot_be_made_writeable():
    fresh_view = mt.op("flat", lambda x: (x * 1).reshape(-1), None)
    x = leaf(np.ones((2, 2)))
    for tensor in (x, x.T, x * 2, fresh_view(x)):
        with pytest.raises(ValueError, match="WRITEABLE"):
            tensor.numpy().setflags(write=True)


# Tensors made or used oddly


def test_a_tensor_cannot_be_constructed_twice_or_used_before_once():
    x = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match="second time"):
        x.__init__(np.ones(1000))
    check(x, [1, 2])
    with pytest.raises(RuntimeError, match="__init__ never ran"):
        mt.Tensor.__new__(mt.Tensor) * x


def test_a_subclass_differentiates_and_del_clears_its_gradient():
    class Weight(mt.Tensor):
        def detach(self):
            return None

    w = Weight(3.0, requires_grad=True)
    (w * w).backward()
    w.data -= w.grad
    del w.grad
    assert (w.item(), w.grad) == (-3.0, None)


# Rules and hooks that misbehave


@pytest.mark.parametrize(
    "slope", [mt.no_grad(mt.cos), mt.no_grad(lambda x: np.cos(x.numpy())), lambda x: mt.cos(x.data)]
)
def test_a_rule_that_leaves_the_graph_has_a_first_derivative_only(slope):
    sine, x = mt.op("sine", np.sin, lambda g, out, x: g * slope(x)), leaf(1.0)
    check(mt.grad(sine(x), x), np.cos(1))
    with pytest.raises(RuntimeError, match="rule of sine leaves the graph"):
        mt.grad(sine(x), x, create_graph=True)


def test_a_rule_may_compute_a_mask_under_no_grad():
    ramp = mt.op("ramp", lambda x: x * (x > 0), lambda g, out, x: g * mt.no_grad(mt.greater)(x, 0))
    x = leaf(2.0)
    check(mt.grad(mt.grad(ramp(x) ** 2, x, create_graph=True), x), 2.0)


@pytest.mark.parametrize("record", [False, True])
def test_a_rule_that_changes_its_arguments_changes_nothing_else(record):
    def rule(g, out, x):
        g *= 2
        out += 100
        x *= 0
        return g

    x = leaf([1.0, 2.0])
    u = x * x
    u.retain_grad()
    y = mt.op("double", lambda x: 2 * x, rule)(u)
    (y + u).sum().backward(create_graph=record)
    check(y, [2, 8])
    check(u.grad, [3, 3])
    check(x.grad, [6, 12])


def test_a_hook_that_starts_its_own_pass_again_and_again_is_a_recursion_error():
    run_isolated("""
        x = mt.tensor(1.0, requires_grad=True)
        y = x * x
        x.register_hook(lambda g: y.backward(retain_graph=True))
        try:
            y.backward(retain_graph=True)
        except RecursionError:
            pass
        assert x.grad is None and mt.is_recording() and np.geterr()["divide"] == "warn"
    """)


def test_adding_opposite_infinities_to_grad_raises_no_warning():
    x = leaf(0.0)
    mt.sqrt(x).backward()
    (-mt.sqrt(x)).backward()
    assert np.isnan(x.grad.item())
