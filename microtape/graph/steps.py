"""A snapshot as a sequence in time: each forward op, then each contribution of each pass."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Contribution, Node
from microtape.graph.narration import Narration, Step, local_derivative, narrate
from microtape.graph.passes import Pass
from microtape.graph.snapshot import Snapshot

MAX_WAITING = 8


class Steps:
    """Indexed like a list of `Step`. Each is made when asked for, since there may be very many."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._forward = [id for id, op in enumerate(snapshot.subject.ops) if op is not None]
        self._sent: list[Contribution] = []
        self._passes = [made for made in snapshot.passes if made.added]
        self._starts: list[int] = []  # of each pass in `_sent`
        for made in self._passes:
            self._starts.append(len(self._sent))
            self._sent += [event for event in made.events if isinstance(event, Contribution)]

    def __len__(self) -> int:
        return len(self._forward) + len(self._sent)

    def __getitem__(self, number: int) -> Step:
        number = range(len(self))[number]
        if number < len(self._forward):
            id = self._forward[number]
            return Step("forward", self.snapshot.orders[id], id)
        index = number - len(self._forward)
        event, made = self._sent[index], self._pass_at(index)
        target, consumer = self.snapshot.ids[event.target.serial], self._id(event.consumer)
        arrivals = self._arrivals[made, target]
        later = arrivals[bisect_right(arrivals, index) :]
        waiting = (self._id(self._sent[i].consumer) for i in later[:MAX_WAITING])
        upstream = None if consumer is None else made.gradients.get(consumer)
        if upstream is not None and self.snapshot.ops[upstream] == "identity":
            (upstream,) = self.snapshot.inputs[upstream]  # the node that the rule really read
        return Step(
            kind="seed" if consumer is None else "contribution",
            order=made.order,
            target=target,
            consumer=consumer,
            position=event.position,
            upstream=upstream,
            raw=self._id(event.raw),
            part=self._id(event.part),
            total=self._id(event.total),
            gradient=None if later else made.gradients.get(target),
            complete=not later,
            waiting=tuple(id for id in waiting if id is not None),
            waiting_count=len(later),
        )

    def appears(self, id: int) -> int:
        """The number of the step that makes a node, or -1 for one that is there from the start."""
        if id < len(self.snapshot.subject):
            return -1 if self.snapshot.ops[id] is None else bisect_left(self._forward, id)
        index = self._completing.get(id)
        if index is None:
            index = bisect_left(self._newest, id)
        return min(len(self._forward) + index, len(self) - 1)

    def narrate(self, number: int) -> Narration:
        step = self[number]
        made = (
            None
            if step.kind == "forward"
            else self._pass_at(number % len(self) - len(self._forward))
        )
        return narrate(self.snapshot, step, made)

    def local(self, number: int) -> tuple[str, NDArray[Any]] | None:
        """The local derivative's formula and value, if the rule multiplies by one."""
        found = local_derivative(self.snapshot, self[number])
        return found and (found[0].text, found[1])

    def _id(self, node: Node | None) -> int | None:
        return None if node is None else self.snapshot.ids.get(node.serial)

    def _pass_at(self, index: int) -> Pass:
        return self._passes[bisect_right(self._starts, index) - 1]

    @cached_property
    def _arrivals(self) -> dict[tuple[Pass, int], list[int]]:
        """For each node in each pass, where in `_sent` its contributions are."""
        arrivals: dict[tuple[Pass, int], list[int]] = {}
        ids, ends = self.snapshot.ids, [*self._starts[1:], len(self._sent)]
        for made, start, end in zip(self._passes, self._starts, ends, strict=False):
            for index in range(start, end):
                key = made, ids[self._sent[index].target.serial]
                arrivals.setdefault(key, []).append(index)
        return arrivals

    @cached_property
    def _newest(self) -> list[int]:
        """The highest id made up to each contribution. Ids follow the order of making."""
        ids = self.snapshot.ids
        totals = [-1 if e.total is None else ids.get(e.total.serial, -1) for e in self._sent]
        ops = self.snapshot.ops
        totals = [-1 if ops[id] == "constant" else id for id in totals]
        return np.maximum.accumulate(totals).tolist() if totals else []

    @cached_property
    def _completing(self) -> dict[int, int]:
        """The gradients that no rule makes appear with their node's last contribution."""
        ops = self.snapshot.ops
        found: dict[int, int] = {}
        for made, end in zip(self._passes, [*self._starts[1:], len(self._sent)], strict=False):
            for id, gradient in made.gradients.items():
                if ops[gradient] in ("identity", "zero", "constant", "hook"):
                    found.setdefault(gradient, self._arrivals.get((made, id), [end - 1])[-1])
        return found
