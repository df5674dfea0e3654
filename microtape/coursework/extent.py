"""Which ops lie between a result and the values that it is differentiated by."""

from typing import NamedTuple

from microtape.analysis.derivatives import Wrt, live_leaves, resolved
from microtape.text.labels import Labels
from microtape.tracing.model import Trace

MAX_OPS = 1000


class Extent(NamedTuple):
    output: int
    goals: set[int]
    ops: list[int]  # whose values change with those of the goals
    flowing: set[int]  # the ops and goals that gradient reaches


def only_output(trace: Trace, caller: str) -> int:
    if trace.failure:
        raise ValueError(
            f"This tape ended in {trace.failure.kind}, so {caller} has no result to start from. "
            "mt.diagnose(tape) and mt.draw(tape) show where."
        )
    if not trace.outputs:
        raise ValueError(
            f"{caller} needs a result that requires grad. Make its inputs with requires_grad=True, "
            "and compute outside no_grad."
        )
    if len(trace.outputs) > 1:
        raise ValueError(f"{caller} takes one output, not {len(trace.outputs)}. Add them up first.")
    return trace.outputs[0]


def extent_of(trace: Trace, wrt: Wrt) -> Extent:
    output = only_output(trace, "derive")
    goals = set(resolved(trace, wrt) or live_leaves(trace))
    goals |= {
        version for id in goals for version in trace.versions.get(id, ()) if trace.tracked[version]
    }
    moving = set(goals)
    for id in range(min(goals, default=output), output + 1):
        inputs = trace.inputs[id]
        if trace.ops[id] and id not in trace.leaves and not moving.isdisjoint(inputs):
            is_known = all(i in moving or trace.value(i) is not None for i in inputs)
            moving.update([id] * (is_known and id not in trace.truncated))
            if not is_known and trace.tracked[id] and id not in trace.detached:
                raise ValueError(
                    f"{Labels(trace).with_op(id)} reads a value that was not kept. "
                    "Compute it again, and call derive before backward()."
                )
    needed, flowing, ops = {output}, {output}, []
    for id in range(output, -1, -1):
        is_computed = id not in trace.leaves and not moving.isdisjoint(trace.inputs[id])
        if id in needed and id in moving and is_computed:
            ops.append(id)
            needed.update(trace.inputs[id])
            if id in flowing and trace.roles[id] != "detach":
                flowing.update(i for i in trace.inputs[id] if i in moving and trace.tracked[i])
    if len(ops) > MAX_OPS:
        raise ValueError(
            f"There are {len(ops):,} ops on the way, and derive writes out at most {MAX_OPS:,}. "
            "Give a nearer wrt, such as the input of the last layer, or an earlier result."
        )
    return Extent(output, goals, ops[::-1], flowing)
