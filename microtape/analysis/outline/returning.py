"""The gradients that come back in the first added pass, indexed by who sends them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from microtape.analysis.arrays import root_mean_square
from microtape.analysis.traffic import traffic_of
from microtape.tracing.model import Contribution, Pass, Trace


@dataclass(eq=False)
class Returning:
    """The gradient that comes back to some nodes by one way, or their tangents that take it."""

    sums: dict[int, Any] = field(default_factory=dict)  # for each node; None if it is not known
    order: int = 0  # the highest derivative in it

    def join(self, other: "Returning") -> None:
        for id, part in other.sums.items():
            if id in self.sums:
                total = self.sums[id]
                part = None if total is None or part is None else total + part
            self.sums[id] = part
        self.order = max(self.order, other.order)

    @cached_property
    def size(self) -> float | None:
        numbers = [each for each in self.sums.values() if type(each) is float]
        arrays = [each for each in self.sums.values() if type(each) is not float]
        return root_mean_square([np.array(numbers), *arrays])


class Senders:
    def __init__(self, trace: Trace) -> None:
        self._trace, made = trace, trace.first_pass
        self.order = trace.first_added.order if trace.first_added else 0
        # What a recorded rule sends to a leaf belongs with the op whose rule it is.
        self.through_rules: dict[int, list[Contribution]] = defaultdict(list)
        self._orders: dict[int, int] = {}
        for sent in made.contributions if made and not trace.passes[0].added else ():
            if sent.part is not None and sent.consumer is not None:
                self._follow(sent, sent.consumer)

    def leaving(self, ids: list[int]) -> list[Contribution]:
        """What the rules of these nodes send to other nodes, unless it is exactly zero."""
        if (made := self._trace.first_pass) is None:
            return []
        places = traffic_of(self._trace, made).sent_by(ids, only_outward=True).tolist()
        return [s for s in map(made.contributions.__getitem__, places) if s.part is not None]

    def tangents_into(self, ids: list[int]) -> dict[int, Any]:
        """In forward mode, the tangents that these ops read, by the node whose they are."""
        trace, made = self._trace, self._trace.first_added
        if made is None or not made.is_tangent:
            return {}
        places = traffic_of(trace, made).received_by(ids).tolist()
        senders = {made.contributions[place].consumer for place in places}
        outside = sorted(senders.intersection(made.gradients).difference(ids))
        return {id: trace.source.numbers(made.gradients[id]) for id in outside if id is not None}

    def _follow(self, sent: Contribution, id: int) -> None:
        trace = self._trace
        self._orders[sent.target] = max(self.order_into(sent.target), self.order_out_of(id))
        if trace.made_in[id] and sent.target in trace.versions:
            while (origin := trace.origins[id]) is not None:
                id = origin
            self.through_rules[id].append(sent)

    def order_into(self, id: int) -> int:
        """The highest derivative in a node's gradient."""
        return self._orders.get(id, self.order)

    def order_out_of(self, id: int) -> int:
        """A gradient that passes back through a derivative is of the next order."""
        made = self._trace.made_in[id]
        return max(self.order_into(id), self.order_of(made) + 1) if made else self.order_into(id)

    def order_of(self, made: Pass) -> int:
        """The same holds for a whole pass, as when it differentiates `gradient @ v`."""
        return self._pass_orders.get(made, made.order)

    @cached_property
    def _pass_orders(self) -> dict[Pass, int]:
        trace, orders = self._trace, dict[Pass, int]()
        for made, origin in zip(trace.made_in[: trace.recorded], trace.origins, strict=False):
            if made and made.kind == "reverse" and origin is not None:
                through = trace.made_in[origin]
                if through and through is not made:
                    least = orders.get(through, through.order) + 1
                    orders[made] = max(orders.get(made, made.order), least)
        return orders

    def together(self, contributions: list[Contribution]) -> Returning:
        sums: dict[int, Any] = {}
        numbers: Any = self._trace.source.numbers
        for sent in contributions:
            target, part = sent.target, numbers(sent.part)
            if target in sums:  # otherwise a large array would be copied for nothing
                total = sums[target]
                part = None if total is None or part is None else total + part
            sums[target] = part
        senders = contributions if self._orders else contributions[:1]
        return Returning(
            sums, max((self.order_out_of(s.consumer or 0) for s in senders), default=0)
        )
