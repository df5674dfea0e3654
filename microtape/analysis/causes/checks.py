"""Which checks run, in which order, and which of their causes are worth reporting."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from microtape.analysis.arrays import has_complex, norm
from microtape.analysis.causes import constants, kinks, missing, objectives, updates
from microtape.analysis.causes.cancelling import cancelled, why_cancelled
from microtape.analysis.causes.cause import Cause
from microtape.analysis.causes.nonfinite import why_not_finite
from microtape.analysis.causes.refusals import refused
from microtape.analysis.causes.sizes import why_extreme
from microtape.analysis.causes.units import stuck_units
from microtape.analysis.causes.zeros import why_zero
from microtape.analysis.derivatives import grad_matches
from microtape.analysis.flow import UNKNOWN, Flow
from microtape.tracing.model import Op, Trace

MAX_ALIKE = 3  # findings of one kind at one op


def about_one(flow: Flow, x: int, own: Trace) -> list[Cause]:
    """`own` is the Trace of the tensor itself, which may have changed since the graph saw it."""
    now, versions = own.ends[0], flow.versions(x)
    if rebound := [c for c in updates.rebound(flow) if c.node == x or c.other in versions]:
        return rebound
    if not own.tracked[now]:
        return [missing.why_constant(own, now, is_output=False)._replace(node=x)]
    leaks = [cause for cause in constants.leaked(flow) if set(cause.victims) & set(versions)]
    target = flow.find(x)
    if flat := kinks.has_no_curvature(flow, x if target is None else target):
        return [flat]
    if target is None:
        return leaks or missing.why_unreached(flow, x, own)
    causes = [
        *(cause for cause in updates.scaled_leaves(flow) if cause.node == x),
        *leaks,
        *updates.accumulated(flow, [target]),
        *about_the_loss(flow),
        *about_numbers(flow, [target], is_asked=True),
    ]
    # With something else wrong, "call backward" would be beside the point.
    unstored = missing.why_not_stored(flow, target)
    is_moot = causes or missing.is_unnamed(flow)
    return causes + [cause for cause in unstored if not is_moot or cause.kind != "no_pass"]


def about_all(flow: Flow) -> list[Cause]:
    trace = flow.trace
    lost = [*updates.rebound(flow), *(list(constants.leaked(flow)) or missing.lost_on_a_tape(flow))]
    fixed = [missing.why_constant(trace, y, True) for y in flow.outputs if not trace.tracked[y]]
    return [
        *(lost or fixed or missing.left_out(flow)),
        *updates.scaled_leaves(flow),
        *updates.accumulated(flow, flow.reached_leaves),
        *updates.cleared_unused(flow),
        *about_every_leaf(flow),
    ]


def about_every_leaf(flow: Flow) -> list[Cause]:
    """What the graph alone shows. Pictures mark these."""
    return about_the_loss(flow) + about_numbers(flow, flow.reached_leaves, is_asked=False)


def about_the_loss(flow: Flow) -> list[Cause]:
    return [
        *objectives.all_pairs(flow),
        *objectives.squashed_twice(flow),
        *constants.idle_terms(flow),
        *kinks.flat_derivatives(flow),
    ]


def about_numbers(flow: Flow, targets: list[int], is_asked: bool) -> list[Cause]:
    """`is_asked` if the user named the target. Once there is a NaN, the rest means little."""
    # After a real pass that ran to its end, a rule that raises only stops the look: see `asides`.
    failed = () if flow.trace.filled_grad else refused(flow, targets)
    if causes := [*why_not_finite(flow, targets), *failed]:
        return causes
    gets_nothing = targets and all(flow.reached[x] is None for x in targets)
    if gets_nothing and (flat := kinks.has_no_curvature(flow, targets[0])):
        return [flat]
    ends = cancelled(flow, targets)
    rest = [x for x in targets if x not in ends]
    return [
        *why_cancelled(flow, ends, is_total=not rest),
        *stuck_units(flow, rest),
        *why_zero(flow, rest, is_asked),
        *why_extreme(flow, rest, is_asked),
        *only_in_grad(flow, targets),
    ]


def only_in_grad(flow: Flow, targets: list[int]) -> Iterator[Cause]:
    """A `.grad` that is not finite, for a reason that the replayed pass does not show."""
    for x in targets:
        stored = flow.trace.stored.get(x)
        if stored and stored.grad is not None and not math.isfinite(size := norm(stored.grad)):
            reason = "earlier_pass"
            if flow.size(x) == UNKNOWN:
                reason = "cause_unknown" if flow.refusals else "cause_freed"
            yield Cause("nan" if math.isnan(size) else "infinite", reason, x)


def shortlist(flow: Flow, causes: Iterable[Cause]) -> tuple[list[Cause], bool]:
    """A few of each sort, in their order, and whether there are more."""
    alike: dict[tuple[str, Op], set[int]] = defaultdict(set)
    kept = []
    for cause in causes:
        seen = alike[cause.kind, flow.op(cause.node)]
        if len(seen) < MAX_ALIKE and cause.node not in seen:
            kept.append(cause)
        seen.add(cause.node)
    return kept, any(len(seen) > MAX_ALIKE for seen in alike.values())


def asides(flow: Flow, x: int | None, is_healthy: bool) -> Iterator[Cause]:
    """What is no fault, but may be what the user is looking for."""
    trace, y = flow.trace, flow.outputs[0]
    if trace.roles[y] != "failed" and has_complex(trace, y) and y not in trace.seeds:
        yield Cause("", "complex_output", y)
    if flow.refusals and trace.filled_grad:
        id, error = next(iter(flow.refusals.items()))
        yield Cause("", "rule_failed_again", id, error=error)
    if not flow.refusals and any(flow.size(id) == UNKNOWN for id in flow.reached_leaves):
        yield Cause("", "unchecked", y)
    if not is_healthy:
        return
    targets = flow.reached_leaves if x is None else [x]
    yield Cause("", "checked", y, targets)
    if x is None:
        behind = [id for id in trace.leaves if id in trace.detached and flow.find(id) is None]
        if behind:
            yield Cause("", "all_cut", y, list({flow.versions(id)[0]: 0 for id in behind}))
        if idle := [id for id in flow.idle_leaves if id in trace.parameters and id not in behind]:
            yield Cause("", "idle", idle[0], idle)
    else:
        yield from missing.why_not_stored(flow, flow.find(x) or x)
        if any(cause.kind == "detached" for cause in missing.cuts_after(flow, x)):
            yield Cause("", "some_cut", x)
    for leak in trace.surroundings.leaks if trace.surroundings else ():
        if (x is None or x in leak.leaves) and constants.matters(flow, leak.entry):
            yield constants.leak_cause(leak, "held_fixed", [])._replace(kind="")
    for id in [id for id in targets if id in trace.stored and trace.stored[id].passes > 1][:1]:
        if not trace.stored[id].is_applied and grad_matches(trace, id) is False:
            yield Cause("", "several_passes", id, numbers={"count": trace.stored[id].passes})
    hides = any(
        trace.shapes[id] or id in trace.why_constant for id in flow.users if not trace.inputs[id]
    )
    if x is None and not trace.is_tape and hides:
        yield Cause("", "ask_again", y)
