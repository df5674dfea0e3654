"""Making tensors, reading them, and storing them."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import microtape as mt
from tests.helpers import check, leaf


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, np.float64),
        ([1, 2], np.int64),
        ([True], np.bool_),
        (np.ones(2, np.float32), np.float32),
        (np.ones(2, np.int8), np.int8),
        (np.ones(2, ">f8"), np.float64),
        (np.ones(2, np.longdouble), np.float64),
        (pd.DataFrame({"a": [1.0], "b": [2]}), np.float64),
        ([mt.tensor(1.0), mt.tensor(2.0)], np.float64),
    ],
)
def test_dtypes(data, dtype):
    made = mt.tensor(data)
    assert made.dtype == dtype
    check(made, np.asarray(data))


def test_python_ints_become_floats_when_tracked_but_arrays_do_not():
    assert leaf([1, 2]).dtype == leaf(3).dtype == leaf(10**30).dtype == np.float64
    with pytest.raises(TypeError, match="dtype=float"):
        leaf(np.arange(3))
    check(leaf(np.arange(3), dtype=float), [0, 1, 2])


@pytest.mark.parametrize(
    ("data", "error", "word"),
    [
        (["a"], TypeError, "text"),
        ([None], TypeError, "object"),
        ([[1.0], [1.0, 2.0]], ValueError, "ragged"),
        (np.ma.array([1.0], mask=[True]), TypeError, "masked"),
        (np.array(["2020-01-01"], "M8[D]"), TypeError, "datetime"),
        ([[leaf(1.0)]], TypeError, r"mt\.stack"),
    ],
)
def test_refused_data_is_named(data, error, word):
    with pytest.raises(error, match=word):
        mt.tensor(data)
    with pytest.raises(error, match=word):
        leaf(1.0) * data


def test_reading_is_silent():
    x, row = leaf(1.23456), leaf([1.0, 2.0])
    assert (x.item(), f"{x:.3f}", bool(x), int(x)) == (1.23456, "1.235", True, 1)
    assert (len(row), [item.item() for item in row], f"{row:.1f}") == (2, [1, 2], "[1.0, 2.0]")
    assert (row.shape, row.ndim, row.size, row.tolist()) == ((2,), 1, 2, [1, 2])
    assert (row > 1).numpy().tolist() == [False, True]
    with mt.no_grad():
        assert float(x) == np.asarray(x) == 1.23456


def test_tensors_hash_by_identity():
    a, b = mt.tensor([1.0, 2.0]), mt.tensor([1.0, 2.0])
    table = {a: "a", b: "b"}
    a += 1
    assert (table[a], table[b]) == ("a", "b")


def test_a_number_behaves_as_in_numpy():
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert (1 / mt.tensor(0.0)).item() == math.inf
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        mt.log(mt.tensor([-1.0, 1.0]))


def test_a_pandas_series_on_the_left_keeps_the_gradient():
    x = leaf([1.0, 2.0])
    check(mt.grad(mt.sum(pd.Series([3.0, 4.0]) * x), x), [3, 4])


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_leaf_is_copied_with_its_gradient(duplicate):
    original = mt.tensor(np.array([1, 2], np.float32), name="w")
    original.attach_grad("write")
    mt.sum(original * original).backward()
    twin = duplicate(original)
    assert (twin.name, twin.dtype, twin.requires_grad) == ("w", np.float32, True)
    check(twin.grad, [2, 4])
    mt.sum(twin).backward()
    check(twin.grad, [1, 1])
    check(original.grad, [2, 4])
    with pytest.raises(RuntimeError, match="detach"):
        duplicate(original * 2)


def test_a_pickle_of_format_1_still_opens():
    """The file holds w = [1, 2] with gradient [2, 4]. Never regenerate it."""
    w = pickle.loads((Path(__file__).parent / "tensor-format-1.pickle").read_bytes())
    assert (w.name, w.requires_grad) == ("w", True)
    check(w, [1, 2])
    check(w.grad, [2, 4])


def test_a_pickle_from_the_future_asks_for_an_upgrade():
    restore, (version, *rest), _ = leaf(1.0).__reduce__()
    with pytest.raises(ValueError, match="Upgrade"):
        restore(version + 1, *rest)


def test_percent_formatting_is_as_silent_as_an_f_string():
    x = leaf(1.5)
    assert "%.2f and %g" % (x, x) == "1.50 and 1.5"  # noqa: UP031
    with pytest.warns(UserWarning, match="no gradient flows"):
        assert float(x) % 1 == 0.5


def test_a_frozen_copy_remembers_that_it_stores_nothing():
    x = leaf(1.0)
    x.attach_grad("null")
    twin = copy.deepcopy(x.requires_grad_(False)).requires_grad_()
    (3 * twin).backward()
    check(twin.grad, 0.0)


def test_in_divmod_and_round_behave_as_on_an_ndarray():
    m = leaf([[1.0, 2.0], [5.5, 4.26]])
    assert (2.0 in m, 3 in m, None in m) == (True, False, False)
    check(round(m[1, 1], 1), 4.3)
    whole, rest = divmod(m[1, 0], 2)
    assert (whole.item(), rest.item()) == (2, 1.5)
    check(mt.grad(divmod(7, m[0, 1])[1], m), [[0, -3], [0, 0]])
