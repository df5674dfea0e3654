"""The shortcuts for products, slices and recorded numbers give what the general path gives."""

import contextlib
import gc
import itertools
import random
import warnings
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape.ops.networks.linear import linear
from tests.engine.test_switch import calls_of, shortcuts
from tests.helpers import leaf

DTYPES = [np.float32, np.float64]


def line_of(node):
    """Not the offset, which moves within its line as Python specialises a call."""
    return node.call.code, next(n for _, end, n in node.call.code.co_lines() if node.offset < end)


def facts(outputs):
    """All that pictures read from the graph, with nodes named by their order of creation."""
    found = dict.fromkeys(output._node for output in outputs)
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        fresh = [x for x in (*node.inputs, node.origin) if x is not None and x not in found]
        found |= dict.fromkeys(fresh)
        waiting += fresh
    nodes = sorted(found, key=lambda node: node.serial)
    ids = {node.serial: position for position, node in enumerate(nodes)}
    records = list(dict.fromkeys(node.made_in for node in nodes))
    rows = [
        (
            (node.op and node.op.name, node.options, [ids[x.serial] for x in node.inputs]),
            (node.shape, node.dtype, node.order, node.tracked, node.literal, node.needed),
            (node.origin and ids[node.origin.serial], records.index(node.made_in)),
            node.made_in and (line_of(node), node.scope and node.scope.name),
        )
        for node in nodes
    ]
    logs = [log for each in records if each for log in (each.sums, each.gradients)]
    return rows, [[(ids.get(a), ids.get(b)) for a, b in log] for log in logs]


def derivatives(f, arrays, orders):
    inputs = [mt.tensor(array, requires_grad=True) for array in arrays]
    with warnings.catch_warnings(record=True, action="always") as caught:
        level = [f(*inputs)]
    plain, recorded = [], list(level)
    for _ in range(orders):
        seeds = [np.linspace(0.5, 1.5, each.size).reshape(each.shape) for each in level]
        plain += mt.grad(level, inputs, seeds, retain_graph=True)
        level = mt.grad(level, inputs, seeds, create_graph=True)
        recorded += level
    values = [each.numpy() for each in plain + recorded]
    return values, facts(recorded), [str(each.message) for each in caught]


def assert_same_either_way(f, *arrays, orders=2, ulps=0):
    quick, *quick_facts = derivatives(f, arrays, orders)
    with shortcuts(False):
        general, *general_facts = derivatives(f, arrays, orders)
    assert quick_facts == general_facts
    for got, want in zip(quick, general, strict=True):
        np.testing.assert_allclose(got, want, ulps * np.finfo(want.dtype).eps, strict=True)
    assert (np.signbit(quick[-1]) == np.signbit(general[-1]))[general[-1] == 0].all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 4, 2), (5, 1, 9), (1, 3, 1), (2, 0, 2)])
def test_products(shape, dtype):
    rng, (rows, inner, columns) = np.random.default_rng(0), shape
    products = [
        linear,
        lambda x, w, b: linear(x[::-1], w.T.copy().T, b[::-1]),
        lambda x, w, b: linear(x[None], w, b),
        lambda x, w, b: linear(x[0], w, b[:1]),
        lambda x, w, b: linear(x, w.astype(float), b) + linear(x, w, b.astype(float)),
        lambda x, w, b: x @ w.T * b,
        lambda x, w, b: mt.dot(x, w.T) * b,
    ]
    special = [0.0, -0.0, 1.0, np.inf, np.finfo(dtype).max]
    for f, draw in itertools.product(products, [rng.random, lambda n: rng.choice(special, n)]):
        sizes = (rows, inner), (columns, inner), columns
        assert_same_either_way(f, *[draw(size).astype(dtype) for size in sizes], ulps=8)


def test_a_product_of_a_column_and_a_row_has_numpys_zeros():
    column, row = np.array([[0.0], [-0.0], [2.0]]), np.array([[-1.0, 0.0, 1.0]])
    assert (mt.tensor(column) @ row).numpy().tobytes() == (column @ row).tobytes()


@pytest.mark.parametrize("on", [True, False])
def test_the_rules_of_products_run_only_without_shortcuts(on):
    y = linear(leaf(np.ones((2, 3))), leaf(np.ones((4, 3))), leaf(np.ones(4))).sum()
    with shortcuts(on):
        assert len(calls_of(linear.rules[1], y.backward)) == (not on)


@pytest.mark.parametrize("dtype", [*DTYPES, np.float16])
def test_slices(dtype):
    choices, x = random.Random(0), np.arange(24, dtype=dtype).reshape(2, 3, 4) / 8
    parts = [0, -1, None, *np.s_[:, 1:, ::-1, ::2, 1:1]]

    def index():
        picked = choices.choices(parts, k=choices.randint(0, 3))
        if choices.random() < 0.3:
            picked.insert(choices.randint(0, len(picked)), ...)
        return picked[0] if len(picked) == 1 else tuple(picked)

    for i, j in [(index(), index()) for _ in range(16)] + [((0, 1, 2), (0, 1, 1))]:
        assert_same_either_way(
            lambda x, i=i, j=j: (x[i].T * x[i].T).sum() + x[j].sum() + x.T[j].sum(), x, ulps=8
        )


def test_an_index_that_could_change_is_still_copied():
    x, start = leaf([1.0, 2.0, 3.0]), np.array(1)
    y = x[start:]
    start += 1
    assert mt.grad(y.sum(), x).numpy().tolist() == [0, 1, 1]


@pytest.mark.parametrize("seed", range(12))
def test_recorded_passes_over_numbers(seed):
    ops = [mt.add, mt.subtract, mt.multiply, mt.divide, lambda a, b: mt.sin(a) * -b]

    def program(x, y, many):
        choices, values = random.Random(seed), [x, y, many.sum() if seed % 2 else x * y]
        for _ in range(5):
            other = choices.choice([*values, 2, 0.5, mt.tensor(1.5)])
            values.append(choices.choice(ops)(*choices.sample([values[-1], other], 2)))
        return values[-1] * x * y + many[0]

    x = [0.7, 0.0, 1e200, 1e-200][seed % 4]
    with mt.record() if seed == 4 else contextlib.nullcontext():
        assert_same_either_way(program, x, -1.3, [0.2, 0.4], orders=3)


def test_a_recorded_gradient_of_a_sum_of_an_array_is_not_hidden_from_the_collector():
    x = leaf(2.0)
    gc.disable()
    try:
        assert gc.is_tracked(mt.grad(leaf([1.0, 2.0]).sum() * x, x, create_graph=True)._node)
    finally:
        gc.enable()


def test_numbers_that_nothing_ties_stay_hidden():
    gc.collect()
    gc.disable()
    try:
        y = mt.sin(leaf(1.0))
        for _ in range(501):
            gc.collect(0)
        assert not gc.is_tracked(y._node)
    finally:
        gc.enable()


def test_nodes_are_blank_and_distinct_when_their_memory_is_reused():
    x, kept = leaf(1.0, name="x"), []
    for count in (20_000, 3_000, 9_000):  # more than the free list holds, then enough to sort
        made = [x * i for i in range(count // 2)]
        made[0].name, watch = "first", weakref.ref(made[0]._node)
        assert [each.item() for each in made] == list(range(count // 2))
        assert not any(each.name for each in made[1:])
        kept.append(made[7])
        random.Random(0).shuffle(made)
        del made
        assert watch() is None
    assert mt.grad(sum(kept), x).item() == 21
