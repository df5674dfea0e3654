"""Divide the ops of one call into expressions, and gather those into statements.

An op only ever joins the first group that reads it. So groups, in the order of their last ops,
come after all that they use, and no picture of them has a cycle.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from microtape.analysis.groups.group import Group, is_layer, is_sequence, joined, way_to
from microtape.tracing.model import Call, Trace


def expressions_in(trace: Trace, members: list[int], within: Call) -> list[Group]:
    """A group for each inner call and each pass, and for each op that belongs to neither."""
    ways = {call: way_to(call, within) for call in {trace.calls[id] for id in members}}
    groups: list[Group] = []
    earlier: tuple[Call | None, Call | None] = None, None
    for id in members:
        outermost, own = way = ways[trace.calls[id]]
        site, made = outermost.site if outermost else trace.sites[id], trace.made_in[id]
        if (outermost is not None and way == earlier) or (
            (made or id in trace.implied) and groups and is_aside(trace, id, groups[-1], way)
        ):
            groups[-1].members.append(id)
        else:
            if outermost is not None and outermost is earlier[0]:
                groups[-1].is_partial = True  # as in `grad(f)(x)`, which goes on after `f`
            elif groups and groups[-1].site is site and is_mapped(groups[-1]):
                groups[-1].is_partial = True
            loops = site.loops if site and within.is_written else ()
            groups.append(Group("call" if own else "op", [id], within, site, own, loops=loops))
            groups[-1].is_partial = id in trace.implied
        if made and not (own or made.is_tangent):
            groups[-1].kind, groups[-1].made = "pass", made
        earlier = way
    mark_sums(trace, groups)
    return groups


def is_mapped(group: Group) -> bool:
    """Whether one of Python's own functions made the call, as `list(map(f, xs))` does many."""
    site, call = group.site, group.call
    return bool(site and call and site.is_loop and call.name != site.callee)


def is_aside(trace: Trace, id: int, group: Group, way: tuple[Call | None, Call | None]) -> bool:
    """Whether the engine made this node beside the group's own: a tangent, or a view's base."""
    site = trace.sites[id]
    is_same = site is group.site or bool(site and group.site and site.turn == group.site.turn)
    return is_same and way[0] is None and group.call is None


def mark_sums(trace: Trace, groups: list[Group]) -> None:
    """The additions of Python's `sum` take turns with a generator, but come after a list."""
    totals = {group.last: group for group in groups if group.site and group.site.is_loop}
    for group in totals.values():
        for source in trace.inputs[group.members[0]]:
            if source in totals and totals[source].site is group.site:
                totals[source].is_partial = True
    for before, group in pairwise(groups) if totals else ():
        if group.last in totals and statement_of(before) is statement_of(group):
            is_lazy = before.loops and isinstance(before.loops[-1], ast.GeneratorExp)
            group.loops = max(before.loops, group.loops, key=len) if is_lazy else group.loops


def statement_of(group: Group) -> object:
    return group.site.statement if group.has_source and group.site else None


def statements_in(trace: Trace, expressions: Sequence[Group]) -> Iterator[Group]:
    """A statement is one group, unless that would hide a model or put two calls together."""
    for statement, run in groupby(expressions, statement_of):
        parts = list(run)
        calls = [part for part in parts if part.kind != "op"]
        # A loss or a residual connection is more than the layer's activation.
        last = parts[-1].last
        is_more = trace.roles[last] == "addition" or not trace.shapes[last]
        has_one_layer = len(calls) == 1 and is_layer(calls[0].call) and not is_more
        if statement is not None and (has_one_layer or not calls):
            yield whole(parts)
        else:
            yield from split(trace, parts)


def split(trace: Trace, parts: Sequence[Group]) -> list[Group]:
    """Each call apart, with its arguments. With no source, so is each named or shared value."""
    named = set() if parts[0].has_source else trace.names.keys() | trace.former_names.keys()
    readers: dict[int, dict[int, None]] = defaultdict(dict)  # of each node, by their places
    runs: dict[int, list[Group]] = {}
    for place, part in reversed(list(enumerate(parts))):
        homes = {home for id in part.members for home in readers.get(id, ())}
        home = min(homes, default=place)
        if part.has_source:
            can_join = not is_sequence(parts[home].call)
        else:
            is_kept = part.last in named or part.last in (part.within.results or ())
            can_join = len(homes) == 1 and parts[home].kind == "op" and not is_kept
        if part.kind != "op" or not can_join or part.last in trace.retained:
            home = place
        runs.setdefault(home, []).append(part)
        for id in part.members:
            for source in read_by(trace, id):
                readers[source][home] = None
    return [whole(runs[home][::-1]) for home in sorted(runs)]


def whole(parts: Sequence[Group]) -> Group:
    """It is a call or a pass if it ends in one, and the parts before that are its arguments."""
    last = parts[-1]
    if len(parts) == 1 and last.kind != "op":
        return last
    group = joined("statement" if last.kind == "op" else last.kind, parts)
    group.call = next((part.call for part in parts if part.call), None)
    group.made, group.is_partial = last.made, last.is_partial
    return group


def read_by(trace: Trace, id: int) -> tuple[int, ...]:
    """What the program gave to an op. A pass is given its output; its rules read on their own."""
    if trace.made_in[id] is None:
        return trace.inputs[id]
    origin = trace.origins[id]
    if trace.roles[id] != "seed":
        return ()
    return trace.inputs[id] if origin is None else (*trace.inputs[id], origin)


def is_chain(trace: Trace, groups: Sequence[Group]) -> bool:
    """Whether each reads a value of the one before."""
    return all(
        set(before.members).intersection(i for id in after.members for i in read_by(trace, id))
        for before, after in pairwise(groups)
    )
