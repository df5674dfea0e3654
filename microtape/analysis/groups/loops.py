"""The turns of a loop, and what each hands on to the next."""

from collections.abc import Sequence
from itertools import pairwise

from microtape.analysis.groups.group import Group
from microtape.tracing.excerpts import are_alternatives
from microtape.tracing.model import Trace

MAX_COMPARED = 8  # turns that are looked at to see how they are linked


def turns_of(expressions: Sequence[Group], depth: int) -> list[list[Group]]:
    """A turn ends where the program jumps back or changes branch, unless an inner loop made it."""
    turns, loop = [[expressions[0]]], expressions[0].loops[depth]
    for before, after in pairwise(expressions):
        assert before.site and after.site
        if after.site.turn <= before.site.turn or are_alternatives(before.site, after.site):
            inner = before.site.loops[depth + 1 : depth + 2]
            goes_on = before.is_partial and loop in before.site.loops
            if not (goes_on or (inner and inner == after.loops[depth + 1 : depth + 2])):
                turns.append([])
        turns[-1].append(after)
    return turns


def carried(trace: Trace, repeat: Group) -> list[int]:
    """What the first turns take from those before and work on. With none, they are side by side.

    A total that only grows is no link.
    """
    found = []
    for before, after in pairwise(repeat.parts[:MAX_COMPARED]):
        earlier, totals = set(before.members), dict[int, int]()  # each addition, and its start
        for id in after.members:
            for source in trace.inputs[id]:
                if source in earlier or source in totals:
                    start = totals.get(source, source)
                    if trace.roles[id] in ("addition", "assignment"):
                        totals[id] = start
                    else:
                        found.append(start)
    return list(dict.fromkeys(found))
