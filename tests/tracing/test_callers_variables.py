"""Names are read from the caller's frame. Before Python 3.13, that leaves a copy on the frame."""

import gc
import sys
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape._engine import locals_of
from tests.helpers import leaf


def through_a_helper(y):
    return mt.draw(y)


@pytest.mark.parametrize("look", [mt.draw, mt.diagnose, mt.inspect, mt.Graph.of, through_a_helper])
def test_looking_does_not_pin_the_callers_variables(look):
    data = np.zeros(10)
    alive = weakref.ref(data)
    shown = look(mt.sin(leaf(1.0)))
    del data
    gc.collect()
    assert alive() is None and shown is not None


def test_an_update_does_not_pin_them_either():
    data, t = np.zeros(10), mt.ones(3)
    alive = weakref.ref(data)
    t.zero_()
    del data
    assert alive() is None


def test_the_result_of_locals_stays_whole():
    y = mt.sin(leaf(1.0))
    variables = locals()
    mt.draw(y)
    assert variables["y"] is y


def test_a_trace_function_that_reads_them_unbinds_no_variable():
    def program():
        y = mt.sin(leaf(1.0))
        other = 5
        return y, other

    def tracer(frame, event, argument):
        if frame.f_code is program.__code__:
            locals_of(frame)
            return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        assert program()[1] == 5
    finally:
        sys.settrace(before)
