"""A kernel that lives for hours: stopped at any moment, and training for a long time."""

import sys

import pytest

from tests.helpers import run_isolated


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_an_interrupt_at_any_moment_leaves_nothing_stuck_or_half_written():
    run_isolated("""
        import signal
        from microtape._engine import current_mode

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        a, b = (mt.tensor(np.ones(100), requires_grad=True) for _ in range(2))
        errors, mode = np.geterr(), current_mode()

        def train():
            while True:
                with mt.GradientCollector():
                    with mt.record(), mt.scope("loss"):
                        loss = mt.tanh(a + b).sum()
                    loss.backward()
                    with mt.no_grad():
                        a * b * a * b

        for attempt in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + attempt * 2e-7)
                train()
            except KeyboardInterrupt:
                pass
            assert current_mode() is mode
            assert (mode.recording, mode.tapes, mode.scope) == (True, None, None)
            assert np.geterr() == errors
            assert (a.grad is None) == (b.grad is None)
            with mt.GradientCollector():
                pass
    """)


def test_memory_is_flat_over_100_000_training_steps():
    run_isolated("""
        import gc, sys, tracemalloc

        gc.disable()  # nothing may wait for the cycle collector
        layer = mt.nn.Linear(10, 8)
        optimizer = mt.optim.SGD(layer.parameters(), lr=0.01)
        inputs, average = mt.randn(9, 10, seed=0), 0.0

        def train(steps):
            global average
            for _ in range(steps):
                optimizer.zero_grad()
                loss = mt.tanh(layer(inputs)).sum()
                loss.backward()
                optimizer.step()
                average = 0.9 * average + loss.detach()

        train(1000)
        objects = sys.getallocatedblocks()
        train(98_000)
        assert sys.getallocatedblocks() - objects < 1000

        tracemalloc.start()  # it also sees arrays, but is too slow for the whole run
        train(100)
        size = tracemalloc.get_traced_memory()[0]
        train(900)
        assert tracemalloc.get_traced_memory()[0] - size < 50_000
    """)
