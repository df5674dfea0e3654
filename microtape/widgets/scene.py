"""All that the browser knows of one drawing, as data that JSON can hold.

Only what is on screen is described, so a scene stays small however large the graph.
"""

from typing import Any

import numpy as np

from microtape.graph.blocks import Block
from microtape.graph.folding import Folding
from microtape.graph.snapshot import Snapshot
from microtape.graph.steps import Steps
from microtape.widgets.arrays import describe_array, typical_size
from microtape.widgets.details import describe_block, describe_node
from microtape.widgets.timeline import describe_step, stops

MAX_INPUTS = 50  # offered for `wrt`

Description = dict[str, Any]


def describe_scene(steps: Steps, folding: Folding, quiz: bool) -> Description:
    snapshot, units = steps.snapshot, folding.units
    nodes = {id: describe_node(steps, folding, id) for id in units if not isinstance(id, Block)}
    told = [describe_step(steps, number, folding) for number in stops(steps, folding)]

    ids = {*nodes, *(node["gradient"] for node in nodes.values())}
    if quiz:
        ids |= {step.get(role) for step in told for role in ("upstream", "total")}
    arrays = {str(id): describe_value(snapshot, id, quiz) for id in ids - {None}}
    for id, node in nodes.items():
        node["stored"] = describe_stored(snapshot, id, node["gradient"])
        if node["stored"]:
            kept = describe_array(snapshot.stored[id].grad, snapshot.engine[id].shape)
            arrays[node["stored"]["key"]] = kept | {"secret": quiz and "numbers" in kept}

    label = snapshot.labels.label
    inputs = [id for id in snapshot.leaves if id not in snapshot.detached]
    return {
        "quiz": quiz,
        "nodes": {str(id): node for id, node in nodes.items()},
        "blocks": {b.id: describe_block(steps, folding, b) for b in units if isinstance(b, Block)},
        "arrays": arrays,
        "steps": told,
        "firstOrder": snapshot.first_pass and snapshot.first_pass.order,
        "flows": {} if quiz else flows(steps, folding, told),
        "outputs": [id for id in snapshot.outputs if id in nodes],
        "inputs": [[id, label(id)] for id in inputs[:MAX_INPUTS]],
        "wrtLabel": ", ".join(map(label, snapshot.wrt[:MAX_INPUTS])),
    }


def describe_value(snapshot: Snapshot, id: int, quiz: bool) -> Description:
    is_gradient = snapshot.origins[id] is not None and snapshot.ops[id] != "seed"
    described = describe_array(snapshot.value(id), snapshot.engine[id].shape)
    return described | {"secret": quiz and is_gradient and "numbers" in described}


def describe_stored(snapshot: Snapshot, id: int, gradient: int | None) -> Description | None:
    """What `.grad` holds, unless that is just the gradient which the picture works out."""
    stored = snapshot.stored.get(id)
    if stored is None or stored.grad is None:
        return None
    worked_out = None if gradient is None else snapshot.value(gradient)
    if worked_out is not None and np.allclose(stored.grad, worked_out, atol=0, equal_nan=True):
        return None
    remarks = [f"The sum of {stored.passes:,} passes."] if stored.passes > 1 else []
    return {"key": f"{id}.grad", "remarks": remarks}


def flows(steps: Steps, folding: Folding, told: list[Description]) -> dict[str, float]:
    """The size of the gradient along each edge ("from to"), or else out of each box ("from")."""
    snapshot, first = steps.snapshot, steps.snapshot.first_pass
    if first is None:
        return {}
    sizes: dict[str, float] = {}
    for unit in folding.units:
        key, id = (unit.id, int(unit.members[-1])) if isinstance(unit, Block) else (unit, unit)
        if id in first.gradients:
            sizes[str(key)] = typical_size(snapshot.value(first.gradients[id]))
    for stop in told:
        step = steps[stop["number"]]
        is_drawn = (stop["target"], stop.get("consumer")) == (step.target, step.consumer)
        if step.kind == "contribution" and step.order == first.order and is_drawn:
            size = 0.0 if step.part is None else typical_size(snapshot.value(step.part))
            edge = f"{step.target} {step.consumer}"
            sizes[edge] = max(size, sizes.get(edge, 0.0))
    return sizes
