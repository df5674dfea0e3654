"""What a quiz asks, and which questions each number would give away.

A question's key says what is asked, so it never means another thing for another order or `wrt`.
"""

from typing import Any, NamedTuple

import numpy as np

from microtape.analysis.derivatives import gradient_in, is_weighted
from microtape.analysis.timeline import Step, Steps
from microtape.text.labels import Labels
from microtape.tracing.model import Array, Pass

MAX_OWNERS = 32  # a long sum makes one node the gradient of all its terms


class Question(NamedTuple):
    name: str
    answer: Array


class Quiz:
    """Each method returns the keys of the questions that hide a number: none, if it is off."""

    def __init__(self, labels: Labels, steps: Steps, is_on: bool) -> None:
        self.labels, self.trace, self.steps, self.is_on = labels, labels.trace, steps, is_on
        self.asked: dict[str, Question] = {}
        self._owners: dict[int, list[tuple[Pass, int]]] = {}  # whose gradient a node is
        for made in self.trace.passes if is_on else ():
            for owner, id in made.gradients.items():
                copied = self.trace.inputs[id] if self.trace.roles[id] == "identity" else ()
                for holder in (id, *copied):
                    self._owners.setdefault(holder, []).append((made, owner))

    def of_value(self, id: int) -> list[str]:
        """A node that is several gradients stays hidden until all of them are answered."""
        step = self._step_that_makes(id)
        if step is not None and step.total == id:
            return self.of_step(step)
        if step is not None:
            key = f"node{id}by{self.trace.wrt}{self.trace.mode}".replace(" ", "")
            return self._ask(key, self.labels.formula(id), self.trace.value(id))
        if not self.is_on or self.trace.made_in[id] is None:
            return []
        owners = self._owners_of(id)
        if owners or self.trace.roles[id] == "seed":
            return [key for owner in owners for key in self.of_gradient(*owner)]
        if self.trace.ops[id] is None:
            return []
        return self._ask(f"node{id}", self.labels.label(id), self.trace.value(id))

    def of_gradient(self, made: Pass, id: int) -> list[str]:
        gradient = gradient_in(self.trace, made, id) if self.is_on else None
        starts = made.targets if made.is_tangent else made.outputs
        if gradient is None or (id in starts and self.trace.roles[gradient] == "seed"):
            return []
        name = self.labels.derivative(made, id)
        return self._ask(self._key(made, id), name, self.trace.value(gradient))

    def of_stored(self, id: int) -> list[str]:
        """`.grad` is a question of its own only if no pass on show works it out."""
        made, stored = self.trace.first_pass, self.trace.stored.get(id)
        if made and gradient_in(self.trace, made, id) is not None:
            return self.of_gradient(made, id)
        return self._ask(f"grad{id}", f"{self.labels.label(id)}.grad", stored and stored.grad)

    def of_shown(self, id: int) -> list[str]:
        """The derivative on a card of the overview."""
        made = self.trace.first_added
        return self.of_gradient(made, id) if made and made.is_tangent else self.of_stored(id)

    def of_step(self, step: Step) -> list[str]:
        """A step asks for its target's sum so far, which at the last is the gradient."""
        if not self.is_on or step.made is None:
            return self.of_value(step.target)
        trace, name = self.trace, self.labels.derivative(step.made, step.target)
        if step.gradient is not None and trace.roles[step.gradient] != "hook":
            return self.of_gradient(step.made, step.target)
        if step.consumer is None:
            return []
        key = f"{self._key(step.made, step.target)}after{step.consumer}:{step.position}"
        total = (
            np.zeros(trace.shapes[step.target]) if step.total is None else trace.value(step.total)
        )
        return self._ask(key, f"the sum so far for {name}", total)

    def of_part(self, step: Step) -> list[str]:
        """What a step reads and sends is often the very number that another question wants."""
        reader = step.acting
        read = self.trace.inputs[reader] if self.is_on and reader is not None else ()
        keys = self._with_upstream(step)
        for id in read:
            earlier = self._step_that_makes(id)
            keys += self.of_value(id) if earlier is None else self._with_upstream(earlier)
        return keys

    def _owners_of(self, id: int) -> list[tuple[Pass, int]]:
        return self.labels.owners(id)[:MAX_OWNERS] + self._owners.get(id, [])[:MAX_OWNERS]

    def _step_that_makes(self, id: int) -> Step | None:
        """For a node on the way to a gradient, such as a local derivative."""
        trace = self.trace
        if not self.is_on or id < trace.recorded or trace.ops[id] is None or self._owners_of(id):
            return None
        return None if trace.roles[id] == "seed" else self.steps[self.steps.appears(id)]

    def _with_upstream(self, step: Step) -> list[str]:
        if step.made is None or step.consumer is None:
            return self.of_step(step)
        return self.of_step(step) + self.of_gradient(step.made, step.consumer)

    def _key(self, made: Pass, id: int) -> str:
        trace = self.trace
        if made.is_tangent and made.added:
            return f"∂{trace.versions.get(id, [id])[0]}/∂{made.targets}forward".replace(" ", "")
        key = f"∂{made.outputs}/∂{trace.versions.get(id, [id])[0]}"
        if max([id, *made.outputs]) >= trace.recorded:  # such ids mean other nodes for another wrt
            key += f"by{trace.wrt}"
        if not made.added and is_weighted(trace, made):
            key += f"seeded{made.seeds}"
        return key.replace(" ", "")

    def _ask(self, key: str, name: str, answer: Array | None) -> list[str]:
        if not self.is_on or answer is None or not answer.size:
            return []
        self.asked.setdefault(key, Question(name, answer))
        return [key]


def secret(text: str, questions: list[str], mask: str = "…") -> dict[str, Any]:
    """Text that reads as `mask` while any of the questions is open."""
    questions = list(dict.fromkeys(questions))
    return {"text": text, "questions": questions, "mask": mask} if questions else {"text": text}
