"""Gradients that vanish or explode, step by step, on their way back."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from microtape._engine import Node
from microtape.graph.diagnosis.flow import Cause, Flow, length, op_name
from microtape.graph.numbers import number

VANISHED, EXPLODED = 1e-5, 1e4  # a gradient's length, as a multiple of the seed's
# One or two steps may scale a gradient a lot for good reasons, such as a loss that is nearly 0.
# It is a fault of depth if the other steps together still scale it by this much:
BY_DEPTH = 1e3
TINY, ENORMOUS = 1e-10, 1e10  # remarkable whatever the reason
CROWD = 8  # among more 0-d leaves than this, a few small gradients are normal
SHARE = 0.25

SHRINKS = "Start from larger weights, normalise between layers, or add skip connections."
SQUASHED = "Use relu in its place, normalise between layers, or add skip connections."
GROWS = "Start from smaller weights, normalise between layers, or clip the gradients."


class Route(NamedTuple):
    """The way by which most of a node's gradient came. Factors are logarithms to base 10."""

    steps: int
    total: float
    least: tuple[float, ...]  # the two smallest factors
    most: tuple[float, ...]
    by_op: dict[str, float]
    extremes: tuple[Node, Node]  # the ops with the smallest and the largest factor


def route_to(flow: Flow, node: Node, known: dict[Node, Route]) -> Route:
    chain = []
    while node not in known:
        consumer = max(flow.arrivals[node], key=lambda sent: length(sent.part)).consumer
        if consumer is None or not 0 < flow.size(consumer) < math.inf:
            known[node] = Route(0, 0, (0, 0), (0, 0), {}, (node, node))
        else:
            chain.append((node, consumer))
            node = consumer
    route = known[node]
    for node, consumer in reversed(chain):
        factor, op = (
            math.log10(flow.size(node)) - math.log10(flow.size(consumer)),
            op_name(consumer),
        )
        route = known[node] = Route(
            route.steps + 1,
            route.total + factor,
            tuple(sorted((*route.least, factor))[:2]),
            tuple(sorted((*route.most, factor))[1:]),
            route.by_op | {op: route.by_op.get(op, 0) + factor},
            (
                consumer if factor < route.least[0] else route.extremes[0],
                consumer if factor > route.most[1] else route.extremes[1],
            ),
        )
    return route


def why_extreme(flow: Flow, targets: list[Node], is_asked: bool) -> Iterator[Cause]:
    """`is_asked` says that the user asked about these targets in particular."""
    seed = max((flow.size(output) for output in flow.outputs if output.tracked), default=0)
    if not 0 < seed < math.inf:
        return
    sized = [target for target in targets if 0 < flow.size(target) < math.inf]
    known: dict[Node, Route] = {}
    small = {x: route_to(flow, x, known) for x in sized if flow.size(x) < VANISHED * seed}
    large = {x: route_to(flow, x, known) for x in sized if flow.size(x) > EXPLODED * seed}
    depth = math.log10(BY_DEPTH)

    vanished = [x for x, route in small.items() if route.total - sum(route.least) < -depth]
    is_stray = len(targets) > CROWD and len(vanished) < SHARE * len(targets)
    if vanished and not (is_stray and not any(x.shape for x in vanished)):
        yield by_depth(flow, sorted(vanished, key=flow.size), small, grows=False)
    elif is_asked or len(small) == len(targets) == 1:
        tiny = [x for x in small if flow.size(x) < TINY * seed]
        for x in tiny:
            culprit = small[x].extremes[0]
            if "entropy" not in op_name(culprit) and "loss" not in op_name(
                culprit
            ):  # all is learnt
                yield at_once(flow, x, culprit, grows=False)

    exploded = [x for x, route in large.items() if route.total - sum(route.most) > depth]
    enormous = [x for x in large if flow.size(x) > ENORMOUS * seed]
    if exploded:
        yield by_depth(flow, sorted(exploded, key=flow.size, reverse=True), large, grows=True)
    elif enormous:
        yield at_once(flow, enormous[0], large[enormous[0]].extremes[1], grows=True)


def by_depth(flow: Flow, victims: list[Node], routes: dict[Node, Route], grows: bool) -> Cause:
    worst, route = victims[0], routes[victims[0]]
    op = (max if grows else min)(route.by_op, key=route.by_op.__getitem__)
    what = (
        f"The gradient {'grows' if grows else 'shrinks'} step by step on its way back, most of all "
        f"in {op}. After {route.steps:,} ops, its size at {flow.name(worst)} is "
        f"{number(flow.typical(worst))}."
    )
    if len(victims) > 1:
        what += f" The same happens to {flow.gradient_of(victims[1:])}."
    kind = "exploding" if grows else "vanishing"
    remedy = GROWS if grows else SQUASHED if op in ("sigmoid", "tanh") else SHRINKS
    return Cause(kind, worst, kind, what, remedy)


def at_once(flow: Flow, victim: Node, culprit: Node, grows: bool) -> Cause:
    what = (
        f"The gradient of {flow.name(victim)} has size {number(flow.typical(victim))}, mostly "
        f"because {flow.describe(culprit)} is so {'steep' if grows else 'flat'} here."
    )
    if grows:
        return Cause("exploding", culprit, "very steep", what, "Rescale its inputs.")
    remedy = "That is right near a minimum; otherwise rescale its inputs."
    return Cause("vanishing", culprit, "very flat", what, remedy)
