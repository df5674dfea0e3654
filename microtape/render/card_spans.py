"""The steps that each card of the overview takes as one: forward over its ops, and back."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import NamedTuple

from microtape.analysis.timeline import Steps
from microtape.render.cards import Card, Key
from microtape.text.narration import Narration


class Span(NamedTuple):
    key: Key
    is_backward: bool  # or in forward mode, it is the step of the tangents
    first: int  # the number of its first step
    narrate: Callable[[bool], Narration]

    @property
    def narration(self) -> Narration:
        return self.narrate(self.is_backward)


class CardSpans(dict[int, Span]):
    """Each span under the number of its last step. An inner card takes over from an outer one."""

    def __init__(self, steps: Steps, cards: Mapping[Key, Card]) -> None:
        self._cards = {key: card for key, card in cards.items() if card.narrate}
        self._returns: dict[Key, int] = {}
        for key, card in self._cards.items():
            assert card.narrate is not None
            first, last = map(steps.appears, (card.members[0], card.members[-1]))
            forward = Span(key, False, max(first, 0), card.narrate)
            if "rung" in card.classes:  # a whole pass, which cards above it tell better
                self.setdefault(last, forward)
                continue
            self[last] = forward
            if steps.passes and len(sent := steps.of_rules(steps.passes[0], card.members)):
                self._returns[key] = int(sent.max())
                self[self._returns[key]] = Span(key, True, int(sent.min()), card.narrate)
        self.pop(-1, None)

    def returns(self, key: Key) -> int:
        """The step that goes back through a card, or -1 if none does."""
        return self._returns.get(key, -1)

    def around(self, id: int) -> list[Key]:
        """The cards that hold a node, outer ones first."""
        places = (
            (key, card.members, bisect_left(card.members, id)) for key, card in self._cards.items()
        )
        return [key for key, members, place in places if id in members[place : place + 1]]
