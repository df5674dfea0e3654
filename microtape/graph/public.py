"""`mt.Graph`: a computation and its derivatives as plain data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from microtape.graph.snapshot import Snapshot, Wrt
from microtape.graph.subject import Drawable, Subject


@dataclass(frozen=True, slots=True, eq=False)
class GraphNode:
    """One value in a `Graph`.

    - `id`: its index in `Graph.nodes`.
    - `name`: from `name=` or a variable; for a gradient, the derivative that it is; else None.
    - `op`: the name of the op that made it, or None for a leaf or a constant.
    - `inputs`: the ids of the op's inputs, by position. They are smaller than `id`.
    - `value`: an ndarray, or None if a backward pass has freed it.
    - `grad`: what the tensor's `.grad` holds, as an ndarray, or None.
    - `order`: 0 in the forward pass, n in an n-th derivative.
    - `origin`: the id of the node whose rule made this one, or None.
    - `retained`: whether it is an intermediate result that keeps its gradient.
    - `detached`: whether a detach keeps all gradient from it.
    """

    id: int
    name: str | None
    op: str | None
    inputs: tuple[int, ...]
    value: NDArray[Any] | None
    grad: NDArray[Any] | None
    order: int
    origin: int | None
    retained: bool
    detached: bool


class Graph:
    """A snapshot of a computation. Make one with `Graph.of`."""

    def __init__(self, snapshot: Snapshot) -> None:
        if not isinstance(snapshot, Snapshot):
            raise TypeError("Make a Graph with mt.Graph.of(y).")
        self._snapshot = snapshot

    @classmethod
    def of(cls, y: Drawable, order: int = 0, wrt: Wrt = None) -> "Graph":
        """The graph behind a tensor, a list of tensors or a tape. Taking it changes nothing.

        `order` adds that many derivatives, for the tensors in `wrt` or else for all of them.
        Orders above 1 need `wrt`, unless there is only one leaf.

        >>> x = mt.tensor(3.0, requires_grad=True)
        >>> y = x * x
        >>> nodes = mt.Graph.of(y, order=1).nodes
        >>> nodes[1].name, nodes[1].op, nodes[1].inputs
        ('y', 'multiply', (0, 0))
        >>> nodes[-1].name, nodes[-1].value.item()
        ('∂y/∂x', 6.0)
        """
        return cls(Snapshot(Subject(y), order, wrt))

    @cached_property
    def nodes(self) -> list[GraphNode]:
        """Every node, each after its inputs."""
        return [self._node(id) for id in range(len(self._snapshot))]

    def _node(self, id: int) -> GraphNode:
        snapshot = self._snapshot
        return GraphNode(
            id=id,
            name=snapshot.labels.name(id),
            op=snapshot.labels.op_name(id),
            inputs=snapshot.inputs[id],
            value=snapshot.value(id),
            grad=snapshot.stored[id].grad if id in snapshot.stored else None,
            order=snapshot.orders[id],
            origin=snapshot.origins[id],
            retained=id in snapshot.retained,
            detached=id in snapshot.detached,
        )

    def __repr__(self) -> str:
        return f"<Graph of {len(self._snapshot):,} nodes, to order {max(self._snapshot.orders)}>"
