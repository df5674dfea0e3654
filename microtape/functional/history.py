"""The part of the graph that one call of a function recorded."""

from microtape._engine import Node, Tensor


def history_since(inputs: list[Tensor], ends: list[Node]) -> list[Node]:
    """The tracked nodes that lead to `ends` and are newer than one of `inputs`, oldest first."""
    if not inputs:
        return []
    start = min(x._node.serial for x in inputs)
    found: dict[int, Node] = {}
    waiting = list(ends)
    while waiting:
        node = waiting.pop()
        if node.tracked and node.serial > start and node.serial not in found:
            found[node.serial] = node
            waiting += node.inputs
    return [found[serial] for serial in sorted(found)]


def computed_from(inputs: list[Tensor], history: list[Node]) -> set[int]:
    """The serials of `inputs`, and of the nodes in `history` that depend on one."""
    found = {x._node.serial for x in inputs}
    accumulators = {
        x._node.accumulator for x in inputs if x.is_leaf
    }  # all versions of a leaf share one
    for node in history:
        if node.accumulator in accumulators or any(
            source.serial in found for source in node.inputs
        ):
            found.add(node.serial)
    return found
