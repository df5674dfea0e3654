"""A part of a program, which the overview draws as one card."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from microtape.tracing.model import Call, Pass
from microtape.tracing.sites import Site

Kind = Literal["value", "call", "gradient", "ghost", "repeat", "stretch", "input"]


@dataclass(eq=False, slots=True)
class Part:
    kind: Kind
    members: list[int]  # its ops, in the order in which they ran; of an input, its tensors
    within: Call  # the call whose code it is a part of
    site: Site | None = None  # of its last expression there
    call: Call | None = None  # the call that it is, apart from what melted into it
    made: Pass | None = None  # the pass that it is
    turns: "Sequence[list[Part]]" = ()  # of a repeat; a stretch has one
    is_series: bool = False  # each turn of the repeat works on what the last one made
    maker: Call | None = None  # of an input: the module that made it, unrecorded
    is_argument: bool = False  # it is written into the call whose parts it is shown with

    @property
    def last(self) -> int:
        return self.members[-1]


def joined(kind: Kind, turns: list[list[Part]]) -> Part:
    members = sorted([id for turn in turns for part in turn for id in part.members])
    last = turns[-1][-1]
    return Part(kind, members, last.within, last.site, turns=turns)
