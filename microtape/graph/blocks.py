"""The tree of foldable blocks in each lane.

A gradient node belongs where the op whose rule made it belongs, so every lane folds alike.
"""

from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from microtape.graph.outline import MAX_ITEMS, PIECES, Outline, Span, evenly
from microtape.graph.snapshot import Snapshot

Ids = NDArray[np.intp]
Kind = Literal["scope", "repeat", "stretch", "rule", "rules", "inputs"]
LAST_LANE = 9  # higher orders, which only a loop of `create_graph` passes makes, share it
FEW_INPUTS = 12  # up to this many stay outside every block
MAX_RULES = 40  # side by side


@dataclass(eq=False)
class Block:
    id: str
    order: int
    kind: Kind
    members: Ids
    span: Span | None = None
    title: str = ""
    children: "list[Block | int] | None" = field(default=None, repr=False)

    @property
    def times(self) -> int:
        return len(self.span.turns) - 1 if self.span and self.span.turns else 1


class Blocks:
    def __init__(self, snapshot: Snapshot, shown: NDArray[np.bool_], crowded: bool) -> None:
        self._snapshot, self._crowded = snapshot, crowded
        size = len(snapshot)
        self.lanes = np.minimum(np.array(snapshot.orders, np.intp), LAST_LANE)
        self.sources = np.fromiter(chain.from_iterable(snapshot.inputs), np.intp)
        self.consumers = np.repeat(np.arange(size), list(map(len, snapshot.inputs)))
        self._origins = np.array([-1 if id is None else id for id in snapshot.origins], np.intp)
        self._is_input = np.array([op is None for op in snapshot.ops])
        own = np.flatnonzero(~self._is_input & (self._origins < 0))
        self._outline = Outline(snapshot, own.tolist(), crowded)
        self.main_inputs = self._main_inputs()
        self._place(own)
        self.roots = [
            Block(f"{lane}:all", lane, "stretch", members, self._outline.whole)
            for lane in np.unique(self.lanes).tolist()
            if len(members := np.flatnonzero(shown & (self.lanes == lane)))
        ]

    def _main_inputs(self) -> list[int]:
        """The leaves and named data that a reader starts from, if there are only a few."""
        subject = self._snapshot.subject
        named = [id for id in subject.names if subject.ops[id] is None]
        for group in ({*subject.leaves, *named}, set(subject.leaves)):
            if len(group - subject.parameters) <= FEW_INPUTS:
                return sorted(group - subject.parameters)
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
        self._rules = self._origins.copy()
        self._rules[self.sources[uses]] = self._origins[self.consumers[uses]]

    def children(self, block: Block) -> list[Block | int]:
        if block.children is None:
            if block.span is not None:
                block.children = self._by_span(block, block.span)
            elif block.kind == "rules":
                block.children = self._by_rule(block.members, block.order)
            else:
                block.children = self._in_pieces(block)
        return block.children

    def title(self, block: Block) -> str:
        if block.span is not None:
            return self._outline.title(block.span)
        if block.kind == "rule":
            return f"rule of {self._snapshot.labels.with_op(self._rules[block.members[0]])}"
        if block.kind == "rules":
            return f"{len(np.unique(self._rules[block.members])):,} rules"
        engine = self._snapshot.engine
        tracked = {engine[id].tracked for id in block.members.tolist()}
        return "inputs" if len(tracked) > 1 else "leaves" if True in tracked else "constants"

    def _by_span(self, block: Block, span: Span) -> list[Block | int]:
        members, parts = block.members, self._outline.parts(span)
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
                children += self._loose(group, block.order)
            else:
                children.append(self._spanning(parts[index], group, block.order))
        return children

    def _spanning(self, span: Span, members: Ids, lane: int) -> Block | int:
        if len(members) == 1 and span.kind != "scope":
            return int(members[0])
        if span.kind == "stretch":
            inner = self._outline.parts(span)
            if len(inner) == 1 and (inner[0].start, inner[0].stop) == (span.start, span.stop):
                span = inner[0]
        id = f"{lane}:{span.kind}:{span.depth}:{span.start}-{span.stop}"
        return Block(id, lane, span.kind, members, span)

    def _loose(self, members: Ids, lane: int) -> list[Block | int]:
        in_rule = self._rules[members] >= 0
        is_spare = self._is_input[members] & ~in_rule & ~np.isin(members, self.main_inputs)
        spare = members[is_spare]
        children = self._by_rule(members[in_rule], lane)
        children += members[~in_rule & ~is_spare].tolist()
        if self._crowded and len(spare) > FEW_INPUTS:
            return [*children, unspanned("inputs", spare, lane)]
        return children + spare.tolist()

    def _by_rule(self, members: Ids, lane: int) -> list[Block | int]:
        rules = sorted(grouped(members, self._rules[members]), key=lambda rule: rule[1][0])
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
        return [unspanned(block.kind, members[a:b], block.order) for a, b in cuts]


def unspanned(kind: Kind, members: Ids, lane: int) -> Block:
    return Block(f"{lane}:{kind}:{members[0]}-{members[-1]}", lane, kind, members)


def grouped(members: Ids, keys: Ids) -> list[tuple[int, Ids]]:
    """The members that share each key, still in their order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(members[order], starts[1:]), strict=False))
