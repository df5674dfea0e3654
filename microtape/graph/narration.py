"""One step in words and numbers. Formulas are read off the nodes that the rule really made."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape._engine import pull_back
from microtape.graph.chance import random_state_kept
from microtape.graph.formulas import PRODUCT, Term
from microtape.graph.numbers import shape_text, summary
from microtape.graph.passes import Pass
from microtape.graph.snapshot import Snapshot

MAX_DEPTH = 6  # of a rule's formula; deeper nodes are mentioned by their labels
MAX_LENGTH = 60
ONE = Term("1")
LINEAR_ELEMENTWISE = {"add", "subtract", "multiply", "divide", "negative", "gate", "where"}


class Step(NamedTuple):
    kind: Literal["forward", "seed", "contribution"]
    order: int
    target: int  # the node that is computed, or whose gradient receives
    consumer: int | None = None  # whose rule runs
    position: int = 0
    upstream: int | None = None
    raw: int | None = None  # what the rule returned
    part: int | None = None  # the same with broadcasting undone; None is exactly zero
    total: int | None = None  # the partial sum so far
    gradient: int | None = None  # once complete; not `total` if a hook replaced that
    complete: bool = False
    waiting: tuple[int, ...] = ()  # the first few consumers that have yet to send
    waiting_count: int = 0


class Narration(NamedTuple):
    headline: str
    formula: str
    numbers: str
    status: str


def narrate(snapshot: Snapshot, step: Step, made: Pass | None) -> Narration:
    labels = snapshot.labels
    target = labels.label(step.target)
    if made is None:
        inputs = [term_of(shown(snapshot, id)) for id in snapshot.inputs[step.target]]
        worked = f"{labels.applied(step.target, inputs).text} = " if inputs else ""
        result = shown(snapshot, step.target)
        return Narration(f"Compute {target}", labels.formula(step.target), worked + result, "")
    status = status_of(snapshot, step, made)
    if step.consumer is None:
        return Narration(f"Start from {target}", "seed", shown(snapshot, step.part), status)
    headline = f"The rule of {labels.with_op(step.consumer)} sends to {target}"
    if step.raw is None or step.upstream is None:
        is_flat = step.upstream is not None and snapshot.ops[step.upstream] != "zero"
        reason = "this op has slope 0 here" if is_flat else "nothing arrived to pass on"
        return Narration(headline, reason, shown(snapshot, step.raw), status)

    upstream = labels.term(step.upstream)
    if snapshot.origins[step.consumer] is None:
        upstream = Term(labels.derivative(made, step.consumer), upstream.binding)
    local = local_derivative(snapshot, step)
    numbers = shown(snapshot, step.raw)
    if local is None:
        formula = rule_term(snapshot, step, step.raw, upstream).text
    else:
        formula = f"{upstream.text} × {local[0].within(PRODUCT + (' / ' in local[0].text))}"
        if is_listed(local[1]):
            numbers = f"{shown(snapshot, step.upstream)} × {summary(local[1])} = {numbers}"
    if (
        step.part is not None
        and snapshot.engine[step.part].shape != snapshot.engine[step.raw].shape
    ):
        numbers += f", summed to {shown(snapshot, step.part)} to undo broadcasting"
    return Narration(headline, formula, numbers, status)


def is_listed(value: NDArray[Any]) -> bool:
    return value.ndim == 0 or summary(value).startswith("[")


def status_of(snapshot: Snapshot, step: Step, made: Pass) -> str:
    labels = snapshot.labels
    if step.complete:
        name = labels.derivative(made, step.target)
        status = f"{name} = {shown(snapshot, step.total)} is complete"
        if step.gradient is not None and snapshot.ops[step.gradient] == "hook":
            status += f", and a hook replaces it with {shown(snapshot, step.gradient)}"
        return status
    names = list(dict.fromkeys(map(labels.label, step.waiting)))
    if step.waiting_count > len(step.waiting):
        names.append(f"{step.waiting_count - len(step.waiting):,} more")
    return (
        f"Sum so far {shown(snapshot, step.total)}; "
        f"{labels.label(step.target)} still waits for {', '.join(names)}"
    )


def shown(snapshot: Snapshot, id: int | None) -> str:
    if id is None:
        return "0"
    value = snapshot.value(id)
    if value is None:
        return f"unknown {shape_text(snapshot.engine[id].shape)}".rstrip()
    return summary(value) if is_listed(value) else f"⟨{summary(value)}⟩"


def term_of(text: str) -> Term:
    return Term(text, PRODUCT) if text.startswith("−") else Term(text)


def local_derivative(snapshot: Snapshot, step: Step) -> tuple[Term, NDArray[Any]] | None:
    """What the rule makes of an upstream gradient of one, if the rule is a product with that."""
    if step.consumer is None or step.raw is None or step.upstream is None:
        return None
    node = snapshot.engine[step.consumer]
    if not (node.shape == () or is_elementwise(snapshot, step)):
        return None
    with random_state_kept(snapshot.subject.has_own_rules):
        raw, _ = pull_back(node, step.position, np.ones(node.shape, node.dtype))
    if raw is None or raw.value is None:
        return None
    return rule_term(snapshot, step, step.raw, ONE), raw.value


def is_elementwise(snapshot: Snapshot, step: Step) -> bool:
    """Whether the upstream gradient reaches the rule's result through elementwise ops alone."""
    assert step.raw is not None
    carriers = {step.upstream}
    for id in sorted(rule_nodes(snapshot, step, step.raw)):
        if carriers.intersection(snapshot.inputs[id]):
            if snapshot.ops[id] not in LINEAR_ELEMENTWISE:
                return False
            carriers.add(id)
    return True


def made_by_rule(snapshot: Snapshot, step: Step, id: int) -> bool:
    is_in_lane = snapshot.orders[id] == step.order and id != step.upstream
    return is_in_lane and snapshot.origins[id] == step.consumer


def rule_nodes(snapshot: Snapshot, step: Step, result: int) -> set[int]:
    found, stack = set(), [result]
    while stack:
        id = stack.pop()
        if id not in found and made_by_rule(snapshot, step, id):
            found.add(id)
            stack += snapshot.inputs[id]
    return found


def rule_term(snapshot: Snapshot, step: Step, id: int, upstream: Term, depth: int = 0) -> Term:
    """A rule's result written out, with `upstream` in the place of the incoming gradient."""
    sources = snapshot.inputs[id]
    if id == step.upstream:
        return upstream
    if depth == MAX_DEPTH or not sources or not made_by_rule(snapshot, step, id):
        return snapshot.labels.term(id)
    inputs = [rule_term(snapshot, step, source, upstream, depth + 1) for source in sources]
    if snapshot.ops[id] == "multiply" and any(term is ONE for term in inputs):
        return inputs[1] if inputs[0] is ONE else inputs[0]
    term = snapshot.labels.applied(id, inputs)
    return term if depth == 0 or len(term.text) <= MAX_LENGTH else Term("(…)")
