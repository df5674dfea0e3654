"""A Trace as a sequence in time: each forward op, then each contribution of each added pass."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from microtape.analysis.derivatives import gradient_in
from microtape.analysis.traffic import Ids, traffic_of
from microtape.tracing.model import Array, Contribution, Pass, Trace

MAX_WAITING = 8
WITHOUT_A_RULE = ("identity", "zero", "constant", "hook")


class Step(NamedTuple):
    kind: Literal["forward", "seed", "contribution"]
    made: Pass | None
    target: int  # the node that is computed, or whose gradient receives
    consumer: int | None = None  # who sends: an op by its rule, or in forward mode an input
    position: int = 0
    upstream: int | None = None
    raw: int | None = None  # what the rule returned
    part: int | None = None  # the same with broadcasting undone; None is exactly zero
    total: int | None = None  # the partial sum so far
    gradient: int | None = None  # once complete; not `total` if a hook replaced that
    complete: bool = False
    earlier: int | None = None  # the number of the last step that sent to the same target
    waiting: tuple[int, ...] = ()  # the first few consumers that have yet to send
    waiting_count: int = 0

    @property
    def is_tangent(self) -> bool:
        return self.made is not None and self.made.is_tangent

    @property
    def acting(self) -> int | None:
        """The op that runs, or whose rule does. None for a seed."""
        if self.kind == "seed":
            return None
        return self.consumer if self.made and not self.is_tangent else self.target

    @property
    def input(self) -> int | None:
        """The input of that op which a contribution goes to, or comes from."""
        return self.consumer if self.is_tangent else self.target


class Steps:
    """Indexed like a list of `Step`. Each is made when asked for, since there may be very many."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._forward = [id for id in range(trace.recorded) if trace.ops[id] is not None]
        self.passes = [made for made in trace.passes if made.added]
        self._sent: list[Contribution] = [c for made in self.passes for c in made.contributions]
        self._ends = list(accumulate(len(made.contributions) for made in self.passes))
        starts = (len(self._forward) + end for end in [0, *self._ends])
        self._starts = dict(zip(self.passes, starts, strict=False))
        self._received: dict[tuple[Pass, int], list[int]] = {}

    def __len__(self) -> int:
        return len(self._forward) + len(self._sent)

    def __getitem__(self, number: int) -> Step:
        number = range(len(self))[number]
        if number < len(self._forward):
            return Step("forward", None, self._forward[number])
        index = number - len(self._forward)
        sent, made = self._sent[index], self.passes[bisect_right(self._ends, index)]
        received = self.received(made, sent.target)
        place = bisect_left(received, number)
        left = len(received) - place - 1
        waiting = (self._at(n).consumer for n in received[place + 1 : place + 1 + MAX_WAITING])
        upstream = None if sent.consumer is None else gradient_in(self.trace, made, sent.consumer)
        if upstream is not None and self.trace.roles[upstream] == "identity":
            (upstream,) = self.trace.inputs[upstream]  # the node that the rule really read
        return Step(
            kind="seed" if sent.consumer is None else "contribution",
            made=made,
            **sent._asdict(),
            upstream=upstream,
            gradient=None if left else gradient_in(self.trace, made, sent.target),
            complete=not left,
            earlier=received[place - 1] if place else None,
            waiting=tuple(id for id in waiting if id is not None),
            waiting_count=left,
        )

    def appears(self, id: int) -> int:
        """The number of the step that makes a node, or -1 for one that is there from the start."""
        if id < self.trace.recorded:
            return -1 if self.trace.ops[id] is None else bisect_left(self._forward, id)
        index = self._completing.get(id)
        if index is None:
            index = bisect_left(self._newest, id)
        return min(len(self._forward) + index, len(self) - 1)

    def completes(self, id: int) -> int:
        """The step that completes a node's derivative of order 1, or -1 if there is none."""
        return ((self.passes and self.received(self.passes[0], id)) or [-1])[-1]

    def received(self, made: Pass, id: int) -> list[int]:
        """The numbers of the steps that send to a node. All versions of a leaf share one sum."""
        if (made, id) not in self._received and made.added:
            places = traffic_of(self.trace, made).received(id)
            self._received[made, id] = (self._starts[made] + places).tolist()
        return self._received.get((made, id), [])

    def sent(self, made: Pass, id: int) -> list[int]:
        """The numbers of the steps in which a node sends its gradient, or its tangent, on."""
        if not made.added:
            return []
        return (self._starts[made] + traffic_of(self.trace, made).sent[id]).tolist()

    def of_rules(self, made: Pass, ids: Sequence[int]) -> Ids:
        """The numbers of the steps in which these ops act."""
        traffic = traffic_of(self.trace, made)
        places = traffic.received_by(ids) if made.is_tangent else traffic.sent_by(ids)
        return self._starts[made] + places

    def open_sums(self, number: int, ids: Iterable[int]) -> list[int]:
        """The latest step of each of these nodes' sums that has begun and is not complete."""
        made = self[number].made
        sums = (self.received(made, id) for id in ids) if made else ()
        return sorted(
            {s[bisect_right(s, number) - 1] for s in sums if s and s[0] <= number < s[-1]}
        )

    def sum_of(self, numbers: list[int]) -> Array | None:
        """What these steps send to one node, together. None if a part is not known."""
        total: Any = 0
        with np.errstate(all="ignore"):
            for id in (self._at(n).part for n in numbers):
                if (part := 0 if id is None else self.trace.value(id)) is None:
                    return None
                total = total + part
        return np.asarray(total)

    def _at(self, number: int) -> Contribution:
        return self._sent[number - len(self._forward)]

    @cached_property
    def _newest(self) -> list[int]:
        """The highest id made up to each contribution. Ids follow the order of making."""
        totals = (sent.total for sent in self._sent)
        roles = self.trace.roles
        return list(
            accumulate((-1 if not id or roles[id] == "constant" else id for id in totals), max)
        )

    @cached_property
    def _completing(self) -> dict[int, int]:
        """The gradients that no rule makes appear with their node's last contribution."""
        found: dict[int, int] = {}
        for made, end in zip(self.passes, self._ends, strict=True):
            for index, sent in enumerate(made.contributions, end - len(made.contributions)):
                if sent.raw is not None and self.trace.roles[sent.raw] == "constant":
                    found.setdefault(sent.raw, index)
            for id, gradient in made.gradients.items():
                if self.trace.roles[gradient] in WITHOUT_A_RULE:
                    received = self.received(made, id)
                    last = received[-1] - len(self._forward) if received else end - 1
                    found.setdefault(gradient, last)
        return found
