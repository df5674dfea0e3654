"""A subject with derivative lanes added, each by a replay of the engine's own backward walk."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from microtape._engine import Completion, Contribution, Tensor, replay
from microtape.graph.chance import random_state_kept
from microtape.graph.labels import Labels
from microtape.graph.passes import Pass, about_the_seeds
from microtape.graph.subject import Subject
from microtape.graph.table import Table, collector_paused, history_of

MAX_ORDER = 8
MAX_DIFFERENTIATED = 100_000  # nodes, for each lane after the first

Wrt = Tensor | int | Sequence[Tensor | int] | None


class Snapshot(Table):
    """The subject's nodes under their own ids, followed by those of each added lane."""

    def __init__(self, subject: Subject, order: int = 0, wrt: Wrt = None) -> None:
        super().__init__(subject)
        self.subject, self.order = subject, checked_order(order)
        self.outputs, self.leaves = subject.outputs, subject.leaves
        self.stored, self.retained = subject.stored, subject.retained
        self.detached = subject.detached
        self.wrt = self._resolve(wrt)
        self.passes = subject.passes.copy()
        self.first_pass: Pass | None = None
        self.remarks: list[str] = []
        if self.order and not self.outputs:
            self.remarks.append("There is no derivative to show: the result does not require grad.")
        elif self.order:
            with collector_paused(), random_state_kept(subject.has_own_rules):
                self._add_lanes()

    @cached_property
    def labels(self) -> Labels:
        return Labels(self, self.subject.names, self.subject.ends, self.passes)

    def _resolve(self, wrt: Any) -> list[int]:
        if wrt is None:
            return []
        is_several = hasattr(wrt, "__iter__") and not isinstance(wrt, Tensor | np.ndarray | str)
        return list(dict.fromkeys(map(self._resolve_one, wrt if is_several else [wrt])))

    def _resolve_one(self, given: Any) -> int:
        if isinstance(given, Tensor):
            id = self.subject.find(given)
            what = str(given._node)
        elif isinstance(given, int | np.integer) and not isinstance(given, bool):
            id = int(given) if 0 <= given < len(self.subject) else None
            what = f"node {given}"
        else:
            raise TypeError(
                f"wrt must be a tensor or a list of tensors, not {type(given).__name__}. "
                "Pass the tensor itself, as in wrt=x."
            )
        if id is None:
            raise ValueError(
                f"wrt is {what}, which is not in this graph: it was not used, or no_grad or NumPy "
                "cut the path. mt.diagnose(output, input) says which."
            )
        if not self.engine[id].tracked:
            raise ValueError(
                f"wrt is {what}, which does not require grad. "
                "Make it with requires_grad=True before you compute with it."
            )
        return id

    def _add_lanes(self) -> None:
        targets = self.wrt or ([self._only_leaf()] if self.order > 1 else [])
        current = self.first_pass = self._add_pass(self.outputs, self.wrt, first=True)
        for added in range(1, self.order):
            versions = self.subject.versions_of(self.engine[targets[0]])
            slope = next(
                (current.gradients[id] for id in versions if id in current.gradients), None
            )
            if slope is None:
                return
            if len(self) > MAX_DIFFERENTIATED:
                raise ValueError(
                    f"With order={added} this graph has {len(self):,} nodes, and a picture "
                    f"differentiates at most {MAX_DIFFERENTIATED:,}. "
                    f"Use order={added} or a smaller graph."
                )
            current = self._add_pass([slope], targets, first=False)

    def _only_leaf(self) -> int:
        leaves = [id for id in self.leaves if id not in self.detached]
        if len({self.engine[id].account for id in leaves}) == 1:
            return leaves[0]
        names = [self.subject.names[id] for id in leaves if id in self.subject.names]
        raise ValueError(
            f"order={self.order} needs wrt, because this graph has {len(leaves)} leaves. "
            f"Say which one to differentiate by, as in wrt={names[0] if names else 'x'}."
        )

    def _add_pass(self, outputs: list[int], targets: list[int], first: bool) -> Pass:
        made = Pass(max(self.orders[id] for id in outputs) + 1, True, outputs)
        self.passes.append(made)
        nodes = [self.engine[id] for id in outputs]
        given = self.subject.seeds if first else {}
        if all(node.tracked for node in nodes):
            made.events = replay(
                nodes,
                [given.get(id, np.ones(self.engine[id].shape)) for id in outputs],
                [self.engine[id] for id in targets if not self.engine[id].ghost]
                if targets
                else None,
                {serial: new._node for serial, new in self.subject.replaced.items() if first},
            )
        start = len(self)
        results = (e.gradient if type(e) is Completion else e.total for e in made.events)
        self.extend(history_of([node for node in results if node is not None], self.ids))
        self._read_events(made, start, {*self.leaves, *targets})
        for id in targets:
            if id not in made.gradients and not first:
                made.gradients[id] = self._zero(id, tuple(made.seeds), made.order, id)
        made.remarks = self._remarks(made, targets, first)
        return made

    def _read_events(self, made: Pass, start: int, wanted: set[int]) -> None:
        """Note each complete gradient. Those that the reader looks for get a node of their own."""
        ids, taken = self.ids, set()
        consumer = None
        stops: dict[int, int] = {}  # for a node that gets nothing, the op where gradient stopped
        for event in made.events:
            if isinstance(event, Contribution):
                consumer, _, target, _, part, total = event
                if consumer is None and part is not None:
                    made.seeds.append(ids[part.serial])
                if part is not None and total is not None and total is not part:
                    made.sums[ids[total.serial]] = ids[target.serial]
                continue
            id = ids[event.node.serial]
            if event.gradient is None:
                sender = id if consumer is None else ids[consumer.serial]
                stop = stops[id] = stops.get(sender, sender)
                if id in wanted or id in self.retained:
                    stopped = (made.gradients[stop],) if stop in made.gradients else ()
                    made.gradients[id] = self._zero(id, stopped, made.order, stop)
                continue
            gradient = ids.get(event.gradient.serial)
            origin = id if consumer is None else ids[consumer.serial]
            if gradient is None:  # the rule returned a plain constant
                gradient = self.append(event.gradient, "constant", (), made.order, origin)
                ids[event.gradient.serial] = gradient
            elif id in wanted and (gradient in taken or gradient < start):
                gradient = self.append(event.gradient, "identity", (gradient,), made.order, origin)
            taken.add(gradient)
            made.gradients[id] = gradient

    def _zero(self, id: int, inputs: tuple[int, ...], order: int, origin: int) -> int:
        zeros = Tensor(np.zeros(self.engine[id].shape, self.engine[id].dtype))
        return self.append(zeros._node, "zero", inputs, order, origin)

    def _remarks(self, made: Pass, targets: list[int], first: bool) -> list[str]:
        """What a reader must know in order to take the lane's numbers the right way."""
        remarks = about_the_seeds(self, made)
        if len(made.outputs) > 1:
            remarks.append(f"The {len(made.outputs)} outputs are summed.")
        if first and self.subject.hooked and not self.subject.seeds:
            remarks.append("Hooks have not run yet, so this leaves out what they may change.")
        if any(id not in made.gradients for id in targets):
            names = self.subject.names
            missed = ", ".join(names.get(id, "wrt") for id in targets if id not in made.gradients)
            remarks.append(f"No gradient reaches {missed}.")
        if "unknown" in self.ops[min(made.seeds, default=len(self)) :]:
            remarks.append(FREED_ADVICE if "hook" not in self.ops or first else HOOK_ADVICE)
        return remarks


FREED_ADVICE = (
    "Some numbers are unknown, because a backward pass freed values that they need. "
    "To keep those, pass retain_graph=True or compute inside mt.record()."
)
HOOK_ADVICE = "Some numbers are unknown, because a picture cannot differentiate through a hook."


def checked_order(order: Any) -> int:
    if isinstance(order, bool) or not isinstance(order, int | np.integer):
        hint = "Name a tensor with wrt=x." if isinstance(order, Tensor) else "Try order=1."
        raise TypeError(f"order must be a whole number, not {type(order).__name__}. {hint}")
    if not 0 <= order <= MAX_ORDER:
        raise ValueError(
            f"order must be from 0 to {MAX_ORDER}, not {order}: each order is about three times "
            "the size of the last. For the numbers alone, use mt.functional.derivative(f, n)."
        )
    return operator.index(order)
