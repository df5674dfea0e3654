"""A card is one box or oval of a picture: its lines of text and its look, but not its place."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

from microtape.autograd.tape import Source
from microtape.text.lines import Line
from microtape.text.narration import Narration

LONGEST = {"value": "−0.0001234", "grad": "grad −0.0001234"}
LEADING = 1.28
PADDING = (8.0, 5.0)

Key = int | str  # the id of a node or a block; in the overview, of a result and a level


class Look(NamedTuple):
    stroke: str
    fill: str
    weight: float = 1.3
    dashed: bool = False
    shape: str = "box"  # or "oval", or one of `shapes.SHEETS`


@dataclass(eq=False)
class Card:
    lines: list[Line]
    look: Look
    classes: list[str] = field(default_factory=list)
    data: dict[str, object] = field(default_factory=dict)  # becomes data-* attributes
    tooltip: str = ""
    members: Sequence[int] = ()  # the nodes that it stands for, in order
    roomy: bool = False  # whether it leaves room for longer numbers to come
    # The rest is for cards of the overview. One node can be the result of a card at each level.
    level: str = ""
    title: str = ""
    source: Source | None = None
    narrate: Callable[[bool], Narration] | None = None  # its step forward, or if True, back
    shows: Sequence[int] = ()  # the nodes whose gradients its numbers are made of
    sends_to: "Sequence[Card]" = ()  # those that its gradient goes back to
    turns: int = 0  # of a repeat

    @property
    def key(self) -> Key:
        own = cast(Key, self.data.get("id", self.data.get("block")))
        return f"{own}{self.level}" if self.level else own

    @cached_property
    def size(self) -> tuple[int, int]:
        width = max(line.width for line in self.lines)
        if self.roomy:
            longest = (Line(line.role, LONGEST.get(line.role, "")) for line in self.lines)
            width = max(width, *(line.width for line in longest))
        height = LEADING * sum(line.size for line in self.lines)
        if "round" in self.classes:
            return math.ceil(max(width + 14, 28)), 28
        if self.look.shape == "oval":
            return math.ceil(max(width + 12, 22)), math.ceil(height + 4)
        return math.ceil(max(width + 2 * PADDING[0], 52)), math.ceil(height + 2 * PADDING[1])


@dataclass(eq=False)
class Arrow:
    source: Card
    consumer: Card
    tone: str
    classes: list[str]
    data: dict[str, object]
    dashed: bool = False
    weight: float = 1.2


@dataclass(eq=False)
class Frame:
    """A titled outline around cards and other frames."""

    title: Line
    look: Look
    classes: list[str]
    data: dict[str, object]
    contents: "list[Card | Frame]" = field(default_factory=list)


@dataclass(eq=False)
class Panel:
    """One lane as it is drawn."""

    order: int
    title: str
    remarks: list[str] = field(default_factory=list)
    contents: list[Card | Frame] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)  # all of them, framed or not
    frames: list[Frame] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    has_tangents: bool = False  # in place of gradients
