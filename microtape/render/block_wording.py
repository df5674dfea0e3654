"""What a folded block says: what it hides, what comes out of it, and its highlights."""

from microtape.graph.blocks import Block
from microtape.graph.labels import shortened
from microtape.graph.numbers import listed, shape_text
from microtape.graph.snapshot import Snapshot
from microtape.render.cards import SIZES, Card, Line
from microtape.render.looks import FINDING, GHOST, RETAINED, plain_look
from microtape.render.palette import lane_tone
from microtape.render.text import wrapped
from microtape.render.wording import Wording


def block_card(block: Block, wording: Wording) -> Card:
    snapshot, tone = wording.snapshot, lane_tone(block.order)
    members = set(block.members.tolist())
    name = block.title if block.kind == "rule" else shortened(block.title)
    is_backward = block.span is not None and snapshot.origins[block.members[-1]] is not None
    title = f"rules of {name}" if is_backward else name
    lines = [Line("title", "", strong=text) for text in wrapped(title, SIZES["title"], 150)]
    if block.times > 1:
        lines.append(Line("value", f"× {block.times:,}"))
    lines += results_of(block, snapshot)
    lines.append(Line("note", counted(len(members), "node", "nodes") + " folded", tone))
    if block.kind not in ("inputs", "rule"):
        if leaves := len(members.intersection(snapshot.leaves)):
            lines.append(Line("note", f"with {counted(leaves, 'leaf', 'leaves')}", tone))
        if results := len(members & wording.results):
            gradients = counted(results, "leaf gradient", "leaf gradients")
            lines.append(Line("note", f"with {gradients}", tone))

    hidden = {
        "retained": len(members & snapshot.retained) + len(members & wording.kept.keys()),
        "detached": len(members & snapshot.detached),
        "finding": len(members & wording.marks.keys()),
    }
    look = plain_look(block.order)
    if hidden["detached"]:
        lines.append(Line("note", f"✂ {hidden['detached']:,} detached", "alarm"))
        look = GHOST if hidden["detached"] == len(members) else look
    if hidden["retained"]:
        lines.append(Line("note", f"★ {hidden['retained']:,} retained", "retained"))
        look = RETAINED._replace(weight=2)
    if hidden["finding"]:
        mark = wording.marks[min(members & wording.marks.keys())]
        lines.append(Line("note", "", "alarm", f"⚠ {mark}"))
        look = FINDING
    classes = ["block", f"order-{block.order}", *(name for name, n in hidden.items() if n)]
    return Card(lines, look._replace(shape="stack"), classes, {"block": block.id}, title)


def results_of(block: Block, snapshot: Snapshot) -> list[Line]:
    """A block's results: the gradients that a rule completes, or a scope's last value."""
    ids = block.members[-8:].tolist()
    if block.kind == "rule":
        ids = [id for id in ids if snapshot.labels.owners(id)][-2:] or ids[-1:]
    elif block.kind == "scope" and snapshot.origins[ids[-1]] is None:
        ids = ids[-1:]
    else:
        return []
    lines = []
    for id in ids:
        value = snapshot.value(id)
        numbers = None if value is None else listed(value)
        shape = shape_text(snapshot.engine[id].shape) or "unknown"
        text = snapshot.labels.label(id) + (f" = {numbers}" if numbers else f": {shape}")
        lines.append(Line("grad", text, answer=block.kind == "rule"))
    return lines


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
