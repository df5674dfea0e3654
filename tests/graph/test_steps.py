"""Stepping through the passes."""

import numpy as np
import pytest

import microtape as mt
from microtape.graph.steps import Steps
from tests.graph.programs import lanes_example, random_program
from tests.helpers import check, leaf


def steps_of(y, order=1, wrt=None):
    return Steps(mt.Graph.of(y, order, wrt)._snapshot)


@pytest.mark.parametrize("seed", range(40))
def test_stepped_gradients_equal_those_of_backward(seed):
    y, made = random_program(seed)
    steps = steps_of(y)
    snap, sums, complete = steps.snapshot, {}, set()
    for number, step in enumerate(steps):
        if step.kind == "forward":
            continue
        assert step.target not in complete
        assert step.consumer is None or step.consumer in complete
        part = (
            np.zeros(snap.engine[step.target].shape) if step.part is None else snap.value(step.part)
        )
        sums[step.target] = sums.get(step.target, 0) + part
        if step.total is not None:
            check(snap.value(step.total), sums[step.target])
        if step.complete:
            complete.add(step.target)
        if (local := steps.local(number)) is not None:
            check(snap.value(step.raw), snap.value(step.upstream) * local[1])
        assert all(steps.narrate(number))
    y.backward()
    for tensor in made:
        if tensor.grad is not None:
            check(sums[snap.subject.find(tensor)], tensor.grad.numpy())


@pytest.mark.parametrize("seed", range(10))
def test_no_node_appears_before_its_inputs(seed):
    y, _ = random_program(seed, length=8)
    steps = steps_of(y, 3, wrt=mt.Graph.of(y)._snapshot.subject.leaves[-1:])
    for id, inputs in enumerate(steps.snapshot.inputs):
        assert all(steps.appears(source) <= steps.appears(id) < len(steps) for source in inputs)
    for number, step in enumerate(steps):
        made = (step.upstream, step.raw, step.part, step.total, step.gradient)
        assert all(steps.appears(id) <= number for id in made if id is not None)


def test_a_step_reads_upstream_times_local():
    loss, *_ = lanes_example()
    steps = steps_of(loss)
    told = {steps.narrate(number) for number in range(len(steps))}
    assert ("Compute u", "w × x", "2 × 1.5 = 3", "") in told
    assert (
        "The rule of h (sin) sends to u",
        "∂L/∂h × cos(u)",
        "2.25 × −0.99 = −2.227",
        "∂L/∂u = −2.227 is complete",
    ) in told


def test_a_shared_node_waits_for_its_other_consumer():
    x = leaf(1.0, name="x")
    slow = mt.exp(x)
    slow.name = "slow"
    steps = steps_of(slow + x)
    (number,) = [n for n, step in enumerate(steps) if step.waiting]
    assert steps.narrate(number).status == "Sum so far 1; x still waits for slow"


def test_broadcasting_is_told():
    b = leaf(2.0, name="b")
    steps = steps_of(b * np.array([1.0, 2.0]))
    assert steps.narrate(-1).numbers.endswith("[1, 2], summed to 3 to undo broadcasting")


@pytest.mark.parametrize("mix", [lambda m: m @ np.ones((2, 2)), lambda m: m.T])
def test_a_rule_that_mixes_elements_has_no_local_factor(mix):
    steps = steps_of(mix(leaf(np.eye(2))))
    assert steps.local(-1) is None
    assert "∂y/∂y" in steps.narrate(-1).formula
