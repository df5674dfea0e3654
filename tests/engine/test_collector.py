import threading

import pytest

import microtape as mt
from tests.helpers import check, leaf


def written(value):
    x = mt.tensor(value)
    x.attach_grad("write")
    return x


def test_passes_in_one_collector_add_up():
    x, seen = written(1.0), []
    with mt.GradientCollector() as collector:
        for run in (collector.backward, mt.backward, mt.Tensor.backward):
            run(2 * x)
            seen.append(x.grad.item())
    assert seen == [2, 4, 6]
    check(x.grad, 6)
    (2 * x).backward()
    check(x.grad, 2)


@pytest.mark.parametrize("make", [written, leaf])
def test_each_collector_starts_from_nothing(make):
    x = make(1.0)
    for _ in range(3):
        with mt.GradientCollector() as collector:
            collector.backward(2 * x)
        check(x.grad, 2)


def test_an_unreached_parameter_shows_no_stale_gradient():
    used, unused, attached = leaf(1.0), leaf(1.0), written([1.0])
    mt.sum(used * unused * attached).backward()
    with mt.GradientCollector():
        (3 * used).backward()
    assert unused.grad is None
    check(attached.grad, [0])


def test_zero_gradients_starts_over():
    x = leaf(1.0)
    with mt.GradientCollector() as collector:
        (2 * x).backward()
        collector.zero_gradients()
        (5 * x).backward()
    check(x.grad, 5)
    with pytest.raises(RuntimeError, match="not open"):
        collector.zero_gradients()
    check(x.grad, 5)


def test_a_second_collector_in_any_thread_is_refused_and_loses_nothing():
    x, errors = written(1.0), []

    def join_then_open():
        (2 * x).backward()
        try:
            with mt.GradientCollector():
                pass
        except RuntimeError as error:
            errors.append(str(error))

    with mt.GradientCollector():
        join_then_open()
        thread = threading.Thread(target=join_then_open)
        thread.start()
        thread.join()
        (2 * x).backward()
    check(x.grad, 6)
    assert len(errors) == 2
    assert all("test_collector.py, line" in message for message in errors)


def test_an_exception_closes_the_collector():
    x = written(1.0)
    with pytest.raises(KeyError), mt.GradientCollector():
        raise KeyError
    for _ in range(2):
        (2 * x).backward()
    check(x.grad, 2)
    with mt.GradientCollector():
        check(x.grad, 0)
