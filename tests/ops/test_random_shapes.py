"""The table's checkers again, on shapes, axes and indices that Hypothesis chooses."""

import operator

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.ops import checkers
from tests.ops.cases.indexing import assigned
from tests.ops.table import X, case

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, max_side=3)


def holds(row):
    checkers.check_values(row)
    checkers.check_views(row)
    checkers.check_gradients(row, 1)
    checkers.check_gradients(row, 2)


@quick
@given(
    st.sampled_from(["add", "multiply", "divide", "power", "maximum", "hypot", "clip"]),
    hnp.mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=3, max_dims=4),
)
def test_broadcasting(name, shapes):
    inputs = [X(*shape, low=0.5) for shape in shapes.input_shapes]
    holds(case(name, *inputs[: 3 if name == "clip" else 2]))


@quick
@given(st.sampled_from(["sum", "mean", "prod", "max", "var"]), SHAPES, st.booleans(), st.data())
def test_reductions(name, shape, keepdims, data):
    axes = data.draw(hnp.valid_tuple_axes(len(shape)))
    holds(case(name, X(*shape, low=0.5, high=1.4), axes, keepdims=keepdims))


@quick
@given(SHAPES, st.data())
def test_reading_and_assigning(shape, data):
    index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    if isinstance(index, tuple):  # turn some of the numbers into lists, with repeats
        index = tuple(
            [part, 0, part] if isinstance(part, int) and data.draw(st.booleans()) else part
            for part in index
        )
    picked = np.empty(shape)[index].shape
    value = data.draw(hnp.broadcastable_shapes(picked, max_dims=len(picked), min_side=0))
    assume(np.broadcast_shapes(value, picked) == picked)
    holds(case("t[i]", X(*shape), index, call=operator.getitem))
    holds(case("t[i]=v", X(*shape), index, X(*value), call=assigned))
