"""A loop over elements takes linear memory, and every version that it made keeps its numbers."""

import tracemalloc

import numpy as np
import pytest

import microtape as mt
from microtape._engine import history_of
from tests.helpers import check, leaf, run_isolated


def writes(x):
    y = mt.zeros(x.shape)
    for i in range(len(x)):
        y[i] = x[i] * x[i]
    return y.sum()


def reads(x):
    return sum((x[i] * x[i]).sum() for i in range(len(x)))


def recurrence(x):
    y = mt.zeros(x.shape)
    for i in range(len(x)):
        y[i] += x[i] + 0.5 * y[i - 1]
    return (y * y).sum()


def chained_reads(x):
    y = mt.zeros(x.shape)
    for i in range(len(x)):
        y[i] = x[i] + 0.5 * y[:][i - 1]
    return (y * y).sum()


def rows_that_are_leaves(x):
    y, rows = mt.zeros(x.shape), [leaf(row) for row in x.numpy()]
    for i, row in enumerate(rows):
        y[i] = row
    return (y * x).sum()


def plain_pass(loss, x):
    loss.backward()


def second_order(loss, x):
    mt.grad(mt.sin(mt.grad(loss, x, create_graph=True)).sum(), x)


def diagnosis(loss, x):
    mt.diagnose(loss)


def picture(loss, x):
    mt.draw(loss, order=1)


def explanation(loss, x):
    mt.explain(loss, x)


def peak_of(program, use, shape):
    x = leaf(np.linspace(1, 2, np.prod(shape)).reshape(shape))
    spares = [mt.Tensor(0.0) for _ in range(16384)]  # tracemalloc would not see their reuse
    tracemalloc.start()
    try:
        use(program(x), x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        spares.clear()


@pytest.mark.parametrize(
    ("program", "use"),
    [
        *((program, second_order) for program in (writes, reads)),
        *((reads, diagnosis), (reads, picture), (writes, explanation)),
        *((program, plain_pass) for program in (recurrence, rows_that_are_leaves)),
        *((chained_reads, use) for use in (plain_pass, second_order)),
    ],
)
def test_ten_times_the_rows_take_at_most_fifteen_times_the_memory(program, use):
    peak_of(program, use, (3, 30))  # so that all is imported
    assert peak_of(program, use, (60, 120)) < 15 * peak_of(program, use, (6, 120))


def test_ten_times_the_single_elements_do_too():
    assert peak_of(writes, plain_pass, (1000,)) < 15 * peak_of(writes, plain_pass, (100,))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "complex128"])
def test_every_version_keeps_its_numbers_bit_for_bit(dtype):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(61, 3)).astype(dtype)  # its bytes are no whole number of words
    y, want = leaf(array).copy(), [array]
    earlier = y.numpy()
    for _ in range(60):
        row = int(rng.integers(61))
        index = [row, (-1, -1), (row, 1), slice(row, row + 9), np.array([row, 3, row])][row % 5]
        value = rng.choice([rng.normal(), 0.0, -0.0, np.nan, np.inf])
        want.append(want[-1].copy())
        y[index] = want[-1][index] = value
    versions = history_of([y._node], None)[1:]
    assert sum(node.own_array is None for node in versions) > 20
    assert [node.value.tobytes() for node in versions] == [each.tobytes() for each in want]
    assert not any(node.value.flags.writeable for node in versions)
    assert earlier.tobytes() == array.tobytes()


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("call", [lambda f, x: f(x), mt.checkpoint])
def test_rules_that_read_old_versions_give_the_gradients_of_a_list_of_items(call, shortcuts):
    def in_place(x):
        y, total = x.copy(), 0
        for i in range(1, 40):
            y[i] = mt.sin(y[i - 1]) * x[i] + (y * x).mean()
            total = total + (y * y)[i]
        return total + mt.sin(y).sum()

    def in_a_list(x):
        y, total = list(x), 0
        for i in range(1, 40):
            y[i] = mt.sin(y[i - 1]) * x[i] + (mt.stack(y) * x).mean()
            total = total + y[i] * y[i]
        return total + mt.sin(mt.stack(y)).sum()

    def derivatives(f):
        x = leaf(np.cos(np.arange(100)))
        first = mt.grad(f(x), x, create_graph=True)
        return first, mt.grad((first * first).sum(), x), mt.grad(f(x), x)

    want = derivatives(in_a_list)
    mt.use_shortcuts(shortcuts)
    try:
        got = derivatives(lambda x: call(in_place, x))
    finally:
        mt.use_shortcuts(True)
    for ours, plain in zip(got, want, strict=True):
        check(ours, plain.numpy())


@pytest.mark.parametrize("call", [lambda f, x: f(x), mt.checkpoint])
def test_a_row_that_an_item_was_read_from_keeps_its_numbers(call):
    def in_a_table(x):
        table, total = mt.stack([x, 2 * x]), 0
        for i in range(1, 20):
            row = table[0]
            table[0, i] = mt.sin(row[i - 1]) * table[1][i]
            total = total + (row * row).sum()
        return total

    def in_a_list(x):
        items, total = list(x), 0
        for i in range(1, 20):
            total = total + (mt.stack(items) ** 2).sum()
            items[i] = mt.sin(items[i - 1]) * 2 * x[i]
        return total

    x = leaf(np.cos(np.arange(100)))
    ours, plain = (mt.grad(y, x, create_graph=True) for y in (call(in_a_table, x), in_a_list(x)))
    check(ours, plain.numpy())
    check(mt.grad((ours**2).sum(), x), mt.grad((plain**2).sum(), x).numpy())


def test_each_partial_sum_of_a_recorded_gradient_is_right():
    x = leaf(np.arange(1.0, 101))
    gradient = mt.grad(sum(x[i] ** 2 for i in range(100)), x, create_graph=True)
    sums = [n for n in history_of([gradient._node], None) if n.shape and n.op and n.inputs[1:]]
    assert [np.count_nonzero(node.value) for node in sums] == list(range(2, 101))
    for node in sums:
        check(node.value, np.where(node.value, 2 * x.numpy(), 0))


def test_a_rule_that_returns_an_old_version_does_not_change_it():
    half_square = mt.op("half_square", lambda x: np.sum(x * x) / 2, lambda g, out, x: x)
    x = leaf(np.ones(100))
    y = x.copy()
    for _ in range(3):
        y[0] = 2.0
    loss = (y * y).sum() + half_square(y) + (y * y).sum()
    y[1] = 3.0
    check(mt.grad(loss, x), [0, *[5] * 99])


def test_a_long_chain_of_edits_is_freed_with_a_small_stack():
    run_isolated("""
        import threading
        def run():
            y = mt.ones(30_000, requires_grad=True).copy()
            for i in range(1500):
                y[i] = 2.0
        threading.stack_size(1 << 16)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    """)
