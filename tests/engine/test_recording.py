"""Recording switches and tapes."""

import copy
import threading

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


def test_switches_nest_and_survive_exceptions():
    x = leaf(1.0)
    with mt.no_grad():
        with pytest.raises(KeyError), mt.enable_grad():
            assert (x * 2).requires_grad
            raise KeyError
        assert not (x * 2).requires_grad
    assert mt.is_recording()


@pytest.mark.parametrize("decorator", [mt.no_grad, mt.no_grad()])
def test_switches_decorate_functions_and_generators(decorator):
    @decorator
    def generate():
        sent = yield mt.is_recording()
        yield sent, mt.is_recording()

    assert decorator(mt.is_recording)() is False
    generator = generate()
    assert next(generator) is False
    assert mt.is_recording()
    assert generator.send("hello") == ("hello", False)
    generator.close()


def test_a_switch_belongs_to_its_thread():
    seen = []
    with mt.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
        assert not mt.is_recording()
    assert seen == [True]


def test_a_tape_records_inside_no_grad_and_lists_everything():
    x = leaf(2.0, name="<x>")
    with mt.no_grad():
        with mt.record() as tape:
            y = mt.sin(x)
            mt.exp(mt.tensor(1.0))
            with mt.no_grad():
                mt.cos(x)
            y.item()
        assert not mt.is_recording()
    check(mt.grad(y, x), np.cos(2))
    _, tracked, constant, unrecorded, escape = str(tape).splitlines()
    assert all(word in tracked for word in ("sin", "<x>", "0.9093", "y = mt.sin(x)"))
    assert "constant" in constant
    assert "no_grad" in unrecorded
    assert "left the graph" in escape
    assert "&lt;x&gt;" in tape._repr_html_()


def test_a_long_tape_prints_briefly():
    y = leaf(1.0)
    with mt.record() as tape:
        for _ in range(1000):
            y = y + 1
    assert len(tape) == 1000
    assert len(str(tape).splitlines()) < 100


def test_a_switch_refuses_an_async_function_whose_body_it_could_not_cover():
    async def predict():
        pass

    with pytest.raises(TypeError, match="async"):
        mt.no_grad(predict)


def test_a_switch_can_be_copied_with_the_model_that_holds_it():
    with copy.deepcopy(mt.no_grad()):
        assert not mt.is_recording()


def test_a_scope_decorates_a_recursive_function_and_covers_constants_after_a_cut():
    @mt.scope("level")
    def target(x, depth):
        return target(x, depth - 1) if depth else 0.9 * x.detach()

    scope = target(leaf(1.0), 1)._node.scope
    assert (scope.name, scope.parent.name, scope.parent.parent) == ("level", "level", None)
