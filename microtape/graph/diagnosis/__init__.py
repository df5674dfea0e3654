"""`mt.diagnose`: why a gradient is None, zero, NaN, infinite, vanishing or exploding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from microtape._engine import Node, Tensor
from microtape.autograd.tape import Tape
from microtape.graph.diagnosis.findings import Diagnosis, Finding
from microtape.graph.diagnosis.flow import UNKNOWN, Cause, Flow, listed, norm, op_name, subject_of
from microtape.graph.diagnosis.missing import (
    cuts_after,
    escapes_after,
    why_constant,
    why_not_stored,
    why_unreached,
)
from microtape.graph.diagnosis.nonfinite import why_not_finite
from microtape.graph.diagnosis.sizes import why_extreme
from microtape.graph.diagnosis.units import healthy_crowds, stuck_units
from microtape.graph.diagnosis.zeros import why_zero
from microtape.graph.public import Graph
from microtape.graph.snapshot import Snapshot
from microtape.graph.subject import Drawable
from microtape.graph.table import collector_paused

MAX_ALIKE = 3  # findings of one kind at one op
MAX_STRAYS = 20  # leaves of a tape that are checked for a lost link
KEEP_VALUES = "Diagnose before backward(), or give that retain_graph=True."


def diagnose(y: Drawable, x: Tensor | None = None) -> Diagnosis:
    """Say why the gradient of `y` for `x` is None, zero, NaN, infinite, vanishing or exploding.

    `y` is a tensor or a tape. Without `x`, every leaf is checked, and what healthy programs do
    on purpose, such as a detach, is passed over. The result is a list of findings, each with
    `.kind`, `.node`, `.message` and `.source`. It is empty if all is well. Nothing is changed.

    >>> x = mt.tensor([0.0, 0.0], requires_grad=True)
    >>> y = mt.sqrt(mt.sum(x * x))
    >>> [(finding.kind, finding.node.op) for finding in mt.diagnose(y)]
    [('infinite', 'sqrt'), ('nan', 'multiply')]
    """
    if x is not None and not isinstance(x, Tensor):
        raise TypeError(
            f"diagnose takes one tensor as x, not {type(x).__name__}. "
            "Leave x out to check every parameter."
        )
    with collector_paused(), np.errstate(all="ignore"):
        flow = Flow(Snapshot(subject_of(y), order=1), x)
        if isinstance(y, Tape):
            flow.escapes = {entry.node: entry.source for entry in y._entries if entry.escape}
        if x is None:
            lost = list(lost_on_a_tape(flow)) if isinstance(y, Tape) else []
            causes = [*(lost or about_the_output(flow)), *about_every_leaf(flow)]
        else:
            causes = list(about_one(flow, x._node))
        count = len({(cause.kind, cause.node.serial) for cause in causes})
        causes = shortlist(causes)
        remarks = ["There are more like these."] if count > len(causes) else []
        remarks += remarks_on(flow, x, is_healthy=not causes)
    return Diagnosis((finding_for(flow, cause) for cause in causes), remarks)


def marked(snapshot: Snapshot) -> dict[int, Cause]:
    """The finding for each node that a picture should point at, by id."""
    if snapshot.first_pass is None or snapshot.wrt:
        try:
            snapshot = Snapshot(snapshot.subject, order=1)
        except np.linalg.LinAlgError:  # no derivative exists, but the forward picture does
            return {}
    with np.errstate(all="ignore"):
        causes = [cause for cause in about_every_leaf(Flow(snapshot)) if cause.mark]
    return {snapshot.ids[cause.node.serial]: cause for cause in reversed(causes)}  # the first wins


def about_one(flow: Flow, x: Node) -> Iterator[Cause]:
    target = flow.find(x) if x.tracked else None
    if target is not None:
        causes = list(about_numbers(flow, [target], is_asked=True))
        yield from causes
        # With something wrong in the numbers, "call backward" would be beside the point.
        yield from (c for c in why_not_stored(flow, target) if not causes or c.kind != "no_pass")
    elif not x.tracked:
        yield why_constant(x, flow.name(x), is_output=False)
    else:
        yield from why_unreached(flow, x)


def about_the_output(flow: Flow) -> Iterator[Cause]:
    return (why_constant(y, flow.name(y), is_output=True) for y in flow.outputs if not y.tracked)


def about_every_leaf(flow: Flow) -> Iterator[Cause]:
    return about_numbers(flow, [node for node in flow.completions if node.leaf], is_asked=False)


def lost_on_a_tape(flow: Flow) -> Iterator[Cause]:
    """Leaves that get no gradient, because their numbers left the graph."""
    reached = {node.account for node in flow.completions}
    leaves = (flow.snapshot.engine[id] for id in flow.snapshot.leaves)
    for x in [leaf for leaf in leaves if leaf.account not in reached][:MAX_STRAYS]:
        if not any(cuts_after(flow, x)):
            yield from escapes_after(flow, x)


def about_numbers(flow: Flow, targets: list[Node], is_asked: bool) -> Iterator[Cause]:
    not_finite = list(why_not_finite(flow, targets))
    yield from not_finite
    if not not_finite:  # once there is a NaN, the rest means little
        yield from stuck_units(flow, targets)
        zeros = why_zero(flow, targets)
        yield from zeros if is_asked else worth_reporting(flow, targets, zeros)
        yield from why_extreme(flow, targets, is_asked)
        yield from only_in_grad(flow, targets)


def worth_reporting(flow: Flow, leaves: list[Node], zeros: Iterable[Cause]) -> Iterator[Cause]:
    """A healthy graph has some zeros: a blank pixel's weight, a branch not taken, an idle relu."""
    all_are_zero = all(flow.size(leaf) == 0 for leaf in leaves)
    crowds = healthy_crowds(flow)
    for cause in zeros:
        if cause.kind == "zero":
            is_normal = cause.mark != "zero weights"
        else:
            is_normal = op_name(cause.node) in crowds and not cause.node.shape
        if all_are_zero or not is_normal:
            yield cause


def only_in_grad(flow: Flow, targets: list[Node]) -> Iterator[Cause]:
    """A `.grad` that is not finite, for a reason that the replayed pass does not show."""
    for target in targets:
        grad = None if target.account is None else target.account.grad
        value = None if grad is None else grad._node.value
        if value is None or np.isfinite(size := norm(value)):
            continue
        kind, word = ("nan", "NaN") if np.isnan(size) else ("infinite", "infinite")
        what = f"The .grad of {flow.name(target)} is {word}"
        if flow.size(target) == UNKNOWN:
            what += ", but the pass freed the values that would show why."
            yield Cause(kind, target, "", what, KEEP_VALUES)
        else:
            what += ", but not because of this graph: an earlier pass left that there."
            yield Cause(kind, target, "", what, "Call zero_grad() before each backward().")


def shortlist(causes: list[Cause]) -> list[Cause]:
    """A few of each sort, in their order."""
    alike: dict[tuple[str, str], set[int]] = defaultdict(set)
    kept = []
    for cause in causes:
        listed_already = alike[cause.kind, op_name(cause.node)]
        if len(listed_already) < MAX_ALIKE and cause.node.serial not in listed_already:
            listed_already.add(cause.node.serial)
            kept.append(cause)
    return kept


def remarks_on(flow: Flow, x: Tensor | None, is_healthy: bool) -> Iterator[str]:
    """What is no fault, but may be what the user is looking for."""
    snapshot = flow.snapshot
    if any(flow.size(node) == UNKNOWN for node in flow.completions if node.leaf):
        yield f"The pass freed large values, so not all could be checked. {KEEP_VALUES}"
    if not is_healthy:
        return
    if x is None:
        behind = [snapshot.engine[id] for id in snapshot.leaves if id in snapshot.detached]
        reached = {node.account for node in flow.completions}
        names = list(dict.fromkeys(flow.name(n) for n in behind if n.account not in reached))
        if names:
            yield f"A detach keeps all gradient from {listed(names)}, which may well be meant."
        return
    if any(cause.kind == "detached" for cause in cuts_after(flow, x._node)):
        yield f"A detach cuts some of the paths to {flow.name(x._node)}. mt.explain lists them."
    account = x._node.account
    if account is not None and account.passes > 1:
        yield f"Its .grad is the sum of {account.passes} passes. zero_grad() starts it afresh."


def finding_for(flow: Flow, cause: Cause) -> Finding:
    snapshot, id = flow.place_of(cause.node)
    source = flow.escapes.get(cause.node) if cause.kind == "left_graph" else cause.node.source
    return Finding(cause, Graph(snapshot)._node(id), source)
