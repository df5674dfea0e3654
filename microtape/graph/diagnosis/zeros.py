"""What stopped a gradient that is exactly zero."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from microtape._engine import Contribution, Node
from microtape.graph.diagnosis.flow import UNKNOWN, Cause, Flow, inputs_at, length, listed, op_name
from microtape.graph.diagnosis.units import SQUASHERS, dead_relu, saturated
from microtape.graph.numbers import number

PRODUCTS = ("multiply", "matmul", "dot", "conv2d", "einsum", "linear")
MAX_ALIKE = 100  # stops at one kind of op that are put into words
CHOOSERS = ("where", "maximum", "minimum", "fmax", "fmin", "max", "min", "getitem", "assign")


def why_zero(flow: Flow, targets: list[Node]) -> Iterator[Cause]:
    """Climb from each zero gradient to where there was still a gradient to pass on."""
    stops: dict[tuple[Node, int], Contribution | None] = {}
    victims: dict[tuple[Node, int], list[Node]] = defaultdict(list)
    # A few of the targets below each node are enough to name in a sentence.
    below = {
        target: [target] for target in targets if flow.size(target) == 0 and 0 not in target.shape
    }
    for node in reversed(flow.completions) if below else ():
        if node not in below:
            continue
        arrivals = flow.arrivals[node]
        if flow.was_replaced(node) or any(
            length(sent.part) or not sent.consumer for sent in arrivals
        ):
            stops[node, -1], victims[node, -1] = None, below[node]
            continue
        for sent in arrivals:
            assert sent.consumer is not None
            if flow.size(sent.consumer) == 0:
                below[sent.consumer] = few(below.get(sent.consumer, []), below[node])
            else:
                place = sent.consumer, 0
                stops.setdefault(place, sent)
                victims[place] = few(victims[place], below[node])
    alike: Counter[tuple[str, bool]] = Counter()
    for place, stop in stops.items():
        sort = op_name(place[0]), bool(place[0].shape)
        alike[sort] += 1
        if alike[sort] > MAX_ALIKE:
            continue
        names = [flow.name(victim) for victim in victims[place][:3]]
        whose = listed(names if len(victims[place]) <= 3 else [*names[:2], "others"])
        yield in_sum(flow, place[0], whose) if stop is None else in_rule(flow, stop, whose)


def few(some: list[Node], more: list[Node]) -> list[Node]:
    return some if len(some) > 3 else list(dict.fromkeys(some + more))[:4]


def in_sum(flow: Flow, node: Node, whose: str) -> Cause:
    name, effect = flow.name(node), f"so the gradient of {whose} is zero"
    if flow.was_replaced(node):
        what = f"A hook on {name} returned zeros, {effect}."
        return Cause("zero", node, "hook gives 0", what, "Check what the hook returns.")
    if not any(length(sent.part) for sent in flow.arrivals[node]):
        what = f"The seed that was given for {name} is zero, {effect}."
        return Cause("zero", node, "", what, "Give backward() another gradient.")
    what = f"The contributions to {name} cancel exactly, {effect}."
    return Cause("zero", node, "paths cancel", what, "mt.explain lists them, path by path.")


def in_rule(flow: Flow, sent: Contribution, whose: str) -> Cause:
    node = sent.consumer
    assert node is not None
    name, op, effect = flow.describe(node), op_name(node), f"No gradient reaches {whose} this way."
    if sent.part is None:
        what = f"{name} is flat between its jumps, so {op} always passes a gradient of 0. {effect}"
        remedy = (
            "Use a smooth stand-in, or let the gradient pass straight through, "
            "as in x + (f(x) - x).detach()."
        )
        return Cause("zero_gradient_op", node, "zero gradient", what, remedy)
    if op == "relu" and length(node) == 0:
        return dead_relu(flow, node, effect)
    if 0 < flow.size(node) < 1e6 * np.finfo(node.dtype).smallest_normal:
        what = (
            f"The gradient shrinks on its way back, to {number(flow.size(node))}, and rounds to "
            f"zero in {name}. {effect}"
        )
        remedy = "Use fewer steps, larger weights or skip connections."
        return Cause("vanishing", node, "underflow", what, remedy)
    if op in SQUASHERS:
        return saturated(flow, node, effect)
    factor = zero_factor(sent)
    if factor is not None:
        zero = "0" if factor.literal else f"{flow.name(factor)}, which is zero"
        what = f"The slope of {name} is its other factor, {zero}. {effect}"
        if factor.leaf and factor.shape:
            remedy = "Start weights at small random values, not at zero."
            return Cause("zero", node, "zero weights", what, remedy)
        return Cause("zero", node, "times 0", what, "It returns when that factor is not zero.")
    if op == "clip":
        what = f"The input of {name} is outside the bounds, where clip is flat. {effect}"
        return Cause("zero", node, "clipped", what, "Widen the bounds, or squash with tanh.")
    if op in (*CHOOSERS, "relu"):
        what = f"{name} did not choose the elements that matter here. {effect}"
        remedy = "Only what is chosen gets a gradient; softmax and logsumexp share it out."
        return Cause("zero", node, "not chosen", what, remedy)
    if length(sent.raw) not in (0, UNKNOWN):
        what = f"The gradients that broadcasting adds up in {name} cancel exactly. {effect}"
        return Cause("zero", node, "terms cancel", what, "That is right at a minimum.")
    what = f"{name} has slope 0{inputs_at(node, np.ones(node.shape, bool))}. {effect}"
    remedy = "That is right at a minimum, a maximum or a kink; otherwise start from another point."
    return Cause("zero", node, "slope 0", what, remedy)


def zero_factor(sent: Contribution) -> Node | None:
    assert sent.consumer is not None
    factors = sent.consumer.inputs[:2] if op_name(sent.consumer) in PRODUCTS else ()
    if sent.position >= len(factors):
        return None
    others = (other for other in factors if other is not factors[sent.position])
    return next((other for other in others if length(other) == 0), None)
