"""The group tree as foldable blocks in each lane.

A gradient node belongs where the op whose rule made it belongs, so every lane folds alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from microtape.analysis.groups.group import Group, evenly, in_ranges, joined
from microtape.analysis.groups.tree import GroupTree
from microtape.analysis.lanes import lanes_of
from microtape.analysis.traffic import Ids
from microtape.tracing.model import Call, Trace

Kind = Literal["scope", "repeat", "stretch", "rule", "rules", "inputs"]
FEW_INPUTS = 12  # up to this many stay outside every block
MAX_RULES = 40  # side by side
MAX_GROUPS = 16  # side by side, before a crowded graph divides them
PIECES = 6  # into which something long is divided
FEW_OPS = 3  # so few are no block of their own
MAX_NESTING = 12  # of blocks; deeper calls are not told apart


@dataclass(eq=False)
class Block:
    id: str
    lane: int
    kind: Kind
    members: Ids
    group: Group | None = None
    depth: int = 0
    children: "list[Block | int] | None" = field(default=None, repr=False)

    @property
    def times(self) -> int:
        return len(self.group.parts) if self.group and self.kind == "repeat" else 1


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
        self.tree = GroupTree(trace, own.tolist(), program_of(trace))
        self.main_inputs = self._main_inputs()
        self._place(own)
        self.roots = [
            Block(f"{lane}:all", lane, "stretch", members, self.tree.root)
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
        """Give each node the first and the last of the user's ops that it belongs to."""
        root = np.where(self._origins < 0, np.arange(len(self._origins)), self._origins)
        while not np.array_equal(root, further := root[root]):
            root = further
        place = np.full(len(root), -1)
        place[own] = own
        place = place[root]
        self._first, self._last = np.where(self._is_input, len(root), place), place.copy()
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
            if block.group is not None:
                block.children = self._by_group(block, block.group)
            elif block.kind == "rules":
                block.children = self._by_rule(block.members, block.lane)
            else:
                block.children = self._in_pieces(block)
        return block.children

    def _by_group(self, block: Block, group: Group) -> list[Block | int]:
        members, parts = block.members, list(self._worth_a_block(group, block.depth))
        if not parts and self._crowded and len(group.members) > 2 * MAX_GROUPS:
            ops = group.members  # of one function of the library, such as a Jacobian
            runs = (ops[a:b] for a, b in pairwise(evenly(0, len(ops), PIECES)))
            parts = [Group("op", run, group.within, group.site) for run in runs]
        homes = np.full(len(self._first) + 1, -1)
        for index, part in enumerate(parts):
            homes[part.members] = index
        first, last = self._first[members], self._last[members]
        home = np.where(homes[first] == homes[last], homes[first], -1)
        for index, part in enumerate(parts):  # what several turns use belongs to none
            if part.kind == "repeat" and group.kind != "repeat":
                turns = np.searchsorted([turn.last for turn in part.parts], [first, last])
                home[(home == index) & (turns[0] != turns[1])] = -1
        children: list[Block | int] = []
        for index, ids in grouped(members, home):
            if index < 0:
                children += self._loose(ids, block.lane)
            elif len(ids) == 1 and not has_frame(parts[index]):
                children.append(int(ids[0]))
            else:
                children.append(block_of(parts[index], ids, block))
        return children

    def _worth_a_block(self, group: Group, depth: int) -> Iterator[Group]:
        """Modules and scopes; and in a crowded graph, any group of more than a few ops."""
        parts = self.tree.inside(group) if depth < MAX_NESTING else ()
        if self._crowded and group.kind == "repeat":
            parts = shorter_repeats(parts)
        elif self._crowded and len(parts) > MAX_GROUPS:
            parts = in_ranges(parts, PIECES)
        for part in parts:
            is_large = len(part.members) > FEW_OPS and (len(parts) > 1 or part.kind == "repeat")
            if has_frame(part) or (self._crowded and is_large):
                yield part
            else:
                yield from self._worth_a_block(part, depth)

    def _loose(self, members: Ids, lane: int) -> list[Block | int]:
        in_rule = self.rules[members] >= 0
        is_spare = self._is_input[members] & ~in_rule & ~np.isin(members, self.main_inputs)
        spare = members[is_spare]
        children = self._by_rule(members[in_rule], lane)
        children += members[~in_rule & ~is_spare].tolist()
        if self._crowded and len(spare) > FEW_INPUTS:
            return [*children, plain_block("inputs", spare, lane)]
        return children + spare.tolist()

    def _by_rule(self, members: Ids, lane: int) -> list[Block | int]:
        rules = sorted(grouped(members, self.rules[members]), key=lambda rule: rule[1][0])
        if self._crowded and len(rules) > MAX_RULES:
            return [
                plain_block("rules", np.sort(np.concatenate([ids for _, ids in rules[a:b]])), lane)
                for a, b in pairwise(evenly(0, len(rules), PIECES))
            ]
        return [plain_block("rule", ids, lane) if len(ids) > 1 else int(ids[0]) for _, ids in rules]

    def _in_pieces(self, block: Block) -> list[Block | int]:
        members = block.members
        if not self._crowded or len(members) <= 2 * MAX_GROUPS:
            return members.tolist()
        cuts = pairwise(evenly(0, len(members), PIECES))
        return [plain_block(block.kind, members[a:b], block.lane) for a, b in cuts]


def has_frame(group: Group) -> bool:
    """Whether it is the call of a module or a scope, without its arguments."""
    is_bare = group.kind == "call" and not group.parts
    return is_bare and group.call is not None and group.call.kind in ("module", "scope")


def shorter_repeats(turns: Sequence[Group]) -> list[Group]:
    """The first and the last turn by themselves, and the others in a few repeats."""
    runs = (
        turns[a:b] for a, b in pairwise([0, *evenly(1, len(turns) - 1, PIECES - 2), len(turns)])
    )
    return [run[0] if len(run) == 1 else joined("repeat", run) for run in runs]


def block_of(group: Group, members: Ids, outer: Block) -> Block:
    kind: Kind = "scope" if has_frame(group) else "repeat" if group.kind == "repeat" else "stretch"
    id = f"{outer.lane}:{kind}:{outer.depth}:{group.members[0]}-{group.last}"
    return Block(id, outer.lane, kind, members, group, outer.depth + 1)


def plain_block(kind: Kind, members: Ids, lane: int) -> Block:
    return Block(f"{lane}:{kind}:{members[0]}-{members[-1]}", lane, kind, members)


def grouped(members: Ids, keys: Ids) -> list[tuple[int, Ids]]:
    """The members that share each key, still in their order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(members[order], starts[1:]), strict=False))


def program_of(trace: Trace) -> Call:
    """The outermost call, so that a module which holds all the ops still has its frame."""
    call = trace.calls[0]
    while call.parent is not None:
        call = call.parent
    return call
