"""Fold the turns of a loop into one part, and tell repeats in series from those side by side."""

from collections.abc import Hashable
from itertools import groupby, pairwise

import numpy as np

from microtape.analysis.outline.parts import Part, joined
from microtape.analysis.repeats import longest_repeat
from microtape.analysis.spans import evenly
from microtape.tracing.excerpts import are_alternatives
from microtape.tracing.model import Trace

MAX_COMPARED = 8  # turns that are looked at to see how they are linked
MAX_UNROLLED = 9  # cards of a loop with few turns


def with_repeats(trace: Trace, parts: list[Part], fewest: int, depth: int = 0) -> list[Part]:
    """Loops in the source text, if they ran `fewest` times; then what only repeats itself."""
    folded: list[Part] = []
    for loop, run in groupby(parts, lambda part: loop_of(part, depth)):
        if loop is None:
            folded += with_periods(trace, list(run), fewest)
            continue
        body = list(run)
        ghosts = [part.site for part in body if part.kind == "ghost"]
        if body[0].kind == "ghost" and ghosts.count(body[0].site) == 1 and body[1:]:
            folded.append(body.pop(0))  # it stands for all the turns before a cut
        turns = turns_of(trace, body, depth)
        repeat = repeat_of(trace, turns) if len(turns) > 1 else None
        if repeat and (len(turns) >= fewest or len(body) > MAX_UNROLLED or is_one_value(repeat)):
            folded.append(repeat)
        else:
            folded += [p for turn in turns for p in with_repeats(trace, turn, fewest, depth + 1)]
    return folded


def is_one_value(repeat: Part) -> bool:
    """A comprehension over a few weights is one statement, however short."""
    return not repeat.is_series and all(len(t) == 1 and t[0].kind == "value" for t in repeat.turns)


def loop_of(part: Part, depth: int) -> object:
    loops = part.site.loops if part.site and part.within.is_written else ()
    return loops[depth] if depth < len(loops) else None


def turns_of(trace: Trace, parts: list[Part], depth: int) -> list[list[Part]]:
    """A turn ends where the program jumps back or changes branch, unless an inner loop made it."""
    turns, before = [[parts[0]]], parts[0]
    for after in parts[1:]:
        if after.last in trace.implied:  # it shares its site with the op that the user wrote
            turns[-1].append(after)
            continue
        assert before.site and after.site
        inner = loop_of(before, depth + 1)
        is_anew = after.site.turn <= before.site.turn or are_alternatives(before.site, after.site)
        if is_anew and not (inner and inner is loop_of(after, depth + 1)):
            turns.append([])
        turns[-1].append(after)
        before = after
    return turns


def with_periods(trace: Trace, parts: list[Part], fewest: int) -> list[Part]:
    """Like layers of a Sequential have no loop in the user's text. Nor has code with no text."""
    codes: dict[Hashable, int] = {}
    symbols = np.array([codes.setdefault(likeness(trace, part), len(codes)) for part in parts])
    found = longest_repeat(symbols) if len(parts) >= fewest and len(codes) < len(parts) else None
    if found is None or found.times < fewest:
        return parts
    stop = found.start + found.length
    edges = range(found.start, stop + 1, found.period)
    repeat = repeat_of(trace, [parts[a:b] for a, b in pairwise(edges)])
    before, after = parts[: found.start], parts[stop:]
    return [*with_periods(trace, before, fewest), repeat, *with_periods(trace, after, fewest)]


def likeness(trace: Trace, part: Part) -> Hashable:
    return part.kind, part.site, part.call and part.call.name, trace.ops[part.last]


def repeat_of(trace: Trace, turns: list[list[Part]]) -> Part:
    repeat = joined("repeat", turns)
    pairs = pairwise(turns[:MAX_COMPARED])
    repeat.is_series = any(carried(trace, before, after) for before, after in pairs)
    return repeat


def carried(trace: Trace, before: list[Part], after: list[Part]) -> list[int]:
    """What a turn takes from the one before and works on. A total that only grows is no link."""
    earlier = {id for part in before for id in part.members}
    totals: dict[int, int] = {}  # each addition that extends an earlier value, and that value
    found = []
    for id in sorted(id for part in after for id in part.members):
        for source in trace.inputs[id]:
            if source in earlier or source in totals:
                start = totals.get(source, source)
                if trace.roles[id] in ("addition", "assignment"):
                    totals[id] = start
                else:
                    found.append(start)
    return list(dict.fromkeys(found))


def in_stretches(parts: list[Part], most: int) -> list[Part]:
    """The last resort: neighbours share a card, which is named for its first and its last."""
    if len(parts) <= most:
        return parts
    runs = [parts[a:b] for a, b in pairwise(evenly(0, len(parts) - 1, most - 1))] + [parts[-1:]]
    return [run[0] if len(run) == 1 else joined("stretch", [run]) for run in runs]
