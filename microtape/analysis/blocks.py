"""The tree of foldable blocks in each lane.

A gradient node belongs where the op whose rule made it belongs, so every lane folds alike.
"""

from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from microtape.analysis.lanes import lanes_of
from microtape.analysis.spans import MAX_ITEMS, PIECES, Span, Spans, evenly
from microtape.analysis.traffic import Ids
from microtape.tracing.model import Trace

Kind = Literal["scope", "repeat", "stretch", "rule", "rules", "inputs"]
FEW_INPUTS = 12  # up to this many stay outside every block
MAX_RULES = 40  # side by side


@dataclass(eq=False)
class Block:
    id: str
    lane: int
    kind: Kind
    members: Ids
    span: Span | None = None
    children: "list[Block | int] | None" = field(default=None, repr=False)

    @property
    def times(self) -> int:
        return len(self.span.turns) - 1 if self.span and self.span.turns else 1


class Blocks:
    def __init__(self, trace: Trace, shown: NDArray[np.bool_], crowded: bool) -> None:
        self._trace, self._crowded = trace, crowded
        size = len(trace)
        self.all_lanes, self.lanes = lanes_of(trace)
        self.sources = np.fromiter(chain.from_iterable(trace.inputs), np.intp)
        self.consumers = np.repeat(np.arange(size), list(map(len, trace.inputs)))
        self._origins = np.array([-1 if id is None else id for id in trace.origins], np.intp)
        self._is_input = np.array([op is None for op in trace.ops])
        own = np.flatnonzero(~self._is_input & (self.lanes == 0))
        self.spans = Spans(trace, own.tolist(), crowded)
        self.main_inputs = self._main_inputs()
        self._place(own)
        self.roots = [
            Block(f"{lane}:all", lane, "stretch", members, self.spans.whole)
            for lane in np.unique(self.lanes).tolist()
            if len(members := np.flatnonzero(shown & (self.lanes == lane)))
        ]

    def _main_inputs(self) -> list[int]:
        """The leaves and named data that a reader starts from, if there are only a few."""
        trace = self._trace
        named = [id for id in trace.names | trace.former_names if trace.ops[id] is None]
        for group in ({*trace.leaves, *named}, set(trace.leaves)):
            if len(group - trace.parameters) <= FEW_INPUTS:
                return sorted(group - trace.parameters)
        return []

    def _place(self, own: Ids) -> None:
        """Give each node the range of the user's ops that it belongs to."""
        root = np.where(self._origins < 0, np.arange(len(self._origins)), self._origins)
        while not np.array_equal(root, further := root[root]):
            root = further
        place = np.full(len(root), -1)
        place[own] = np.arange(len(own))
        place = place[root]
        self._first, self._last = np.where(self._is_input, len(own), place), place.copy()
        uses = self._is_input[self.sources]
        uses &= self.lanes[self.sources] == self.lanes[self.consumers]
        np.minimum.at(self._first, self.sources[uses], place[self.consumers[uses]])
        np.maximum.at(self._last, self.sources[uses], place[self.consumers[uses]])
        self._first[self.main_inputs] = -1
        # A number written in a rule belongs to that rule.
        uses &= self.lanes[self.sources] > 0
        self.rules = self._origins.copy()
        self.rules[self.sources[uses]] = self._origins[self.consumers[uses]]

    def children(self, block: Block) -> list[Block | int]:
        if block.children is None:
            if block.span is not None:
                block.children = self._by_span(block, block.span)
            elif block.kind == "rules":
                block.children = self._by_rule(block.members, block.lane)
            else:
                block.children = self._in_pieces(block)
        return block.children

    def _by_span(self, block: Block, span: Span) -> list[Block | int]:
        members, parts = block.members, self.spans.parts(span)
        home = np.full(len(members), -1)
        if parts:
            starts, stops = np.array([(part.start, part.stop) for part in parts]).T
            first, last = self._first[members], self._last[members]
            home = np.searchsorted(starts, first, "right") - 1
            home[(last >= stops[home]) | (last < first)] = -1
            for index, part in enumerate(parts):  # what several turns use belongs to none
                if part.turns and span.kind != "repeat":
                    turns = np.searchsorted(part.turns, [first, last], "right")
                    home[(home == index) & (turns[0] != turns[1])] = -1
        children: list[Block | int] = []
        for index, group in grouped(members, home):
            if index < 0:
                children += self._loose(group, block.lane)
            else:
                children.append(self._spanning(parts[index], group, block.lane))
        return children

    def _spanning(self, span: Span, members: Ids, lane: int) -> Block | int:
        if len(members) == 1 and span.kind != "scope":
            return int(members[0])
        if span.kind == "stretch":
            inner = self.spans.parts(span)
            if len(inner) == 1 and (inner[0].start, inner[0].stop) == (span.start, span.stop):
                span = inner[0]
        id = f"{lane}:{span.kind}:{span.depth}:{span.start}-{span.stop}"
        return Block(id, lane, span.kind, members, span)

    def _loose(self, members: Ids, lane: int) -> list[Block | int]:
        in_rule = self.rules[members] >= 0
        is_spare = self._is_input[members] & ~in_rule & ~np.isin(members, self.main_inputs)
        spare = members[is_spare]
        children = self._by_rule(members[in_rule], lane)
        children += members[~in_rule & ~is_spare].tolist()
        if self._crowded and len(spare) > FEW_INPUTS:
            return [*children, unspanned("inputs", spare, lane)]
        return children + spare.tolist()

    def _by_rule(self, members: Ids, lane: int) -> list[Block | int]:
        rules = sorted(grouped(members, self.rules[members]), key=lambda rule: rule[1][0])
        if self._crowded and len(rules) > MAX_RULES:
            return [
                unspanned("rules", np.sort(np.concatenate([ids for _, ids in rules[a:b]])), lane)
                for a, b in pairwise(evenly(0, len(rules), PIECES))
            ]
        return [unspanned("rule", ids, lane) if len(ids) > 1 else int(ids[0]) for _, ids in rules]

    def _in_pieces(self, block: Block) -> list[Block | int]:
        members = block.members
        if not self._crowded or len(members) <= 2 * MAX_ITEMS:
            return members.tolist()
        cuts = pairwise(evenly(0, len(members), PIECES))
        return [unspanned(block.kind, members[a:b], block.lane) for a, b in cuts]


def unspanned(kind: Kind, members: Ids, lane: int) -> Block:
    return Block(f"{lane}:{kind}:{members[0]}-{members[-1]}", lane, kind, members)


def grouped(members: Ids, keys: Ids) -> list[tuple[int, Ids]]:
    """The members that share each key, still in their order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(members[order], starts[1:]), strict=False))
