"""`mt.Graph`: a computation and its derivatives as plain data."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from microtape._streams import printable
from microtape.analysis.derivatives import Wrt, differentiated
from microtape.text.labels import Labels
from microtape.tracing.capture import Drawable, trace_of


@dataclass(frozen=True, slots=True, eq=False)
class GraphNode:
    """One value in a `Graph`.

    - `id`: its index in `Graph.nodes`.
    - `name`: from `name=` or a variable, numbered as in `h₁` if that held a later value too;
      for a gradient, the derivative that it is; else None.
    - `op`: the name of the op that made it, or None for a leaf or a constant.
    - `inputs`: the ids of the op's inputs, by position. They are smaller than `id`.
    - `value`: an ndarray, or None if it was freed for good, or is behind a rule that raises.
    - `grad`: what the tensor's `.grad` holds, as an ndarray, or None.
    - `order`: 0 in the forward pass, n in an n-th derivative and in what is computed from one.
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

    def __repr__(self) -> str:
        shown = (f"{field.name}={getattr(self, field.name)!r}" for field in fields(self))
        return printable(f"GraphNode({', '.join(shown)})")


class Graph:
    """A snapshot of a computation. Make one with `Graph.of`."""

    def __init__(self, labels: Labels) -> None:
        if not isinstance(labels, Labels):
            raise TypeError("Make a Graph with mt.Graph.of(y).")
        self._labels = labels

    @classmethod
    def of(cls, y: Drawable, order: int = 0, wrt: Wrt = None) -> "Graph":
        """The graph behind a tensor, a list or dict of them, or a tape. Taking it changes nothing.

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
        return cls(Labels(differentiated(trace_of(y), order, wrt)))

    @cached_property
    def nodes(self) -> list[GraphNode]:
        """Every node, each after its inputs."""
        return [graph_node(self._labels, id) for id in range(len(self._labels.trace))]

    def __repr__(self) -> str:
        trace = self._labels.trace
        return f"<Graph of {len(trace):,} nodes, to order {max(trace.orders)}>"


def graph_node(labels: Labels, id: int) -> GraphNode:
    trace = labels.trace
    op = trace.ops[id]
    return GraphNode(
        id=id,
        name=labels.name(id),
        op=op.name if op else None,
        inputs=trace.inputs[id],
        value=trace.value(id),
        grad=trace.stored[id].grad if id in trace.stored else None,
        order=trace.orders[id],
        origin=trace.origins[id],
        retained=id in trace.retained,
        detached=id in trace.detached,
    )
