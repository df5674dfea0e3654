"""What lies directly inside each group. It is worked out when it is first asked for."""

import ast
from collections.abc import Hashable, Sequence
from itertools import groupby, pairwise

import numpy as np

from microtape.analysis.groups.group import Group, is_inside, is_layer, joined
from microtape.analysis.groups.loops import turns_of
from microtape.analysis.groups.periods import longest_repeat
from microtape.analysis.groups.statements import expressions_in, split, statements_in
from microtape.tracing.model import Call, Trace


class GroupTree:
    def __init__(self, trace: Trace, ops: list[int], around: Call | None = None) -> None:
        """Its root is the call `around` these ops, or else the innermost that holds them all."""
        self.trace = trace
        around = around or common_call({trace.calls[id] for id in ops or trace.ends})
        self.root = Group("call", ops, around, call=around)
        self._inside: dict[Group, Sequence[Group]] = {}

    def inside(self, group: Group) -> Sequence[Group]:
        """Empty if it has nothing but ops, with no repeat among them."""
        if group not in self._inside:
            self._inside[group] = self._divide(group)
        return self._inside[group]

    def _divide(self, group: Group) -> Sequence[Group]:
        trace, parts = self.trace, group.parts
        if group.kind == "turn" and group.loops:
            return self._body(parts, len(group.loops))
        if group.kind == "call" and parts:
            return [*split(trace, parts[:-1]), *self.inside(parts[-1])]
        if group.kind == "call" and group.call:
            return self._body(expressions_in(trace, group.members, group.call), 0)
        if group.kind == "statement" and group.call:
            return split(trace, parts)
        if group.kind == "statement":
            return with_periods(trace, parts)
        return parts

    def _body(self, expressions: Sequence[Group], depth: int) -> list[Group]:
        """The loops that lie `depth` deep in the source, and the statements between them."""
        # A comprehension with no calls is only a part of its statement.
        busy = {loop for each in expressions if each.kind != "op" for loop in each.loops}

        def loop_of(expression: Group) -> object:
            loop = expression.loops[depth] if depth < len(expression.loops) else None
            return loop if isinstance(loop, ast.stmt) or loop in busy else None

        groups: list[Group] = []
        for loop, run in groupby(expressions, loop_of):
            if loop is None:
                groups += with_periods(self.trace, list(statements_in(self.trace, list(run))))
            else:
                groups += self._loop(list(run), depth)
        return groups

    def _loop(self, expressions: list[Group], depth: int) -> Sequence[Group]:
        turns, loops = turns_of(expressions, depth), expressions[0].loops[: depth + 1]
        calls = {tuple((p.site, p.call.name) for p in turn if p.call) for turn in turns}
        is_mixed = len(calls) > len({tuple(site for site, _ in each) for each in calls})
        if len(turns) == 1 or is_mixed:  # as `for layer in layers` is, over layers of two kinds
            groups = [group for turn in turns for group in self._body(turn, depth + 1)]
            return with_periods(self.trace, groups) if is_mixed else groups
        return [repeat_of(turns, loops)]


def repeat_of(turns: Sequence[Sequence[Group]], loops: tuple[object, ...] = ()) -> Group:
    repeat = joined("repeat", [joined("turn", turn) for turn in turns])
    for group in (repeat, *repeat.parts):
        group.loops = loops
    return repeat


def with_periods(trace: Trace, groups: Sequence[Group]) -> Sequence[Group]:
    """Like layers of a Sequential have no loop in the user's source. Nor has code with none."""
    codes: dict[Hashable, int] = {}
    kinds = ((g.kind, g.site, g.call and g.call.name, trace.ops[g.last]) for g in groups)
    symbols = np.array([codes.setdefault(kind, len(codes)) for kind in kinds])
    if len(codes) == len(groups) or (found := longest_repeat(symbols)) is None:
        return groups
    stop = found.start + found.length
    edges = range(found.start, stop + 1, found.period)
    repeat = repeat_of([groups[a:b] for a, b in pairwise(edges)])
    before, after = groups[: found.start], groups[stop:]
    return [*with_periods(trace, before), repeat, *with_periods(trace, after)]


def common_call(calls: set[Call]) -> Call:
    """The innermost call that holds all these, and that has more to show than ops."""
    common = calls.pop()
    for call in calls:
        while not is_inside(call, common) and common.parent is not None:
            common = common.parent
    while (common.kind == "library" or is_layer(common)) and common.parent is not None:
        common = common.parent
    return common
