"""Where a NaN or an infinity begins, in the forward pass or in a rule."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from microtape._engine import Contribution, Node, pull_back
from microtape.graph.diagnosis.flow import Cause, Flow, inputs_at, length, op_name
from microtape.graph.numbers import number

HUGE = {4: 1e15, 8: 1e100}  # by bytes a number: a gradient this large is on its way to overflow
GO_SMALLER = "Scale the inputs down, or lower the learning rate."
STAY_POSITIVE = "Keep the input above 0, for example by adding 1e-12."
REMEDIES = {
    "arccos": "Keep the input strictly between −1 and 1, with mt.clip.",
    "arcsin": "Keep the input strictly between −1 and 1, with mt.clip.",
    "arctanh": "Keep the input strictly between −1 and 1, with mt.clip.",
    "divide": "Keep the divisor away from 0, for example by adding 1e-12.",
    "exp": "Subtract the largest input first, or use mt.logsumexp, mt.softmax or mt.sigmoid.",
    "log": f"{STAY_POSITIVE} For probabilities, use mt.log_softmax or a loss that takes logits.",
    "log10": STAY_POSITIVE,
    "log2": STAY_POSITIVE,
    "reciprocal": "Keep the input away from 0, for example by adding 1e-12.",
    "rsqrt": STAY_POSITIVE,
    "sqrt": f"{STAY_POSITIVE} For a length, mt.linalg.norm has slope 0 at 0.",
}
MASKS = ("where", "select", "getitem", "assign", "nan_to_num")
MASK_THE_INPUT = (
    "Masking a result does not protect its gradient. Make the input safe as well, "
    "as in mt.sqrt(mt.where(x > 0, x, 1))."
)

Test = Callable[[Any], Any]  # np.isnan or np.isinf


def has(test: Test, node: Node | None) -> bool:
    value = None if node is None else node.value
    if value is None:
        return False
    return bool(test(value).any() if value.ndim else test(float(value)))


def remedy_for(node: Node) -> str:
    if any(length(source) > 1e15 for source in node.inputs) and op_name(node) != "exp":
        return GO_SMALLER
    return REMEDIES.get(op_name(node), f"Keep the inputs of {op_name(node)} away from there.")


class Tracer:
    """Follows bad numbers back. Each node is visited once, however many it has spoilt."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.seen: set[tuple[str, Test, Node]] = set()

    def is_new(self, lane: str, test: Test, node: Node) -> bool:
        before = len(self.seen)
        self.seen.add((lane, test, node))
        return len(self.seen) > before

    def value(self, node: Node) -> Iterator[Cause]:
        """The causes of a bad value, if it is one."""
        test = np.isnan if has(np.isnan, node) else np.isinf
        if not has(test, node):
            return
        while self.is_new("forward", test, node):
            source = next((source for source in node.inputs if has(test, source)), None)
            if source is None or source.literal:
                yield from self.born_in_value(node, test)
                return
            node = source

    def born_in_value(self, node: Node, test: Test) -> Iterator[Cause]:
        kind, word = ("nan", "NaN") if test is np.isnan else ("infinite", "infinite")
        mark, name = f"{word} from here", self.flow.describe(node)
        is_or_holds = f"is {word}" if node.shape == () else f"has {word} elements"
        if not node.inputs:
            remedy = "Check the data that it was made from."
            if node.leaf:
                remedy = "If an update did this, start again with a lower learning rate."
            yield Cause(kind, node, mark, f"{name} {is_or_holds} from the start.", remedy)
            return
        spoilt = [source for source in node.inputs if has(np.isinf, source) and not source.literal]
        for source in spoilt:
            yield from self.value(source)
        at = inputs_at(node, np.asarray(test(node.value)))
        if test is np.isinf:
            is_large = any(length(source) > 50 for source in node.inputs)
            is_pole = op_name(node).startswith(("log", "divide", "reciprocal")) or not is_large
            reason = f"{op_name(node)} {'has a pole' if is_pole else 'overflows'}{at}"
            reason = "one of its inputs is" if has(np.isinf, node.inputs[-1]) else reason
        else:
            reason = f"{op_name(node)} is not defined{at or ' for these inputs'}"
        what = f"{name} {is_or_holds} already in the forward pass, because {reason}."
        if any(source.value is None for source in node.inputs):
            what = f"{name} {is_or_holds} in the forward pass. What came before it was freed."
        remedy = "Remove the infinity that comes into it." if spoilt else remedy_for(node)
        yield Cause(kind, node, mark, what, remedy)

    def gradient(self, target: Node, test: Test, victim: str) -> Iterator[Cause]:
        """The causes of a bad gradient at `target`."""
        flow, node = self.flow, target
        kind, word = ("nan", "NaN") if test is np.isnan else ("infinite", "infinite")
        while self.is_new("backward", test, node):
            if flow.was_replaced(node) and not has(test, flow.completions[node].total):
                what = f"A hook on {flow.name(node)} made its gradient {word}."
                yield Cause(kind, node, "hook", what, "Check what the hook returns.")
                return
            sent = next((sent for sent in flow.arrivals[node] if has(test, sent.part)), None)
            if sent is None:
                yield from self.born_in_sum(node, test, victim)
                return
            if sent.consumer is None:
                what = f"The seed that was given for {flow.name(node)} is {word}."
                yield Cause(kind, node, "", what, "Give backward() a finite gradient.")
                return
            if not has(test, flow.completions[sent.consumer].gradient):
                yield from self.born_in_rule(sent.consumer, sent, test, victim)
                return
            node = sent.consumer

    def born_in_sum(self, node: Node, test: Test, victim: str) -> Iterator[Cause]:
        name = self.flow.name(node)
        if test is np.isinf:
            what = f"The contributions to {name} are so large that their sum overflows."
            yield Cause("exploding", node, "overflow", what, GO_SMALLER)
            return
        yield from self.gradient(node, np.isinf, victim)
        what = f"Contributions of inf and −inf meet at {name}. Their sum, and {victim}, is NaN."
        yield Cause("nan", node, "inf − inf", what, "Remove the infinite slope, and this goes too.")

    def born_in_rule(
        self, node: Node, sent: Contribution, test: Test, victim: str
    ) -> Iterator[Cause]:
        flow, name = self.flow, self.flow.describe(node)
        upstream = flow.completions[node].gradient
        assert upstream is not None and sent.raw is not None
        if test is np.isnan and has(np.isinf, upstream):
            yield from self.gradient(node, np.isinf, victim)
            what = (
                f"The infinite gradient meets a slope of 0 in {name}, and inf × 0 is NaN. "
                f"So {victim} is NaN."
            )
            mark = "inf × 0"
            if not has(np.isnan, sent.raw) or op_name(node) not in ("multiply", "power", "square"):
                what = (
                    f"The rule of {name} turns the infinite gradient into NaN, as inf × 0 or "
                    f"inf − inf. So {victim} is NaN."
                )
                mark = "NaN from here"
            yield Cause("nan", node, mark, what, "Remove the infinity, and the NaN goes too.")
            return

        slope, _ = pull_back(node, sent.position, np.ones(node.shape, node.dtype))
        is_masked = test is np.isnan and (np.asarray(upstream.value) == 0).any()
        if is_masked and (has(np.isinf, slope) or has(np.isnan, slope)):
            yield from self.masked(node, sent, slope, victim)
            return
        bad_values = [n for n in (*node.inputs, node) if not n.literal and not is_finite(n)]
        for source in bad_values:
            yield from self.value(source)
        if bad_values:
            return
        at = inputs_at(node, np.asarray(test(sent.raw.value)))
        if test is np.isnan:
            what = f"The slope of {name} is not defined{at}, so {victim} is NaN."
            yield Cause("nan", node, "no slope here", what, remedy_for(node))
        elif has(np.isinf, slope) or length(upstream) < HUGE.get(node.dtype.itemsize, 1e2):
            what = f"{name} has an infinite slope{at}, so it sends back an infinite gradient."
            yield Cause("infinite", node, "infinite slope", what, remedy_for(node))
        else:
            what = (
                f"The gradient grows on its way back, to {number(length(upstream))}, and "
                f"overflows in {name}."
            )
            remedy = "Start from smaller weights, normalise between layers, or use fewer steps."
            yield Cause("exploding", node, "overflow", what, remedy)

    def masked(
        self, node: Node, sent: Contribution, slope: Node | None, victim: str
    ) -> Iterator[Cause]:
        """The trap in `where(x > 0, sqrt(x), 0)`: the branch not taken still runs its rule."""
        assert sent.raw is not None
        at = inputs_at(node, np.isnan(np.asarray(sent.raw.value)))
        word = "NaN" if has(np.isnan, slope) else "inf"
        what = (
            f"{self.flow.describe(node)} gets a gradient of 0 where its own slope is {word}"
            f"{at and f' ({at.strip()})'}, and 0 × {word} is NaN. So {victim} is NaN."
        )
        remedy = MASK_THE_INPUT
        if self.flow.ops_after(node).isdisjoint(MASKS):
            yield from self.value(node)
            remedy = remedy_for(node)
        yield Cause("nan", node, f"0 × {word}", what, remedy)


def is_finite(node: Node) -> bool:
    return math.isfinite(length(node))


def why_not_finite(flow: Flow, targets: list[Node]) -> Iterator[Cause]:
    tracer = Tracer(flow)
    for output in flow.outputs:
        yield from tracer.value(output)
    for test in (np.isnan, np.isinf):
        for target in targets:
            if test(flow.size(target)):
                yield from tracer.gradient(target, test, flow.gradient_of([target]))
