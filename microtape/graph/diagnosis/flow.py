"""One backward pass, indexed so that a gradient can be followed back to its cause."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Completion, Contribution, Node, Tensor
from microtape.autograd.tape import Source, Tape
from microtape.graph.formulas import Term, written
from microtape.graph.numbers import number
from microtape.graph.prose import has_name, spelled_out
from microtape.graph.snapshot import Snapshot
from microtape.graph.subject import Drawable, Subject

UNKNOWN = -1.0  # the length of a gradient that needs a freed value
NEARBY = 12  # nodes that are looked at to see how a result is used


class Cause(NamedTuple):
    """A finding, before it is tied to a `Graph`."""

    kind: str
    node: Node
    mark: str  # a few words for the picture, or "" if there is nothing to point at
    what: str
    remedy: str

    @property
    def message(self) -> str:
        return f"{self.what} {self.remedy}"


class Flow:
    def __init__(self, snapshot: Snapshot, asked: Tensor | None = None) -> None:
        self.snapshot = snapshot
        self.outputs = [
            snapshot.engine[id] for id in snapshot.outputs or snapshot.subject.ends[-1:]
        ]
        self._aside = snapshot
        if asked is not None and snapshot.subject.find(asked) is None:
            self._aside = Snapshot(Subject(asked))
            self._aside.subject.names.setdefault(self._aside.subject.ends[0], "this tensor")
        self.escapes: dict[Node, Source] = {}  # on a tape, where each value left the graph
        self.arrivals: dict[Node, list[Contribution]] = defaultdict(list)
        self.completions: dict[Node, Completion] = {}  # consumers come before their inputs
        for event in snapshot.first_pass.events if snapshot.first_pass else ():
            if isinstance(event, Completion):
                self.completions[event.node] = event
            else:
                self.arrivals[event.target].append(event)
        self._sizes: dict[Node, float] = {}

    def find(self, wanted: Node) -> Node | None:
        """The version of a node that the pass reached."""
        return next((node for node in self.completions if is_same(node, wanted)), None)

    def size(self, node: Node) -> float:
        """The length of a node's gradient: 0, positive, inf or NaN, or `UNKNOWN`."""
        if node not in self._sizes:
            self._sizes[node] = length(self.completions[node].gradient)
        return self._sizes[node]

    def typical(self, node: Node) -> float:
        """The root mean square of a node's gradient."""
        return self.size(node) / math.sqrt(math.prod(node.shape) or 1)

    def above(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that their gradients came through."""
        found = set(nodes)
        for node in reversed(self.completions):
            if node in found:
                found.update(sent.consumer for sent in self.arrivals[node] if sent.consumer)
        return found

    def ops_after(self, node: Node) -> set[str]:
        """The ops among the next few on the way from a node to the output."""
        found = [node]
        for earlier in found:  # grows as it goes
            room = NEARBY - len(found)
            found += [sent.consumer for sent in self.arrivals[earlier][:room] if sent.consumer]
        return {op_name(later) for later in found[1:]}

    def was_replaced(self, node: Node) -> bool:
        return self.completions[node].gradient is not self.completions[node].total

    # Words

    def place_of(self, node: Node) -> tuple[Snapshot, int]:
        """The tensor that was asked about may be outside the graph. Then it has one of its own."""
        id = self.snapshot.subject.id_of(node)
        return (self._aside, self._aside.subject.ends[0]) if id is None else (self.snapshot, id)

    def name(self, node: Node) -> str:
        snapshot, id = self.place_of(node)
        is_spelled = not has_name(snapshot, id)
        return spelled_out(snapshot, id).text if is_spelled else snapshot.labels.label(id)

    def describe(self, node: Node) -> str:
        """A name with its formula, such as `h = relu(z)`."""
        snapshot, id = self.place_of(node)
        if has_name(snapshot, id) and snapshot.labels.formula(id):
            return f"{self.name(node)} = {spelled_out(snapshot, id).text}"
        return self.name(node)

    def output_name(self) -> str:
        return listed([self.name(node) for node in self.outputs])

    def backward_call(self) -> str:
        y = self.output_name()
        return f"{y}.backward()" if y.isidentifier() and not self.outputs[0].shape else "backward()"

    def gradient_of(self, nodes: list[Node]) -> str:
        return f"the gradient of {listed([self.name(node) for node in nodes[:3]], len(nodes))}"


def subject_of(y: Drawable) -> Subject:
    """If a tape's result lost its gradient, ask about that, not about what came before the cut."""
    subject = Subject(y)
    if isinstance(y, Tape) and subject.outputs:
        id, last = subject.outputs[0], subject.engine[subject.ends[-1]]
        output = subject.engine[id]
        was_cut = output.leaf or output.escaped or id not in subject.ends
        is_result = not last.tracked and last.dtype.kind == "f" and op_name(last) != "detach"
        if was_cut and is_result and output.last_pass is None:
            subject.outputs = []
    return subject


def length(node: Node | None) -> float:
    if node is None:
        return 0.0
    value = node.value
    return UNKNOWN if value is None else norm(value)


def norm(value: NDArray[np.floating]) -> float:
    if value.ndim == 0:
        return abs(float(value))
    largest = float(abs(value).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return min(largest * float(np.linalg.norm(value / largest)), np.finfo(float).max)


def is_same(a: Node, b: Node) -> bool:
    """Ghosts stand for their originals, and all versions of a leaf are one."""
    return a.serial == b.serial or (a.leaf and b.account is not None and a.account is b.account)


def history(roots: Iterable[Node]) -> Iterator[Node]:
    """The roots and all that they are known to come from, behind cuts too."""
    stack = list(roots)
    seen = set(stack)
    while stack:
        node = stack.pop()
        yield node
        fresh = [source for source in dict.fromkeys(node.inputs) if source not in seen]
        seen.update(fresh)
        stack += fresh


def op_name(node: Node) -> str:
    return node.op.name if node.op else ""


def listed(names: list[str], count: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 others` if `count` is more than three."""
    count = len(names) if count is None else count
    names = names if count <= 3 else [*names[:2], f"{count - 2:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def inputs_at(node: Node, where: NDArray[np.bool_]) -> str:
    """The numbers behind the first marked element, as in " at 0", if the op is elementwise."""
    op, sources = op_name(node), [source for source in node.inputs if not source.literal]
    is_elementwise = node.shape == where.shape and op != "matmul" and not node.options
    if not (is_elementwise and where.any() and 0 < len(sources) <= 2):
        return ""
    numbers = []
    for source in sources:
        if source.value is None or source.shape not in ((), node.shape):
            return ""
        numbers.append(Term(number(source.value.flat[where.argmax() if source.shape else 0])))
    return f" at {numbers[0].text if len(numbers) == 1 else written(op, numbers).text}"
