"""Activations that pass little or no gradient: dead relus, saturated tanhs and sigmoids."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from microtape._engine import Node
from microtape.graph.diagnosis.flow import Cause, Flow, history, inputs_at, length, op_name

# How flat each squashing op is, from its output: 0 at its steepest, 1 where it is flat.
SQUASHERS = {
    "tanh": lambda out: out**2,
    "sigmoid": lambda out: (2 * out - 1) ** 2,
    "softmax": lambda out: (2 * out - 1) ** 2,
}
FLAT = 0.99  # so the slope is under 1% of its largest
# Healthy networks have some such units, so only a large share counts.
TOO_MANY = {"relu": 0.9, "tanh": 0.75, "sigmoid": 0.75}
CROWD = 4  # this many 0-d units of one op are judged together, as a layer is
SMALL_LOSS = 0.1


def stuck(node: Node) -> Any:
    """For each unit, whether it is stuck. A relu is dead only if it is for the whole batch."""
    value = np.asarray(node.value)
    if op_name(node) != "relu":
        return SQUASHERS[op_name(node)](value) > FLAT
    if value.ndim < 2:
        return value == 0
    units = 1 if value.ndim == 4 else -1  # an image's units are its channels
    return (np.moveaxis(value, units, 0).reshape(value.shape[units], -1) == 0).all(axis=1)


def share_stuck(node: Node) -> float:
    return float(stuck(node).mean() if node.shape else stuck(node))


def dead_relu(flow: Flow, node: Node, effect: str) -> Cause:
    dead, name = stuck(node), flow.describe(node)
    if not node.shape:
        what = f"{name} is dead: relu is flat{inputs_at(node, np.asarray(dead))}."
    else:
        share = "Every unit" if dead.all() else f"{dead.sum()} of the {dead.size} units"
        what = f"{share} of {name} {'is' if dead.all() else 'are'} dead: never above 0, so flat."
    remedy = "Lower the learning rate, start from other weights or biases, or use leaky_relu."
    return Cause("dead_relu", node, "dead relu", f"{what} {effect}", remedy)


def saturated(flow: Flow, node: Node, effect: str) -> Cause:
    name, op = flow.describe(node), op_name(node)
    where = ""
    if node.value is not None:
        flat = stuck(node)
        where = (
            f" in {flat.mean():.0%} of its elements"
            if node.shape
            else inputs_at(node, np.asarray(flat))
        )
    what = f"{name} is saturated{where}: so far out, {op} is almost flat. {effect}"
    remedy = "Scale its input down, with smaller weights or normalised data."
    return Cause("saturated", node, "saturated", what, remedy)


def units_of(nodes: set[Node]) -> dict[Any, list[Node]]:
    """Each array of activations alone, and all 0-d ones of an op together."""
    groups = defaultdict(list)
    for node in nodes:
        if op_name(node) in TOO_MANY and node.value is not None and node.value.size:
            groups[node if node.shape else op_name(node)].append(node)
    return {key: sorted(group, key=lambda node: node.serial) for key, group in groups.items()}


def healthy_crowds(flow: Flow) -> set[str]:
    """The ops with many 0-d units, enough of which work: a few stuck ones are normal there."""
    return {
        key
        for key, group in units_of(set(flow.completions)).items()
        if len(group) >= CROWD and np.mean([share_stuck(node) for node in group]) < TOO_MANY[key]
    }


def stuck_units(flow: Flow, targets: list[Node]) -> Iterator[Cause]:
    on_the_way = flow.above(
        sent.consumer for x in targets for sent in flow.arrivals[x] if sent.consumer
    )
    for group in sorted(units_of(on_the_way).values(), key=lambda group: group[0].serial):
        op, shares = op_name(group[0]), [share_stuck(node) for node in group]
        culprits = [
            node for node, share in zip(group, shares, strict=True) if share >= TOO_MANY[op]
        ]
        if not culprits or (len(group) >= CROWD and np.mean(shares) < TOO_MANY[op]):
            continue
        cause = dead_relu if op == "relu" else saturated
        if len(group) >= CROWD:
            effect = f"{len(culprits):,} of the {len(group):,} {op} units are like this."
            yield cause(flow, culprits[0], effect)
            continue
        for node in culprits:
            if not has_learnt(flow, node) and (node.shape or starves(flow, node, targets)):
                yield cause(flow, node, "Little or no gradient gets through.")


def starves(flow: Flow, node: Node, targets: list[Node]) -> bool:
    """Whether a target behind this unit gets no good gradient by another way."""
    behind = set(history(node.inputs))
    return any(x in behind and 0 <= flow.size(x) < 0.1 * flow.size(node) for x in targets)


def has_learnt(flow: Flow, node: Node) -> bool:
    """A network that is sure and right is saturated too. Its loss is small, and all is well."""
    loss = flow.outputs[0]
    if not node.shape or loss.shape or not 0 <= length(loss) < SMALL_LOSS or loss is node:
        return False
    is_a_bare_total = flow.ops_after(node) <= {"sum", "mean", "multiply", "divide"}
    return not is_a_bare_total and bool(np.ptp(np.asarray(node.value)) > 0.5)
