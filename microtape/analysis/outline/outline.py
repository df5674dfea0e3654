"""Which groups get a card: for the whole program, and inside each card that is open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from microtape.analysis.groups.group import Group, in_ranges, is_layer, is_sequence
from microtape.analysis.groups.tree import GroupTree
from microtape.analysis.outline.input_cards import Inputs, drawn_ops
from microtape.analysis.outline.level import Level, last_uses
from microtape.analysis.outline.returning import Senders
from microtape.tracing.model import Call, Trace

# From fine to coarse: the most cards for a loop that is unrolled, for all ops, and for inputs.
DETAILS = ((9, 24, 8), (0, 24, 5), (0, 24, 0), (0, 12, 3), (0, 8, 2), (0, 6, 2), (0, 3, 1))
FEW_TURNS = 3  # a loop with more is never unrolled
FEW_CARDS = 4  # with fewer, the whole program shows what its main call is made of
ROOM = 12  # if that makes no more than this many
NAMED_STEPS = 4  # with fewer, a layer opens straight into its ops


class Outline:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.tree = trace, GroupTree(trace, drawn_ops(trace))
        self.shown_open: set[str] = set()  # the names of the calls that have no card of their own
        self._inputs = Inputs(trace, self.tree.root.members)
        self._senders, self._uses = Senders(trace), last_uses(trace, self.tree.root.members)

    def top(self) -> Iterator[Level]:
        """The whole program, from fine to coarse."""
        root = self.tree.root
        for unrolled, most, most_inputs in DETAILS:
            cards = self._cards(self.tree.inside(root), unrolled)
            while (main := main_call(self.trace, cards)) is not None and main.call is not None:
                inner = self._cards(self.tree.inside(main), unrolled)
                if len(cards) + len(inner) - 1 > ROOM or [g.kind for g in inner] == ["statement"]:
                    break
                place = cards.index(main)
                self.shown_open |= {main.call.title, main.call.name}
                cards[place : place + 1] = inner
            yield self._level(in_ranges(cards, most), root.within, most_inputs, is_top=True)

    def inside(self, group: Group) -> Iterator[Level]:
        """What a card or a turn is made of, from fine to coarse. Nothing, if that is only ops."""
        for unrolled, most, most_inputs in DETAILS:
            cards, call = [group], group.within
            while len(cards) == 1 and self._has_steps(cards[0]):
                call = cards[0].call if cards[0].kind == "call" and cards[0].call else call
                cards = self._cards(self.tree.inside(cards[0]), unrolled)
            if len(cards) == 1 and cards[0].kind != "repeat":
                return
            yield self._level(in_ranges(cards, most), call, most_inputs, is_top=False)

    def _has_steps(self, group: Group) -> bool:
        """A layer such as a recurrent cell names its own, and those are its cards."""
        if is_layer(group.call):
            return len(self.trace.given.intersection(group.members)) >= NAMED_STEPS
        return group.kind in ("call", "turn", "range")

    def _level(self, cards: list[Group], call: Call, most_inputs: int, is_top: bool) -> Level:
        inputs = self._inputs.cards_for(cards, call, most_inputs, is_top)
        return Level(self.tree, cards + inputs, call, self._senders, self._uses, self._inputs)

    def _cards(self, groups: Sequence[Group], unrolled: int) -> list[Group]:
        cards: list[Group] = []
        for group in groups:
            if group.kind == "repeat" and len(group.parts) <= FEW_TURNS and unrolled:
                turns = [card for turn in group.parts for card in self.tree.inside(turn)]
                cards += self._cards(turns, 0) if len(turns) <= unrolled else [group]
            elif group.kind == "call" and is_sequence(group.call):
                # A Sequential of like blocks is their repeat, under its own name.
                only, *others = self.tree.inside(group)
                is_repeat = only.kind == "repeat" and not others
                named = replace(group, kind="repeat", parts=only.parts, loops=())
                cards.append(named if is_repeat else group)
            else:
                cards.append(group)
        return cards


def has_cards(group: Group) -> bool:
    return group.kind == "call" and not is_layer(group.call)


def model_among(trace: Trace, cards: Sequence[Group]) -> Group | None:
    """The card that reads weights most often, if any does."""
    counts = {card: len(weights_of(trace, card)) for card in cards}
    return max(cards, key=counts.__getitem__) if any(counts.values()) else None


def weights_of(trace: Trace, card: Group) -> list[int]:
    """Each as often as it is read."""
    weights = trace.parameters
    return [i for id in card.members for i in trace.inputs[id] if i in weights] if weights else []


def main_call(trace: Trace, cards: list[Group]) -> Group | None:
    """The call that holds most of a program with few cards, unless it is one of several models."""
    if not 0 < len(cards) < FEW_CARDS:
        return None
    main = model_among(trace, cards) or max(cards, key=lambda card: len(card.members))
    if not (has_cards(main) and main.call):
        return None
    calls = (card for card in cards if card.call and card is not main)
    peers = (
        (has_cards(card) and weights_of(trace, card)) or card.call.callee == main.call.callee
        for card in calls
        if card.call
    )
    return None if any(peers) else main
