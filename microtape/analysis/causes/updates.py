"""Mistakes in the training loop around a graph: how parameters are made, cleared and updated."""

from collections.abc import Iterator

import numpy as np

from microtape.analysis.causes.cause import Cause
from microtape.analysis.derivatives import grad_matches
from microtape.analysis.flow import Flow
from microtape.tracing.dataflow import rebinds
from microtape.tracing.model import Trace

RESCALING = ("product", "quotient", "addition", "difference", "reshape", "cast")


def rebound(flow: Flow) -> Iterator[Cause]:
    """`w = w - step`. The same sum under another name, such as a look-ahead, is no mistake."""
    found = [*rebound_constants(flow), *rebound_results(flow), *rebound_before_backward(flow)]
    latest = {cause.line or cause.node: cause for cause in found}  # a loop makes many
    return iter(latest.values())


def rebound_constants(flow: Flow) -> Iterator[Cause]:
    trace = flow.trace
    for id, why in trace.why_constant.items():
        # A step up the gradient may well be an attack on an input, which is then just data.
        is_descent = why.op.role == "difference" or not trace.outputs
        if is_descent and is_in_use(flow, id) and (cause := from_rebinding(trace, id)):
            yield cause


def is_in_use(flow: Flow, id: int) -> bool:
    """As opposed to what only a tape has kept, since the program made a new leaf of it."""
    is_held = flow.trace.surroundings is not None and id in flow.trace.surroundings.held
    return is_held or id in flow.reached or id in flow.users or id in flow.outputs


def from_rebinding(trace: Trace, id: int) -> Cause | None:
    """The cause for a constant that stems from `w = w - step` under `no_grad`."""
    why = trace.why_constant.get(id)
    if why is None or why.kind != "update" or (site := why.site) is None:
        return None
    # With no source text, the bytecode still tells which variable gets the result.
    old = None if why.source is None else trace.former_names.get(why.source)
    if not (rebinds(site) if site.syntax else site.variable and old in (None, site.variable)):
        return None
    reason = "rebound_constant" if trace.sites[id] is site else "from_rebound"
    return Cause("rebound", reason, id, other=why.source, line=site.source)


def rebound_results(flow: Flow) -> Iterator[Cause]:
    trace, around = flow.trace, flow.trace.surroundings
    steps = {id for id, why in trace.why_constant.items() if why.kind == "stored_gradient"}
    for id in range(trace.recorded) if steps and around else ():
        if trace.roles[id] not in ("difference", "addition") or id in trace.retained:
            continue
        (old, step), site = trace.inputs[id], trace.sites[id]
        if step not in steps or not trace.tracked[id] or old not in flow.leaves:
            continue
        if not (around and is_in_use(flow, id)):
            continue
        has_lost_its_leaf = old in around.orphans and id in around.held
        is_ascent = trace.roles[id] == "addition" and not trace.parameters.isdisjoint(flow.reached)
        if (rebinds(site) or has_lost_its_leaf) and (old in trace.parameters or not is_ascent):
            reason = "rebound_result" if old in around.orphans else "rebound_copy"
            yield Cause("rebound", reason, id, other=old, line=site.source if site else None)


def rebound_before_backward(flow: Flow) -> Iterator[Cause]:
    """Steps from `mt.grad` need no leaf, until a `backward()` fills no `.grad` that can be read."""
    trace, around = flow.trace, flow.trace.surroundings
    if not (around and trace.filled_grad and around.orphans.issuperset(flow.reached_leaves)):
        return
    if not trace.retained.isdisjoint(flow.reached):
        return
    for id in sorted(around.held.intersection(flow.reached)):
        start = id
        while is_a_rebinding_step(trace, start):
            start = trace.inputs[start][0]
        if start != id and start in flow.leaves and (site := trace.sites[id]):
            yield Cause("rebound", "rebound_result", id, other=start, line=site.source)


def is_a_rebinding_step(trace: Trace, id: int) -> bool:
    if trace.roles[id] not in ("difference", "addition"):
        return False
    why = trace.why_constant.get(trace.inputs[id][-1])
    return why is not None and why.kind == "gradient" and rebinds(trace.sites[id])


def scaled_leaves(flow: Flow) -> Iterator[Cause]:
    """`w = randn(requires_grad=True) * 0.01`: the leaf that gets the gradient has no variable."""
    trace, around = flow.trace, flow.trace.surroundings
    for leaf in sorted(around.orphans.intersection(flow.reached)) if around else ():
        id, start = leaf, trace.sites[leaf]
        while around and start and id not in around.held and len(flow.consumers(id)) == 1:
            [id] = flow.consumers(id)
            site = trace.sites[id]
            is_beside = site and (site.statement == start.statement or rebinds(site))
            if not (is_beside and is_rescaling(flow, id)) or id in flow.outputs:
                break
            if id in around.held and id not in trace.retained:
                yield Cause("not_retained", "scaled_leaf", id)


def is_rescaling(flow: Flow, id: int) -> bool:
    trace, role = flow.trace, flow.trace.roles[id]
    others = [source for source in trace.inputs[id] if not trace.tracked[source]]
    if len(others) != len(trace.inputs[id]) - 1 or any(
        other in trace.why_constant for other in others
    ):
        return False
    return role in RESCALING and not any(trace.shapes[other] for other in others)


def accumulated(flow: Flow, targets: list[int]) -> Iterator[Cause]:
    """One old pass may linger unused, as a generator's does in its critic. Two are a habit."""
    trace = flow.trace
    kept = {id: trace.stored[id] for id in flow.reached_leaves if id in trace.stored}
    is_everywhere = all(stored.carried and id not in trace.updated for id, stored in kept.items())
    if any(map(flow.is_optimized, flow.idle_leaves)):  # the pass was meant for those
        is_everywhere = False
    victims = [
        x
        for x in targets
        if (stored := kept.get(x))
        and stored.carried
        and (is_everywhere or stored.carried + stored.is_applied > 1)
        and stored.grad is not None
        and stored.grad.any()
        and not grad_matches(trace, x)
    ]
    if victims:
        numbers = {"count": kept[victims[0]].carried + 1}
        yield Cause(
            "accumulated", "accumulated", victims[0], victims, numbers=numbers, line=flow.line
        )


def cleared_unused(flow: Flow) -> Iterator[Cause]:
    """`zero_grad()` came between `backward()` and the update."""
    trace = flow.trace
    inputs = {id for made in trace.passes if not made.added for id in made.targets}
    kept = {id: trace.stored[id] for id in flow.reached_leaves if id in trace.stored}
    weights = [id for id in kept if id not in inputs] or list(kept)
    are_empty = not any(kept[id].is_freed or np.any(kept[id].grad) for id in weights)
    victims = [id for id in weights if flow.size(id) > 0]
    if trace.filled_grad and victims and are_empty and not any(s.is_applied for s in kept.values()):
        yield Cause("cleared", "cleared_unused", victims[0], victims, line=flow.line)
