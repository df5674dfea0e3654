"""Engine nodes, numbered from 0 and laid out in columns, so that large graphs stay cheap."""

import gc
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from microtape._engine import Node, Op

MAX_NODES = 300_000
# The engine and the snapshot make these, and pictures treat them specially.
SPECIAL_OPS = {"seed", "constant", "detach", "overwrite", "hook", "unknown", "identity", "zero"}


class Table:
    """A node's id is its index in every column. Its inputs have smaller ids."""

    def __init__(self, earlier: "Table | None" = None) -> None:
        self.engine: list[Node] = earlier.engine.copy() if earlier else []
        self.ops: list[str | None] = earlier.ops.copy() if earlier else []
        self.inputs: list[tuple[int, ...]] = earlier.inputs.copy() if earlier else []
        self.orders: list[int] = earlier.orders.copy() if earlier else []
        self.origins: list[int | None] = earlier.origins.copy() if earlier else []
        self.ids: dict[int, int] = earlier.ids.copy() if earlier else {}  # by serial

    def __len__(self) -> int:
        return len(self.engine)

    def value(self, id: int) -> NDArray[Any] | None:
        """The node's numbers, or None if they were freed."""
        return self.engine[id].value

    def append(
        self, node: Node, op: str | None, inputs: tuple[int, ...], order: int, origin: int | None
    ) -> int:
        self.engine.append(node)
        self.ops.append(op)
        self.inputs.append(inputs)
        self.orders.append(order)
        self.origins.append(origin)
        return len(self.engine) - 1

    def extend(self, nodes: Iterable[Node]) -> None:
        """Add nodes, oldest first. A plain constant joins the lane of its first consumer."""
        ids, append = self.ids, self.append
        for node in nodes:
            op, order, origin = node.op, node.order, node.origin
            name = None if op is None else op.name
            if name in SPECIAL_OPS and isinstance(op, Op):
                name = f"own {name}"  # it is an op like any other
            inputs = []
            for source in without_links(node) if name in ("seed", "constant") else node.inputs:
                id = ids.get(source.serial)
                if id is None:
                    id = append(source, None, (), order, None)
                    if not source.literal:  # a Python number is written anew at each use
                        ids[source.serial] = id
                inputs.append(id)
            origin_id = None if origin is None else ids.get(origin.serial)
            ids[node.serial] = append(node, name, tuple(inputs), order, origin_id)


def without_links(node: Node) -> tuple[Node, ...]:
    """The engine links a recorded gradient to its output, but no value flows along the link."""
    return node.inputs[:-1] if node.op is not None and node.op.name == "seed" else ()


def history_of(
    roots: Iterable[Node], known: Container[int] = (), limit: int | None = None
) -> list[Node]:
    """The roots and what they were made from, oldest first, without `known` serials.

    Plain constants are left for `Table.extend` to add.
    """
    found: dict[int, Node] = {}
    stack = list(roots)
    while stack:
        node = stack.pop()
        serial = node.serial
        if serial in known or (node.op is None and not node.tracked):
            continue
        twin = found.get(serial)
        if twin is None or (twin.ghost and is_fuller(node, twin)):
            found[serial] = node
            stack += node.inputs
            if limit is not None and len(found) > limit:
                raise ValueError(
                    f"This graph has more than {limit:,} nodes, which is the limit for a picture. "
                    "Draw an earlier tensor or fewer steps, or cut the history with .detach()."
                )
    return [found[serial] for serial in sorted(found)]


def is_fuller(node: Node, ghost: Node) -> bool:
    return not node.ghost or (ghost.truncated and not node.truncated)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Python's cycle collector would rescan the columns again and again while they grow."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
