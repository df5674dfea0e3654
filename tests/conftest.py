import os

import pytest

import microtape as mt

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def leaves_recording_on():
    yield
    assert mt.is_recording(), "the test left recording switched off"
