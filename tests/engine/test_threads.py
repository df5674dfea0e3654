"""Passes in several threads, and passes that are interrupted."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf, run_isolated


@pytest.mark.parametrize("size", [(), (3,), (50_000,)])
def test_eight_threads_sharing_parameters_get_exact_sums(size):
    w = leaf(np.full(size, 2.0))
    shared = w * w
    slow = mt.op("slow", np.positive, lambda g, out, x: g * 1)  # Python, so threads take turns

    def work(factor):
        for _ in range(25):
            mt.sum(slow(shared) * factor + slow(w)).backward(retain_graph=True)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert np.array_equal(w.grad.numpy(), np.full(size, 25.0 * (4 * 28 + 8)))
    check(w, np.full(size, 2.0))


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_an_interrupt_stops_a_compiled_pass_and_leaves_nothing_behind():
    run_isolated("""
        import signal

        early, x = mt.tensor(1.0, requires_grad=True), mt.tensor(1.0, requires_grad=True)
        y = x
        for _ in range(1_000_000):
            y = y + x
        reached_the_end = []
        x.register_hook(reached_the_end.append)
        early.register_hook(lambda g: signal.setitimer(signal.ITIMER_VIRTUAL, 0.001) and None)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        try:
            with mt.GradientCollector():
                (early + y).backward()
        except KeyboardInterrupt:
            pass
        assert not reached_the_end
        assert early.grad is None and x.grad is None and mt.is_recording()
        with mt.GradientCollector():
            (3 * x).backward()
        assert x.grad.item() == 3
    """)
