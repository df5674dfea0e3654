"""The inspector lays its picture out for the width that the browser reports."""

from xml.etree.ElementTree import fromstring

import pytest

import microtape as mt
from tests.helpers import leaf


def chain(length):
    h = leaf(0.5, name="x")
    for _ in range(length):
        h = mt.sin(h) * 2
    return h


def width_of(inspector):
    return int(fromstring(inspector._scene["svg"]).get("width"))


@pytest.mark.parametrize(("length", "order"), [(3, 0), (2, 1)])
def test_lanes_follow_the_width_there_and_back(length, order):
    inspector = mt.inspect(chain(length), order, view="ops")
    wide = inspector._scene
    assert width_of(inspector) > 500
    inspector.set_state({"_width": 500})
    assert width_of(inspector) <= 500
    inspector.set_state({"_width": 3000})
    assert inspector._scene == wide


def test_auto_takes_the_overview_where_the_ops_no_longer_fit():
    inspector = mt.inspect(chain(2))
    assert inspector._scene["view"] == "ops"
    inspector.set_state({"_width": 400})
    assert inspector._scene["view"] == "overview"


def test_a_step_and_a_selection_outlast_a_change_of_width():
    inspector = mt.inspect(chain(3), view="ops")
    inspector.step, inspector.selected = 8, 0
    inspector.set_state({"_width": 500})
    assert (inspector.step, inspector.selected) == (8, 0)
