"""Every op can be worded, stepped through and differentiated in a picture."""

import pytest

import microtape as mt
from microtape._engine import use_shortcuts
from microtape.graph.folding import Folding, View
from microtape.graph.steps import Steps
from microtape.render.dot import to_dot
from microtape.render.scene import Scene
from tests.helpers import check, leaf
from tests.ops.table import all_cases

ONE_FOR_EACH_OP = {case.name: case for case in reversed(all_cases()) if case.inputs}


def worded(case):
    inputs = [leaf(array) for array in case.draw()]
    with mt.record() as tape:
        y = (
            sum(mt.sum(result * 1.0) for result in case.run(case.function, inputs))
            + inputs[0].sum()
        )
    snap = mt.Graph.of(tape, order=2, wrt=inputs[0])._snapshot
    slope = snap.first_pass.gradients[snap.wrt[0]]
    check(snap.value(slope), mt.grad(y, inputs[0]).numpy())
    steps = Steps(snap)
    told = [steps.narrate(number) for number in range(len(steps))]
    return to_dot(Scene(snap, Folding(snap, View()), {}).lanes), told


@pytest.mark.parametrize("case", ONE_FOR_EACH_OP.values(), ids=str)
def test_an_op_reads_the_same_with_and_without_shortcuts(case):
    fast = worded(case)
    use_shortcuts(False)
    try:
        assert worded(case) == fast
    finally:
        use_shortcuts(True)
