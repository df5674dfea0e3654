"""What a picture is of: the recorded graph, with its names and gradients as they were."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from microtape._engine import Account, Node, Tensor, wrap
from microtape.autograd.tape import Tape
from microtape.graph.chance import random_state_kept
from microtape.graph.naming import find_names
from microtape.graph.passes import recorded_passes
from microtape.graph.table import MAX_NODES, Table, collector_paused, history_of
from microtape.graph.variables import callers_variables

Drawable = Tensor | Sequence[Tensor] | Tape


class Stored(NamedTuple):
    """What `.grad` holds, and how many passes added to it."""

    grad: NDArray[Any] | None
    passes: int


class Subject(Table):
    """Captured once, so that it can be drawn again later, at any order, and look the same."""

    def __init__(self, y: Drawable, variables: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        roots = roots_of(y)
        with collector_paused():
            self.extend(history_of(roots, limit=MAX_NODES))
            self.extend(root for root in roots if root.serial not in self.ids)  # bare constants
            root_ids = list(dict.fromkeys(self.ids[root.serial] for root in roots))
            self.ends = self._ends() if isinstance(y, Tape) else root_ids
            self.outputs = self._tape_outputs() if isinstance(y, Tape) else self._outputs()
            self.detached = self._detached()
            self._read_accounts()
            self._read_last_pass()
            self.names, self.parameters = find_names(
                self.engine,
                self.versions_of,
                callers_variables() if variables is None else variables,
            )
            ops = {node.op for node in self.engine}
            self.has_own_rules = any(
                op and op.forward and any(op.rules) and not op.pure for op in ops
            )
            with random_state_kept(self.has_own_rules):
                self.passes = recorded_passes(self)
            # An array with a handle is not freed, however many passes come later.
            self._held = [wrap(node) for node in self.engine if node.shape]

    def find(self, tensor: Tensor) -> int | None:
        """A tensor's id. A parameter is found even if an optimizer has updated it since."""
        return self.id_of(tensor._node)

    def id_of(self, node: Node) -> int | None:
        def fitness(id: int) -> tuple[bool, ...]:
            found = self.engine[id]
            return id not in self.detached, found.tracked, found.serial == node.serial

        return max(reversed(self.versions_of(node)), key=fitness, default=None)

    def versions_of(self, node: Node) -> list[int]:
        """The ids of a node, oldest first. A leaf has one for each update that the graph saw."""
        if node.account in self._versions and (node.leaf or not node.tracked):
            return self._versions[node.account]
        return [self.ids[node.serial]] if node.serial in self.ids else []

    def _ends(self) -> list[int]:
        used = {source for inputs in self.inputs for source in inputs}
        return [id for id in range(len(self)) if id not in used]

    def _outputs(self) -> list[int]:
        return [id for id in self.ends if self.engine[id].tracked]

    def _tape_outputs(self) -> list[int]:
        """The outputs of the last `backward` on the tape, or else its last tracked result."""
        records = {id: node.last_pass for id, node in enumerate(self.engine) if node.last_pass}
        filled = [record for record in records.values() if record.filled_grad]
        if filled:
            return [id for id, record in records.items() if record is filled[-1]]
        tracked = (id for id in reversed(range(len(self))) if self.engine[id].tracked)
        return next(([id] for id in tracked if not self.engine[id].ghost), [])

    def _detached(self) -> set[int]:
        """The nodes behind a cut that gradient reaches by no other path."""
        if "detach" not in self.ops:
            return set()
        behind: set[int] = set()
        live = {*self.ends, *self.outputs}
        for id in reversed(range(len(self))):
            node, inputs, origin = self.engine[id], self.inputs[id], self.origins[id]
            if id in behind or self.ops[id] == "detach":
                behind.update(inputs)
            if id in live and self.ops[id] != "detach":
                live.update(i for i in inputs if node.tracked or not self.engine[i].tracked)
                if origin is not None:
                    live.add(origin)
        return behind - live

    def _read_accounts(self) -> None:
        self.leaves: list[int] = []
        self.retained: set[int] = set()
        self.stored: dict[int, Stored] = {}
        self.hooked: set[int] = set()
        self._versions: dict[Account, list[int]] = {}
        for id, node in enumerate(self.engine):
            account = node.account
            if account is None:
                continue
            if node.leaf or not node.tracked:
                self._versions.setdefault(account, []).append(id)
            if node.leaf:
                self.leaves.append(id)
            elif node.tracked and account.keeps:
                self.retained.add(id)
            if account.hooks:
                self.hooked.add(id)
            if account.keeps or account.grad is not None:
                grad = wrap(node).grad
                self.stored[id] = Stored(None if grad is None else grad._node.value, account.passes)
        self.outdated = {id for versions in self._versions.values() for id in versions[:-1]}
        for id in self.outdated & self.detached:  # `.grad` belongs to a later version
            self.stored.pop(id, None)

    def _read_last_pass(self) -> None:
        self.seeds: dict[int, Tensor] = {}
        self.replaced: dict[int, Tensor] = {}  # what hooks returned, by serial
        self.filled_grad = False
        for id in self.outputs:
            node = self.engine[id]
            if node.last_pass is not None:
                self.filled_grad |= node.last_pass.filled_grad
                self.seeds[id] = wrap(node.last_pass.seeds[node.serial])
                self.replaced |= {key: wrap(new) for key, new in node.last_pass.replaced.items()}


def roots_of(y: Any) -> list[Node]:
    if isinstance(y, Tape):
        if not y._entries:
            raise ValueError(
                "This tape is empty, so there is nothing to draw. Compute with tensors inside "
                "`with mt.record() as tape:`."
            )
        nodes = [entry.node for entry in y._entries]
        # `h.detach().requires_grad_()` makes a leaf that takes the place of the detach.
        reborn = {i.inputs for node in nodes for i in node.inputs if i.leaf and i.inputs}
        return [n for n in nodes if not (n.op and n.op.name == "detach" and n.inputs in reborn)]
    tensors = list(y) if isinstance(y, list | tuple) else [y]
    if not tensors:
        raise ValueError("There is nothing to draw. Give a tensor, a list of tensors or a tape.")
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            remedy = (
                "Call it on a tensor first, and pass the result."
                if callable(tensor)
                else "Pass the result of a computation on mt.tensor(data, requires_grad=True)."
            )
            raise TypeError(
                "A graph is made from a tensor, a list of tensors or a tape, "
                f"not {type(tensor).__name__}. {remedy}"
            )
    return [tensor._node for tensor in tensors]
