"""The steps that each card of the overview takes as one: forward over its ops, and back."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import NamedTuple

from microtape.analysis.timeline import Steps
from microtape.analysis.traffic import Ids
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
    """Each span under the number of one of its steps, mostly the last. Inner cards take over."""

    def __init__(self, steps: Steps, cards: Mapping[Key, Card]) -> None:
        self._cards = {key: card for key, card in cards.items() if card.narrate}
        made = next(iter(steps.passes), None)
        rules = {
            key: numbers
            for key, card in self._cards.items()
            if made and "rung" not in card.classes
            if len(numbers := steps.of_rules(made, card.members))
        }
        self._returns = {key: int(numbers.max()) for key, numbers in rules.items()}
        if made and not made.is_tangent:
            self._return_in_order(rules, cards)
        for key, card in self._cards.items():
            assert card.narrate is not None
            first, last = map(steps.appears, (card.members[0], card.members[-1]))
            forward = Span(key, False, max(first, 0), card.narrate)
            if "rung" in card.classes:  # a whole pass, which cards above it tell better
                self.setdefault(last, forward)
                continue
            self[last] = forward
            if key in rules:
                self[self._returns[key]] = Span(key, True, int(rules[key].min()), card.narrate)
        self.pop(-1, None)

    def _return_in_order(self, rules: Mapping[Key, Ids], cards: Mapping[Key, Card]) -> None:
        """The walk may finish a card while the one that it has its gradient from is still at work.

        That one then takes its step earlier, unless it is open and shows what the walk does.
        """
        opened = {
            key
            for card in cards.values()
            if card.narrate or not card.level
            for key in self.around(card.members[-1])
            if not card.level or cards[key].level < card.level
        }
        for sender in (key for key in rules if key not in opened):  # as the forward pass goes
            for receiver in (card.key for card in cards[sender].sends_to if card.key in rules):
                is_early = rules[sender] < min(self._returns[receiver], self._returns[sender] + 1)
                is_first = is_early & (rules[sender] < rules[receiver].min())
                if is_early.any():
                    numbers = rules[sender][is_first if is_first.any() else is_early]
                    self._returns[sender] = int(numbers.max())

    def returns(self, key: Key) -> int:
        """The step that goes back through a card, or -1 if none does."""
        return self._returns.get(key, -1)

    def around(self, id: int) -> list[Key]:
        """The cards that hold a node, outer ones first."""
        places = (
            (key, card.members, bisect_left(card.members, id)) for key, card in self._cards.items()
        )
        return [key for key, members, place in places if id in members[place : place + 1]]
