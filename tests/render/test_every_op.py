"""Every op can be worded, stepped through and differentiated in a picture."""

import pytest

import microtape as mt
from microtape._engine import use_shortcuts
from microtape.analysis.folding import Folding, View
from microtape.analysis.timeline import Steps
from microtape.render.dot import to_dot
from microtape.render.lane_scene import Scene
from microtape.text.narration import narrate
from tests.helpers import check, leaf
from tests.ops.table import all_cases
from tests.programs import labels_of

ONE_FOR_EACH_OP = {case.name: case for case in reversed(all_cases()) if case.inputs}


def worded(case):
    inputs = [leaf(array) for array in case.draw()]
    with mt.record() as tape:
        y = (
            sum(mt.sum(result * 1.0).real for result in case.run(case.function, inputs))
            + inputs[0].sum()
        )
    labels = labels_of(tape, order=2, wrt=inputs[0])
    trace = labels.trace
    slope = trace.first_pass.gradients[trace.wrt[0]]
    check(trace.value(slope), mt.grad(y, inputs[0]).numpy())
    told = [narrate(labels, step) for step in Steps(trace)]
    return to_dot(Scene(labels, Folding(trace, View()), {}).lanes), told


@pytest.mark.parametrize("case", ONE_FOR_EACH_OP.values(), ids=str)
def test_an_op_reads_the_same_with_and_without_shortcuts(case):
    fast = worded(case)
    use_shortcuts(False)
    try:
        assert worded(case) == fast
    finally:
        use_shortcuts(True)
