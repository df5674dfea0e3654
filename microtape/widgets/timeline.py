"""The steps that the browser stops at, each told in words and numbers."""

from typing import Any

from microtape.graph.blocks import Block
from microtape.graph.folding import Folding, Unit
from microtape.graph.narration import Step, shown
from microtape.graph.numbers import shape_text, summary
from microtape.graph.passes import Pass
from microtape.graph.snapshot import Snapshot
from microtape.graph.steps import Steps

MAX_SEARCHED = 5000  # steps; a longer pass stops only where something visible appears


def unit_id(unit: Unit | None) -> int | str | None:
    return unit.id if isinstance(unit, Block) else unit


def appears(steps: Steps, unit: Unit) -> int:
    """The step that makes a node, or finishes a block."""
    return steps.appears(int(unit.members[-1]) if isinstance(unit, Block) else unit)


def stops(steps: Steps, folding: Folding) -> list[int]:
    """The steps that change the picture. All those inside a folded block count as one."""
    numbers = {appears(steps, unit) for unit in folding.units}
    visible = {unit for unit in folding.units if isinstance(unit, int)}
    for made in steps.snapshot.passes:
        numbers |= {steps.appears(made.gradients[id]) for id in visible & made.gradients.keys()}
    for number in range(len(steps) if len(steps) <= MAX_SEARCHED else 0):
        step = steps[number]
        if step.target in visible and (step.complete or step.consumer in visible):
            numbers.add(number)
    return sorted(numbers - {-1})


def describe_step(steps: Steps, number: int, folding: Folding) -> dict[str, Any]:
    snapshot, step, story = steps.snapshot, steps[number], steps.narrate(number)
    label = snapshot.labels.label

    def on_screen(id: int | None) -> int | str | None:
        return None if id is None else unit_id(folding.unit_of(id))

    involved = (step.target, step.consumer, step.raw, step.part, step.total, step.gradient)
    told = {
        "number": number,
        "kind": step.kind,
        "order": 0 if step.kind == "forward" else step.order,
        "target": on_screen(step.target),
        "active": [on_screen(id) for id in involved if id is not None],
        "headline": story.headline,
        "formula": story.formula,
        "arithmetic": f"{story.formula} = {story.numbers}",
        "status": story.status,
        "terms": [term("", "", f"{label(step.target)} = {story.formula}", story.numbers)],
    }
    if step.kind == "forward":
        return told
    name = gradient_name(snapshot, pass_of(snapshot, step), step.target)
    told |= {
        "upstream": step.upstream,
        "total": step.total,
        "totalName": name if step.complete else f"the sum so far for {name}",
        "sum": shown(snapshot, step.total),
        "waiting": waiting_for(snapshot, step),
    }
    if step.consumer is None:
        return told | {"terms": [term("", "seed", name, story.numbers)]}
    return told | {
        "consumer": on_screen(step.consumer),
        "consumerLabel": label(step.consumer),
        "targetLabel": label(step.target),
        "terms": chain_rule(steps, number, story.formula),
        "summed": what_was_summed(snapshot, step),
    }


def term(sign: str, role: str, formula: str, value: str) -> dict[str, str]:
    return {"sign": sign, "role": role, "formula": formula, "value": value}


def pass_of(snapshot: Snapshot, step: Step) -> Pass:
    return next(made for made in snapshot.passes if made.added and made.order == step.order)


def gradient_name(snapshot: Snapshot, made: Pass, id: int) -> str:
    """∂L/∂u; or for a node that is itself part of a gradient, the label in the picture."""
    if snapshot.origins[id] is not None and id in made.gradients:
        return snapshot.labels.label(made.gradients[id])
    return snapshot.labels.derivative(made, id)


def chain_rule(steps: Steps, number: int, formula: str) -> list[dict[str, str]]:
    """Upstream × local = contribution, or upstream → contribution if the rule is no product."""
    snapshot, step, local = steps.snapshot, steps[number], steps.local(number)
    assert step.consumer is not None
    name = gradient_name(snapshot, pass_of(snapshot, step), step.consumer)
    upstream = term("", "upstream", name, shown(snapshot, step.upstream))
    sent = shown(snapshot, step.raw)
    if local is None:
        return [upstream, term("→", "contribution", formula, sent)]
    return [
        upstream,
        term("×", "local", local[0], summary(local[1])),
        term("=", "contribution", f"to {snapshot.labels.label(step.target)}", sent),
    ]


def waiting_for(snapshot: Snapshot, step: Step) -> str:
    names = list(dict.fromkeys(map(snapshot.labels.label, step.waiting)))
    if step.waiting_count > len(step.waiting):
        names.append(f"{step.waiting_count - len(step.waiting):,} more")
    return ", ".join(names)


def what_was_summed(snapshot: Snapshot, step: Step) -> str:
    if step.raw is None or step.part is None:
        return ""
    wide, narrow = snapshot.engine[step.raw].shape, snapshot.engine[step.part].shape
    padded = (None,) * (len(wide) - len(narrow)) + narrow
    axes = [str(axis) for axis, size in enumerate(wide) if padded[axis] != size]
    if not axes or len(wide) < len(narrow):
        return ""
    return (
        f"{snapshot.labels.label(step.target)} was broadcast, so this is summed over "
        f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(axes)}: "
        f"from {shape_text(wide)} to {shape_text(narrow) or 'one number'}."
    )
