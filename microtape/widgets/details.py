"""What the inspector says about a selected node or block."""

from pathlib import PurePath
from typing import Any

from microtape.graph.blocks import Block
from microtape.graph.folding import Folding
from microtape.graph.labels import Labels
from microtape.graph.passes import Pass
from microtape.graph.snapshot import Snapshot
from microtape.graph.steps import Steps
from microtape.widgets.timeline import appears, gradient_name, unit_id

MAX_LINKED = 2000  # members of a block whose links are followed


def heading(labels: Labels, id: int) -> dict[str, Any]:
    formula = "" if labels.is_inline(id) else labels.formula(id)
    return {"id": id, "label": labels.label(id), "formula": formula}


def describe_node(steps: Steps, folding: Folding, id: int) -> dict[str, Any]:
    snapshot = steps.snapshot
    labels, node = snapshot.labels, snapshot.engine[id]
    made = pass_through(snapshot, id)
    gradient = made.gradients[id] if made else None
    return heading(labels, id) | {
        "order": snapshot.orders[id],
        "facts": facts(snapshot, id),
        "source": node.source and source_line(node.source),
        "valueRemarks": [f"Made by the {labels.rule(id)}."] if labels.rule(id) else [],
        "gradient": gradient,
        "gradientName": gradient_name(snapshot, made, id) if made else "",
        "gradientRemarks": gradient_remarks(snapshot, id, made),
        "links": links(snapshot, folding, [id]),
        "appears": appears(steps, id),
    }


def describe_block(steps: Steps, folding: Folding, block: Block) -> dict[str, Any]:
    return {
        "id": block.id,
        "label": block.title,
        "facts": f"hides {len(block.members):,} nodes",
        "links": links(steps.snapshot, folding, block.members[:MAX_LINKED].tolist()),
        "appears": appears(steps, block),
    }


def pass_through(snapshot: Snapshot, id: int) -> Pass | None:
    """The first pass that finds a gradient for this node; one that the picture added, if any."""
    passes = sorted(snapshot.passes, key=lambda made: not made.added)
    return next((made for made in passes if id in made.gradients), None)


def links(snapshot: Snapshot, folding: Folding, ids: list[int]) -> list[int | str | None]:
    """Where the gradients and the origins of these nodes are on screen."""
    found = [made.gradients.get(id) for made in snapshot.passes for id in ids]
    found += [snapshot.origins[id] for id in ids]
    units = dict.fromkeys(folding.unit_of(id) for id in found if id is not None)
    return [unit_id(unit) for unit in units if unit not in (None, folding.unit_of(ids[0]))]


def facts(snapshot: Snapshot, id: int) -> str:
    node, value = snapshot.engine[id], snapshot.value(id)
    held = "holds no array" if value is None else f"holds {byte_size(value.nbytes)}"
    stored = snapshot.stored.get(id)
    if stored and stored.grad is not None:
        held += f", and {byte_size(stored.grad.nbytes)} in .grad"
    return " · ".join([f"shape {node.shape}" if node.shape else "scalar", str(node.dtype), held])


def byte_size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return "1 byte" if count == 1 else f"{count} bytes"


def source_line(source: Any) -> dict[str, str]:
    path = PurePath(source.file)
    is_in_cell = path.stem.isdigit() or source.file.startswith("<")
    place = f"line {source.line}" if is_in_cell else f"{path.name}, line {source.line}"
    return {"place": place, "code": source.text}


def gradient_remarks(snapshot: Snapshot, id: int, made: Pass | None) -> list[str]:
    """What became of a node's gradient, or why it has none."""
    node, stored = snapshot.engine[id], snapshot.stored.get(id)
    if snapshot.origins[id] is not None:
        return []
    if id in snapshot.detached:
        return ["None: it lies behind a detach, which no gradient crosses."]
    if snapshot.ops[id] == "detach":
        return ["None: detach made it a constant."]
    if not node.tracked:
        return ["None: it was made under no_grad." if node.no_grad else "None: it is a constant."]
    remarks = []
    if made is None and snapshot.order == 0:
        remarks.append("Choose order 1 to see it worked out.")
    elif made is None:
        asked = " on its way to the chosen input" if snapshot.wrt else ""
        remarks.append(f"The backward pass does not come here{asked}.")
    if stored is None:
        remarks.append("Not kept in .grad; retain_grad() would keep it.")
    elif stored.grad is None:
        remarks.append("backward() will keep it in .grad.")
    elif id in snapshot.retained:
        remarks.append("★ Retained in .grad.")
    return remarks
