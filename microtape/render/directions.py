"""The ways in which a lane can be laid out, and each as a task for Graphviz.

Graphviz is told the sizes of boxes, and never sees the user's text.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, product

from microtape.render.cards import Arrow, Card, Frame, Panel

POINTS = 72  # to Graphviz's inch
CARD_GAP, RANK_GAP, WIDE_RANK_GAP = 14, 24, 42
FRAME_TITLE_HEIGHT = 9
ARROW_HEAD = 7
MAX_HIDDEN_EDGES = 24  # between two frames
MANY_OVALS = 10  # in one lane
PIN_RISE, PIN_GAP, PIN_INSET = 15, 3, 8
ROOMY_SHARE, HOPELESS_SHARE = 0.46, 2.1  # of the page, for a lane's longest row of cards


class Way:
    """A lane runs across the page or upright. Across, it may be made compact in two ways.

    Each oval is then pinned to the top of its consumer, with no arrow. And the running sums of
    a gradient stand in one column, each beside its term, as in a ledger.
    `room` is the width that the page has for it.
    """

    def __init__(
        self, lane: Panel, room: float, upright: bool = False, compact: bool = False
    ) -> None:
        self.lane, self.is_upright, self.compact, self.room = lane, upright, compact, room
        runs_back = lane.order % 2 and not lane.has_tangents
        self.direction = [["LR", "RL"], ["TB", "BT"]][upright][runs_back]
        self.names = {card: f"n{index}" for index, card in enumerate(lane.cards)}

    @cached_property
    def pins(self) -> dict[Card, list[Card]]:
        """The ovals on top of each card."""
        pairs = dict.fromkeys((arrow.source, arrow.consumer) for arrow in self.lane.arrows)
        uses = Counter(source for source, _ in pairs)
        pins: dict[Card, list[Card]] = {}
        for source, consumer in pairs if self.compact else ():
            if is_oval(source) and uses[source] == 1 and len(pins.get(consumer, ())) < 3:
                pins.setdefault(consumer, []).append(source)
        return pins

    @cached_property
    def pinned(self) -> set[Card]:
        return set(chain.from_iterable(self.pins.values()))

    def size_of(self, card: Card) -> tuple[float, float]:
        """The room that a card needs, with its pins."""
        width, height = card.size
        if card not in self.pins:
            return width, height
        return max(width, row_width(self.pins[card]) + 2 * PIN_INSET), height + PIN_RISE

    def source(self, sized: bool = True) -> str:
        lane, names = self.lane, self.names
        is_short = not self.is_upright and longest_row(lane) < ROOMY_SHARE * self.room
        is_tangled = len(lane.arrows) > 2 * len(lane.cards)
        rank_gap = WIDE_RANK_GAP if is_short or is_tangled else RANK_GAP
        lines = [
            f"rankdir={self.direction} nslimit=8 newrank={str(self.is_upright).lower()}",
            f"nodesep={CARD_GAP / POINTS:.3f} ranksep={rank_gap / POINTS:.3f}",
            f'node [shape=box fixedsize=true label=""] edge [arrowsize={ARROW_HEAD / 10}]',
            *self._statements(lane.contents, sized),
        ]
        spine = set(spine_of(lane) if self.is_upright else ())  # kept straight
        for index, arrow in enumerate(lane.arrows):
            if arrow.source in self.pinned:
                continue
            ends = names[arrow.source], names[arrow.consumer]
            length = 2 if "cut" in arrow.classes else 1  # leaves room for the scissors
            weight = 1 if is_oval(arrow.source) or "seed" in arrow.source.classes else 4
            if arrow in spine:
                weight = 60
            if self.compact and carries_sum(arrow) and arrow.source in lane.contents:
                weight = 1
                if arrow.consumer in lane.contents:
                    lines.append(f"{{ rank=same {' '.join(ends)} }}")
            lines.append(f"{' -> '.join(ends)} [id={index} minlen={length} weight={weight}]")
        if self.is_upright:
            for first, second in in_turn(lane, lane.contents):
                lines.append(f"{names[first]} -> {names[second]} [style=invis weight=0]")
        return "digraph {\n" + "".join(f" {line}\n" for line in lines) + "}\n"

    def _statements(self, contents: list[Card | Frame], sized: bool) -> Iterator[str]:
        for item in contents:
            if isinstance(item, Frame):
                room = f'width="{item.title.width * sized:.0f}" height="{FRAME_TITLE_HEIGHT}"'
                title = f'<<table fixedsize="true" border="0" {room}><tr><td></td></tr></table>>'
                yield f"subgraph cluster{self.lane.frames.index(item)} {{ label={title}"
                yield f"margin=7 labeljust=l labelloc={'b' if self.direction == 'BT' else 't'}"
                yield from self._statements(item.contents, sized)
                yield "}"
            elif item not in self.pinned:
                width, height = (length * sized / POINTS for length in self.size_of(item))
                yield f"{self.names[item]} [width={width:.3f} height={height:.3f}]"


def ways_for(lanes: list[Panel], room: float) -> list[Way]:
    """The layouts that are worth a try, each lane's best first."""
    is_dense = any(sum(map(is_oval, lane.cards)) > MANY_OVALS for lane in lanes)
    may_cross = all(
        len(lane.cards) < 60 or longest_row(lane) < HOPELESS_SHARE * room for lane in lanes
    )
    ways = []
    for lane in lanes:
        if may_cross and not (is_dense and lane.order):
            ways.append(Way(lane, room))
        ways += [Way(lane, room, compact=True)] * may_cross + [Way(lane, room, upright=True)]
    return ways


def in_turn(lane: Panel, contents: list[Card | Frame]) -> Iterator[tuple[Card, Card]]:
    """Pairs of cards to keep in order, so that a frame starts only after the one that feeds it.

    Frames that share a row must stand side by side, and a chain of them becomes a wide staircase.
    """
    inside = {item: cards_in(item) for item in contents}
    home = {card: item for item, cards in inside.items() for card in cards}
    arrows = [(a.source, a.consumer) for a in lane.arrows if {a.source, a.consumer} <= home.keys()]
    inner = [(source, consumer) for source, consumer in arrows if home[source] is home[consumer]]
    feeding, fed = {source for source, _ in inner}, {consumer for _, consumer in inner}
    places = {item: place for place, item in enumerate(contents)}
    latest: dict[Card | Frame, Card | Frame] = {}
    for before, after in sorted(
        {(home[s], home[c]) for s, c in arrows}, key=lambda p: places[p[0]]
    ):
        if places[before] < places[after] and Frame in (type(before), type(after)):
            latest[after] = before
    for after in contents:
        if after in latest:
            ends = [card for card in inside[latest[after]] if card not in feeding]
            starts = [card for card in inside[after] if card not in fed]
            yield from islice(product(ends, starts), MAX_HIDDEN_EDGES)
        if isinstance(after, Frame):
            yield from in_turn(lane, after.contents)


def cards_in(item: Card | Frame) -> list[Card]:
    return [item] if isinstance(item, Card) else [c for i in item.contents for c in cards_in(i)]


def longest_row(lane: Panel) -> float:
    """Roughly how wide the lane's longest path is."""
    return sum(arrow.source.size[0] for arrow in spine_of(lane) if not carries_sum(arrow))


def spine_of(lane: Panel) -> list[Arrow]:
    """The lane's longest path. Arrows come in the order of their consumers."""
    reach: dict[Card, float] = {}
    last: dict[Card, Arrow] = {}
    for arrow in lane.arrows:
        is_main = "gradient" in arrow.source.classes or "seed" in arrow.source.classes
        length = reach.get(arrow.source, 0) + (3 if is_main else 1)
        is_new = arrow.consumer not in last or length > reach[arrow.consumer]
        if is_new and not is_oval(arrow.source):
            reach[arrow.consumer], last[arrow.consumer] = length, arrow
    spine: list[Arrow] = []
    card = max(reach, key=reach.__getitem__, default=None)
    while card in last:
        spine.append(last.pop(card))
        card = spine[-1].source
    return spine


def structure_of(lanes: list[Panel]) -> str:
    """Equal for two scenes that can share a layout."""
    return "".join(f"{lane.order}{Way(lane, 0).source(sized=False)}" for lane in lanes)


def is_oval(card: Card) -> bool:
    return card.look.shape == "oval"


def carries_sum(arrow: Arrow) -> bool:
    summed = arrow.source.data.get("sum")
    return summed is not None and summed == arrow.consumer.data.get("sum")


def row_width(ovals: list[Card]) -> float:
    return sum(oval.size[0] + PIN_GAP for oval in ovals) - PIN_GAP
