"""The steps of a picture as plain data, for the widget, the saved page and the stills alike."""

from bisect import bisect_right
from functools import cached_property
from typing import Any, cast

from microtape.analysis.timeline import Step, Steps
from microtape.render.card_spans import CardSpans, Span
from microtape.render.cards import Key, Panel
from microtape.text.labels import Labels
from microtape.text.narration import (
    Factor,
    Narration,
    factor_of,
    narrate,
    shown,
    waited_for,
    what_was_summed,
)
from microtape.text.quiz import Quiz, secret

WAITING_LISTED = 3


class Playback:
    """It knows a picture only by its cards' members, however they came to be grouped."""

    def __init__(
        self, labels: Labels, steps: Steps, panels: list[Panel], is_quiz: bool = False
    ) -> None:
        self.labels, self.trace, self.steps = labels, labels.trace, steps
        self.quiz = Quiz(labels, steps, is_quiz)
        self.cards = {card.key: card for panel in panels for card in panel.cards if card.members}
        self.home: dict[int | None, Key] = {}  # the innermost card that stands for each node
        for key, card in self.cards.items():
            if card.narrate or not card.level or card.members[0] not in self.home:
                self.home |= dict.fromkeys(card.members, key)
        self.results = {key for key in self.cards if isinstance(key, int)}  # nodes on show
        self.spans = CardSpans(steps, self.cards)
        self._narrations: dict[int, Narration] = {}

    def appears(self, key: Key) -> int:
        return self.steps.appears(self.cards[key].members[-1])

    def is_in_lanes(self, id: int | None) -> bool:
        return id in self.home and not self.cards[self.home[id]].level

    @cached_property
    def stops(self) -> list[int]:
        """The steps that change the picture. All those inside a card count as one."""
        numbers = {self.appears(key) for key, card in self.cards.items() if not card.level}
        for made in self.steps.passes:
            rules = self.steps.received if made.is_tangent else self.steps.sent
            for id in self.results:
                for number in rules(made, id):
                    other = self.steps[number].input
                    if other in self.results or (self.spans and not self.is_in_lanes(other)):
                        numbers.add(number)
                numbers.update(self.steps.received(made, id)[-1:])
        return sorted((numbers | self.spans.keys()) - {-1})

    def stop_at(self, number: int) -> int:
        """A step inside a card or a block shows as the last stop before it."""
        stops = self.stops
        return stops[max(bisect_right(stops, number) - 1, 0)] if stops else number

    def span(self, number: int) -> Span | None:
        """The card that tells this step as a whole, unless the op that acts is on show."""
        return None if self.is_in_lanes(self.steps[number].acting) else self.spans.get(number)

    def active(self, number: int) -> list[Key]:
        """The cards that a step lights. The view follows the first."""
        step, span = self.steps[number], self.span(number)
        ids = (step.target, step.consumer, step.raw, step.part, step.total, step.gradient)
        own = [span.key] if span else [self.home[id] for id in ids if self.is_in_lanes(id)]
        acting = step.target if step.acting is None else step.acting
        return list(dict.fromkeys([*own, *self.spans.around(acting)]))

    def open_sums(self, number: int) -> list[int]:
        """For each node on show whose sum has begun and is not complete, its latest step."""
        return self.steps.open_sums(number, self.results)

    def narration(self, number: int) -> Narration:
        if span := self.span(number):
            return span.narration
        if number not in self._narrations:
            self._narrations[number] = narrate(self.labels, self.steps[number])
        return self._narrations[number]

    def caption(self, number: int) -> list[dict[str, Any]]:
        """The three lines under a still."""
        step, told = self.steps[number], self.narration(number)
        if span := self.span(number):
            working = secret(told.working, self._hiding(span))
            return [secret(told.headline, []), working, secret(told.status, [])]
        questions = self.quiz.of_step(step)
        if step.complete and step.made:  # the status also says what a hook made of the sum
            questions = questions + self.quiz.of_gradient(step.made, step.target)
        unworked = "?" if step.raw is None else f"{told.formula} = ?"
        working = secret(told.working, self.quiz.of_part(step), unworked)
        return [secret(told.headline, []), working, secret(told.status, questions, "")]

    def story(self, number: int) -> dict[str, Any]:
        """What is said of one step. Its marks on the picture are in the SVG: see `cues`."""
        step, told = self.steps[number], self.narration(number)
        if span := self.span(number):
            return self._card_story(number, span)
        factors, asked = list(told.factors), self.quiz.of_step(step)
        if step.made and step.total != step.part:
            name = self.quiz.asked[asked[0]].name if asked else "with the earlier parts"
            total = factor_of(self.labels, "→", "total", name, step.total)
            factors += [total] if asked or total.matrix else []
        return {
            "number": number,
            "order": step.made.order if step.made else 0,
            "target": next(iter(self.active(number)), None),
            "within": self._path_around(number),
            "questions": asked,
            "caption": self.caption(number),
            "terms": [self._term(step, factor, factor is factors[-1]) for factor in factors],
            "remarks": [remark for remark in self._remarks(number) if remark["text"]],
        }

    def questions_of(self, key: Key) -> list[str]:
        """Those that the gradients on a card of the overview would give away."""
        card, quiz = self.cards[key], self.quiz
        if not (quiz.is_on and card.level):
            return []
        own = quiz.of_value(cast(int, card.data["id"]))
        return own + [question for id in card.shows for question in quiz.of_shown(id)]

    @cached_property
    def card_questions(self) -> list[str]:
        """Those of all the overview's cards."""
        return [question for key in self.cards for question in self.questions_of(key)]

    def _hiding(self, span: Span) -> list[str]:
        if span.is_backward:  # what it sends is often the whole gradient of another card
            return self.card_questions
        return self.quiz.of_value(cast(int, self.cards[span.key].data["id"]))

    def _card_story(self, number: int, span: Span) -> dict[str, Any]:
        card, made = self.cards[span.key], self.steps[number].made
        hidden = self._hiding(span)
        turn = (
            f".{card.turns - 1 if made and span.is_backward and not made.is_tangent else 0}"
            if card.turns
            else ""
        )
        return {
            "number": number,
            "order": made.order if made else 0,
            "target": span.key,
            "within": self._path_around(number),
            "into": {"path": f"{card.data['path']}{turn}", "first": span.first},
            "questions": [],
            "caption": self.caption(number),
            "terms": [
                {"sign": term.sign, "role": term.role}
                | {"formula": secret(term.formula, []), "value": secret(term.value, hidden)}
                for term in span.narration.factors
            ],
            "remarks": [],
        }

    def _path_around(self, number: int) -> object:
        """Of the open card in which a step takes place, if any."""
        span = self.span(number)
        keys = [key for key in self.active(number) if self.cards[key].level]
        outer = [key for key in keys if span is None or key != span.key]
        return self.cards[outer[-1]].data["path"] if outer else None

    def _term(self, step: Step, factor: Factor, is_last: bool) -> dict[str, Any]:
        """Only what the question wants is a question mark."""
        asked, questions = self.quiz.of_step(step), self.quiz.of_part(step)
        if step.made and step.consumer is not None and factor.role in ("upstream", "incoming"):
            questions = self.quiz.of_gradient(step.made, step.consumer)
        elif is_last and step.made:
            questions = asked
        is_telling = step.raw is None and factor.role == "contribution"  # "slope 0 here"
        numbers = {"matrix": factor.matrix} if factor.matrix else {}
        return {
            "sign": factor.sign,
            "role": factor.role,
            "formula": secret(factor.formula, asked if is_telling else []),
            "value": secret(factor.value, questions, "?" if is_last else "…") | numbers,
        }

    def _remarks(self, number: int) -> list[dict[str, Any]]:
        labels, step = self.labels, self.steps[number]
        remarks = [secret(what_was_summed(labels, step), [])]
        if self.quiz.is_on and step.earlier is not None:
            earlier = self.steps[step.earlier]
            text = f"{labels.label(step.target)} already has {shown(labels, earlier.total)}."
            remarks.append(secret(text, self.quiz.of_step(earlier), "It adds to an earlier part."))
        # The status speaks of the step's own sum, but a quiz hides the status.
        sums = [n for n in self.open_sums(number) if n != number or self.quiz.is_on]
        listed = [self.steps[n] for n in sums[:WAITING_LISTED]]
        clauses = [f"{labels.label(s.target)} waits for {waited_for(labels, s)}" for s in listed]
        if len(sums) > len(listed):
            clauses.append(f"{len(sums) - len(listed)} more wait")
        return [*remarks, secret("; ".join(clauses) + "." * bool(clauses), [])]
