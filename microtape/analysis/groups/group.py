"""One node of the group tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from microtape.tracing.model import Call, Pass
from microtape.tracing.sites import Site

Kind = Literal[
    "op",  # one op, or one function of the library
    "call",  # of a module, a scope or the user's function
    "pass",  # a backward pass that the program recorded
    "statement",
    "turn",
    "repeat",
    "range",  # neighbours that share a group for want of room
    "input",
    "ghost",  # an input that comes from behind a cut
]


@dataclass(eq=False, slots=True)
class Group:
    kind: Kind
    members: list[int]  # its nodes, in the order in which they were made
    within: Call  # the call whose code it is a part of
    site: Site | None = None  # of its last expression there
    call: Call | None = None  # the one call in it
    made: Pass | None = None
    parts: "Sequence[Group]" = ()
    loops: tuple[object, ...] = ()  # around it in the source, outermost first
    is_partial: bool = False  # its value is only on the way to that of its site

    @property
    def last(self) -> int:
        return self.members[-1]

    @property
    def has_source(self) -> bool:
        return self.within.is_written and self.site is not None and self.site.syntax is not None


def joined(kind: Kind, parts: Sequence[Group]) -> Group:
    members, last = sorted([id for part in parts for id in part.members]), parts[-1]
    return Group(kind, members, last.within, last.site, parts=parts)


def in_ranges(groups: Sequence[Group], most: int) -> list[Group]:
    """At most so many. The last stays alone, since it is the result."""
    if len(groups) <= most:
        return list(groups)
    runs = [groups[a:b] for a, b in pairwise(evenly(0, len(groups) - 1, most - 1))]
    return [run[0] if len(run) == 1 else joined("range", run) for run in runs] + [groups[-1]]


def evenly(start: int, stop: int, pieces: int) -> list[int]:
    return sorted({start + (stop - start) * i // pieces for i in range(pieces + 1)})


def is_sequence(call: Call | None) -> bool:
    """Whether this is one of the library's modules that only calls others, such as Sequential."""
    return call is not None and call.kind == "module" and call.has_calls and not call.is_written


def is_layer(call: Call | None) -> bool:
    """Whether this is one of the library's own modules, with no others inside it."""
    return call is not None and call.kind == "module" and not (call.is_written or call.has_calls)


def is_inside(call: Call, outer: Call) -> bool:
    return call is outer or way_to(call, outer)[0] is not None


def way_to(call: Call | None, within: Call) -> tuple[Call | None, Call | None]:
    """On the way down from `within`: the first call, and the first that is not into a library."""
    outermost = own = None
    while call is not within:
        if call is None:
            return None, None
        outermost, own = call, own if call.kind == "library" else call
        call = call.parent
    return outermost, own
