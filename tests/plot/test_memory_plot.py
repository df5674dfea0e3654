"""The memory plot agrees with arithmetic, and with what Python itself has allocated."""

import gc
import itertools
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest

import microtape as mt
from microtape.tracing.meter import Meter, footprint_of
from tests.helpers import leaf

MB = 10**6


@pytest.fixture(autouse=True)
def closes_figures():
    yield
    plt.close("all")


def layers(h, count=4):
    for _ in range(count):
        h = mt.sin(h)
    return h


def plain(x):
    return layers(x, 16).sum()


def in_segments(x):
    for _ in range(4):
        x = mt.checkpoint(layers, x)
    return x.sum()


def second_order(x):
    return mt.grad(layers(x[::-1] * x).sum(), x, create_graph=True).sum()


def test_the_rise_the_fall_and_the_teeth():
    x = leaf(np.ones(MB // 8))
    x.register_hook(lambda g: pytest.fail("a hook was called"))
    ax = mt.plot.memory(plain, x)
    assert mt.plot.memory(in_segments, x, ax=ax) is ax and x.grad is None
    rise_and_fall, teeth = (np.round(line.get_ydata() / MB).tolist() for line in ax.lines)
    assert rise_and_fall == [*range(17), 16, *range(16, -1, -1), 0]
    assert teeth[1:17] == [kept + made for kept in range(4) for made in range(1, 5)]
    levels = [level for level, _ in itertools.groupby(teeth)]
    turns = [a < b > c for a, b, c in zip(levels, levels[1:], levels[2:], strict=False)]
    assert (sum(turns), max(teeth), teeth[-1]) == (8, 8, 0)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        *("plain: peak 16.0 MB", "in_segments: peak 8.0 MB", "forward", "backward", "recomputed")
    ]


@pytest.mark.parametrize("size", [MB // 8, MB // 40])  # a spent graph keeps the smaller a while
@pytest.mark.parametrize("f", [plain, in_segments, second_order])
def test_every_step_is_what_tracemalloc_sees_apart_from_gradients(f, size, monkeypatch):
    seen, x = [], leaf(np.ones(size))

    class Phases(list):
        def append(self, phase):
            super().append(phase)
            seen.append(tracemalloc.get_traced_memory()[0])

    def start(meter, start=Meter.__init__):
        start(meter)
        meter.phases = Phases()

    footprint_of(f, [leaf(np.ones(3))])  # so that nothing is imported meanwhile
    monkeypatch.setattr(Meter, "__init__", start)
    gc.collect()
    tracemalloc.start()
    try:
        phases, needed, held = footprint_of(f, [x])
    finally:
        tracemalloc.stop()
    extra = (np.array(seen) - held[:-1]) / (8 * size)
    assert 0 <= extra[: phases.index("backward")].min() <= extra[:3].max() < 0.4
    assert 0 <= extra.min() <= extra.max() < (6.5 if f is second_order else 1.5)
    assert needed[-1] < 8 * size and (needed <= held).all()
    assert (held[-1] > 8 * size) == (8 * size < MB and f is not in_segments)


def test_it_spends_no_earlier_graph_and_refuses_what_it_cannot_plot():
    x = leaf([1.0, 2.0])
    h = mt.exp(x)
    mt.plot.memory(plain, h)
    h.sum().backward()
    with pytest.raises(ValueError, match="recorded no ops"):
        mt.plot.memory(plain, mt.ones(3))
    with pytest.raises(TypeError, match="takes a function"):
        mt.plot.memory(plain(x))
