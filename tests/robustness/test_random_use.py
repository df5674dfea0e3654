"""Passes, accumulators, hooks, streams, tapes and pictures in random order, against `model`."""

import contextlib
import dataclasses
import gc
import itertools
import math
import operator
import sys
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import microtape as mt
from tests.helpers import check, leaf
from tests.robustness import model

# On tensors; then on floats, the value and a slope for each input.
OPS = [
    (operator.sub, lambda a, b: (a - b, 1, -1)),
    (operator.mul, lambda a, b: (a * b, b, a)),
    (lambda a, b: mt.sin(a) + b[...], lambda a, b: (math.sin(a) + b, math.cos(a), 1)),
    (lambda a, b: a.detach() * b, lambda a, b: (a * b, None, a)),
]
picks = st.integers(0, 30)
seeds = st.sampled_from([1.0, -0.5])


@dataclasses.dataclass
class Twin:
    """A tensor whose elements are all `value`, and its place in the model if it is tracked."""

    tensor: mt.Tensor
    value: float
    place: model.Place | None


class RandomUse(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.twins, self.hooks, self.hook_calls = [], [], 0
        self.collector = self.tape = None
        self.seen = weakref.WeakSet()  # nodes and accumulators

    def teardown(self):
        for block in (self.collector, self.tape):
            if block is not None:
                block.__exit__(None, None, None)
        if sys.exception() is None:  # or its traceback would hold tensors
            self.twins = self.hooks = self.tape = block = None
            gc.collect()
            assert not list(self.seen)

    def tracked(self, pick):
        """Counted from the newest, because small picks are the likeliest."""
        twins = [twin for twin in self.twins if twin.place]
        return twins[-1 - pick % len(twins)]

    def fresh(self):
        return [twin for twin in self.twins if not (twin.place and twin.place.spent)]

    def from_the_end(self, position):
        return len(self.fresh()) - 1 - position

    def full(self, value):
        return np.full(self.shape, value)

    def expect(self, tensor, value):
        if value is None:
            assert tensor is None
        else:
            check(tensor, self.full(value), rtol=1e-7)

    @contextlib.contextmanager
    def passing(self, ops, spends):
        """A pass over `ops` is refused if one is spent, and must not be if none is."""
        states = {place.spent for place in ops}
        try:
            yield
        except RuntimeError as error:
            assert "retain_graph" in str(error) and states & {True, None}
        else:
            assert True not in states
            for place in ops:
                place.spent = spends

    # Building

    # 70 elements are enough to be freed.
    @initialize(shape=st.sampled_from([(), (2,), (70,)]), how=st.sampled_from(["write", "add"]))
    def start(self, shape, how):
        self.shape = shape
        for value in (0.5, -0.8):
            place = model.Place(is_leaf=True, keeps=True)
            self.twins.append(Twin(leaf(self.full(value)), value, place))
        self.attach(0, how)
        self.compute([(OPS[1], 0, 1), (OPS[2], 0, 1)], True)

    @rule(
        steps=st.lists(st.tuples(st.sampled_from(OPS), picks, picks), min_size=1, max_size=3),
        recording=st.sampled_from([True, True, True, False]),
    )
    def compute(self, steps, recording):
        for (on_tensors, on_floats), *chosen in steps:
            fresh = self.fresh()
            inputs = [fresh[-1 - pick % len(fresh)] for pick in chosen]
            value, *slopes = on_floats(*[twin.value for twin in inputs])
            if abs(value) > 10:
                continue
            with mt.enable_grad() if recording else mt.no_grad():
                tensor = on_tensors(*[twin.tensor for twin in inputs])
            pairs = zip([twin.place for twin in inputs], slopes, strict=True)
            edges = [(place, slope) for place, slope in pairs if place and slope is not None]
            place = model.Place(slopes=edges) if edges and recording else None
            self.twins.append(Twin(tensor, value, place))

    @rule(which=st.integers(0, 1))
    def update(self, which):
        self.twins[which].tensor.data *= -0.9
        self.twins[which].value *= -0.9

    @rule(pick=picks)
    def overwrite(self, pick):
        twin = self.tracked(pick)
        twin.tensor.data = twin.value = 0.5 * twin.value + 0.1

    @rule(pick=picks, other=picks, how=st.sampled_from(["number", "tensor", "add"]))
    def assign_grad(self, pick, other, how):
        twin, given = self.tracked(pick), self.tracked(other)
        if how == "add" and twin.place.grad is not None:
            twin.tensor.grad += given.tensor
            twin.place.grad += given.value
        else:
            twin.tensor.grad = given.value if how == "number" else given.tensor
            twin.place.grad = given.value

    @rule(pick=picks)
    def let_go(self, pick):
        if len(self.twins) > 2:
            del self.twins[2 + pick % (len(self.twins) - 2)]

    # Choosing what is kept

    @rule(pick=picks, how=st.sampled_from(["write", "add", "null"]))
    def attach(self, pick, how):
        twin = self.tracked(pick)
        twin.tensor.attach_grad(how)
        twin.place.keeps, twin.place.overwrites = how != "null", how == "write"
        twin.place.attached, twin.place.grad = True, 0.0

    @rule(pick=picks, how=st.sampled_from(["retain_grad", "drop_grad", "zero_grad"]))
    def mark(self, pick, how):
        twin = self.tracked(pick)
        getattr(twin.tensor, how)()
        if how == "retain_grad":
            twin.place.keeps, twin.place.overwrites = True, False
        else:
            twin.place.grad = None
        if how == "drop_grad":
            twin.place.keeps = twin.place.attached = False

    @rule(
        pick=picks,
        factor=st.sampled_from([1.0, 2.0]),
        nests=st.booleans(),
        through_numpy=st.booleans(),
    )
    def hook(self, pick, factor, nests, through_numpy):
        def scale(gradient):
            self.hook_calls += 1
            if nests:
                with mt.enable_grad():
                    other = leaf(3.0)
                    (other * other).backward()
                check(other.grad, 6.0)
            assert gradient.shape == twin.tensor.shape  # which also ties a cycle
            if factor == 1:
                return None
            return (gradient.numpy() if through_numpy else gradient) * factor

        twin = self.tracked(pick)
        self.hooks.append((twin.tensor.register_hook(scale), twin.place, factor))
        twin.place.hook_factors.append(factor)

    @precondition(lambda self: self.hooks)
    @rule()
    def unhook(self):
        handle, place, factor = self.hooks.pop(0)
        handle.remove()
        place.hook_factors.remove(factor)

    @rule(start_over=st.booleans())
    def collect(self, start_over):
        if self.collector is None:
            self.collector = mt.GradientCollector().__enter__()
        elif start_over:
            self.collector.zero_gradients()
        else:
            self.collector = self.collector.__exit__(None, None, None)
            return
        for twin in self.twins:
            if twin.place:
                twin.place.forget()

    @rule()
    def switch_tape(self):
        self.tape = mt.record().__enter__() if self.tape is None else self.tape.__exit__()

    # Passes

    @rule(pick=picks, seed=seeds, retain=st.booleans(), record=st.booleans())
    def backward(self, pick, seed, retain, record):
        y = self.tracked(pick)
        with self.passing(model.ops_between(y.place), not retain):
            y.tensor.backward(self.full(seed), retain, record)
            for place, gradient in model.gradients(y.place, seed)[1].items():
                place.store(gradient, self.collector is not None)

    @rule(which=st.integers(0, 1), seed=seeds)
    def train(self, which, seed):
        """A fresh graph straight on the leaves, so that passes often meet in one `.grad`."""
        self.compute([(OPS[2], self.from_the_end(which), self.from_the_end(0))], True)
        self.backward(0, seed, False, False)

    @rule(pick=picks, other=picks, seed=seeds, retain=st.booleans())
    def grad(self, pick, other, seed, retain):
        y, x = self.tracked(pick), self.tracked(other)
        with self.passing(model.ops_between(y.place, x.place), not retain):
            found = mt.grad(y.tensor, x.tensor, self.full(seed), retain, allow_unused=True)
            self.expect(found, model.gradients(y.place, seed)[1].get(x.place))

    @rule(pick=picks, other=picks, seed=seeds)
    def record_two_gradients(self, pick, other, seed):
        """Each is right under any hooks, and is a node of its own."""
        y, xs = self.tracked(pick), [self.twins[0], self.tracked(other)]
        wanted = model.gradients(y.place, seed)[1]
        if xs[0] is xs[1] or not all(x.place in wanted for x in xs):
            return
        ops = [place for x in xs for place in model.ops_between(y.place, x.place)]
        if all(place.spent is False for place in ops):
            found = mt.grad(y.tensor, [x.tensor for x in xs], self.full(seed), create_graph=True)
            for x, gradient in zip(xs, found, strict=True):
                self.expect(gradient, wanted[x.place])
                self.seen.add(gradient._node)
            assert found[0]._node is not found[1]._node

    @rule(pick=picks, other=picks, error=st.sampled_from([KeyError, KeyboardInterrupt]))
    def fail(self, pick, other, error):
        def refuse(gradient):
            raise error

        y, x = self.tracked(pick), self.tracked(other)
        if x.place in model.behind(y.place):
            with self.passing(model.ops_between(y.place), None):  # noqa: SIM117
                with x.tensor.register_hook(refuse), pytest.raises(error):
                    y.tensor.backward(self.full(1.0))

    @rule(pick=picks, count=st.sampled_from([0, 1, 2, None]), partial=st.booleans())
    def stream(self, pick, count, partial):
        y = self.tracked(pick)
        sums, hooked = model.gradients(y.place, 1.0)
        wanted = sums if partial else hooked
        twins = {twin.tensor: twin for twin in self.twins if twin.place in wanted}
        totals = {}
        with self.passing(model.ops_between(y.place), True if count is None else None):
            stream = mt.iter_gradients(y.tensor, self.full(1.0), partial)
            for tensor, gradient in itertools.islice(stream, count):
                assert mt.is_recording() and (partial or tensor not in totals)
                totals[tensor] = totals.get(tensor, 0) + gradient
                if tensor.is_leaf:
                    self.update(int(tensor is self.twins[1].tensor))
            for tensor, twin in twins.items():
                if count is None:
                    assert (tensor in totals) == (twin.place.is_leaf or twin.place.keeps)
                if tensor in totals and (count is None or not partial):
                    self.expect(totals[tensor], wanted[twin.place])

    # Looking, which the model ignores

    @rule(pick=picks, how=st.sampled_from(["graph", "graph", "explain", "diagnose", "draw"]))
    def look(self, pick, how):
        y, x = self.tracked(pick), self.twins[pick % 2]
        calls = self.hook_calls
        mt.Graph.of(self.tape if self.tape else y.tensor).nodes  # noqa: B018
        if x.place in model.behind(y.place):
            if how == "graph":
                assert max(n.order for n in mt.Graph.of(y.tensor, 2, x.tensor).nodes) >= 1
            elif how == "draw":
                assert "order-1" in mt.draw(y.tensor, order=1).svg
            else:
                assert str(getattr(mt, how)(y.tensor, x.tensor))
        assert self.hook_calls == calls

    @invariant()
    def agrees_with_the_model(self):
        assert mt.is_recording()
        for twin in self.twins:
            self.expect(twin.tensor, twin.value)
            assert twin.tensor.requires_grad == (twin.place is not None)
            with warnings.catch_warnings(action="ignore"):  # for unretained intermediates
                gradient = twin.tensor.grad
            self.expect(gradient, twin.place.grad if twin.place else None)
            nodes = [t._node for t in (twin.tensor, gradient) if t is not None]
            self.seen.update(nodes + [node.accumulator for node in nodes if node.accumulator])


def test_random_use_follows_the_rules():
    run_state_machine_as_test(
        RandomUse,
        settings=settings(
            max_examples=80,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
