"""A chain of derivatives is a ladder: the function, and then a rung for each order."""

from collections.abc import Container
from typing import NamedTuple

from microtape.analysis.derivatives import gradient_in, live_leaves
from microtape.tracing.model import Pass, Trace

MAX_SMALL = 24  # ops of a function that one line can stand for


class Rung(NamedTuple):
    id: int  # the node that holds its value
    made: Pass | None  # None for the function
    members: list[int]  # its ops
    variable: int  # what it was differentiated by; for the function, what it will be


def rungs_of(trace: Trace) -> list[Rung]:
    """The function and its derivatives, or none if what is drawn does not end a chain."""
    if trace.mode == "forward" and trace.order:
        return tangent_rungs(trace)
    step, steps = last_step(trace), []
    while step is not None:
        made = step[1]
        if made.kind != "reverse" or len(made.outputs) != 1:
            return []
        steps.append(step)
        step = step_to(trace, made.parent, made.outputs[0])
    if not steps:
        return []
    _, first, variable = steps[-1]
    function = first.outputs[0]
    is_nameless = function not in trace.names and function not in trace.ends
    if is_nameless and trace.roles[function] == "total" and trace.inputs[function]:
        function = trace.inputs[function][0]  # `u.sum()` only says that `u` is an array
    rungs = [Rung(function, None, [], variable)]
    rungs += [Rung(id, made, [], variable) for id, made, variable in reversed(steps)]
    if has_other_derivatives(trace, rungs):
        return []
    by_pass = {rung.made: rung for rung in rungs}
    for id, (op, lane) in enumerate(zip(trace.ops, trace.made_in, strict=True)):
        if op is not None and not (lane and lane.added and lane not in by_pass):
            maker = lane or trace.made_in[trace.past_rearranging(id)]
            by_pass.get(maker, rungs[0]).members.append(id)
    return rungs


def has_other_derivatives(trace: Trace, rungs: list[Rung]) -> bool:
    """Whether several are drawn, as an option's Greeks are, of which the rungs show only some."""
    ends = {trace.past_rearranging(id) for id in trace.ends} - {rung.id for rung in rungs}
    return not (trace.is_tape or trace.order) and any(trace.made_in[id] for id in ends)


def tangent_rungs(trace: Trace) -> list[Rung]:
    passes = [made for made in trace.passes if made.added]
    if not passes or len(trace.outputs) != 1:
        return []
    variable = passes[0].targets[0]
    rungs = [Rung(trace.outputs[0], None, [], variable)]
    rungs += [Rung(made.gradients[made.outputs[0]], made, [], variable) for made in passes]
    for id, (op, lane) in enumerate(zip(trace.ops, trace.made_in, strict=True)):
        if op is not None:
            rungs[lane.order if lane and lane.added else 0].members.append(id)
    return rungs


def last_step(trace: Trace) -> tuple[int, Pass, int] | None:
    """The highest derivative that is drawn, with its pass and its variable."""
    for made in reversed(trace.passes):
        variables = (made.targets or live_leaves(trace)) if made.added else []
        if len(variables) > 1 and not made.targets:
            return None
        if variables and (id := gradient_in(trace, made, variables[0])) is not None:
            return id, made, variables[0]
    end = max(trace.outputs or trace.ends)
    return step_to(trace, trace.made_in[trace.past_rearranging(end)], end)


def step_to(trace: Trace, made: Pass | None, id: int) -> tuple[int, Pass, int] | None:
    """The gradient of a pass that this node is, or only sums or indexes."""
    if made is None:
        return None
    id = trace.past_rearranging(id)
    owners = [*made.targets, *trace.leaves, *made.gradients]
    return next(((id, made, x) for x in owners if made.gradients.get(x) == id), None)


def is_small_formula(trace: Trace) -> bool:
    """Whether the ladder alone shows the program: a few ops on single numbers, and nothing else."""
    rungs = rungs_of(trace)
    if not rungs or len(rungs) != len(trace.passes) + 1 or len(rungs[0].members) > MAX_SMALL:
        return False
    is_all_shown = trace.is_tape or {rung.id for rung in rungs}.issuperset(trace.ends)
    return is_all_shown and not any(trace.shapes)


def history(trace: Trace, id: int, stops: Container[int] = ()) -> list[int]:
    """A node and what it was made from, oldest first, going no further back than `stops`."""
    found, stack = set(), [id]
    while stack:
        if (id := stack.pop()) not in found:
            found.add(id)
            stack += () if id in stops else trace.inputs[id]
    return sorted(found)
