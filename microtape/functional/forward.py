"""Forward mode: the Jacobian times some tangents, from one call of a function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from microtape._engine import Perturbation, Tensor, current_mode
from microtape.functional.call import Call, pull_back, retire, with_graph
from microtape.functional.history import history_since
from microtape.functional.linearity import check_linear_rules

Direction = Sequence[Any]  # a tangent for each input; None stands for zeros
Tangents = list[list[Tensor]]  # for each output, one for each direction


class ForwardCall(Call):
    """A call in which tangents travel with the values. Under `no_grad` it keeps no graph."""

    def __init__(self, directions_for: Callable[[Call], list[Direction]], *how: Any) -> None:
        mode = current_mode()
        self.directions_for = directions_for
        self.keeps_graph = mode.in_rule or (mode.recording and not mode.forgets)
        super().__init__(*how)

    def run(self, function: Callable[[], Any]) -> None:
        directions = self.directions_for(self)
        with Perturbation(len(directions), self.may_track) as perturbation:
            for position, x in enumerate(self.inputs):
                perturbation.seed(x, [direction[position] for direction in directions])
            with_graph(self.keeps_graph, super().run, function)
            if (error := first_error(perturbation, self.outputs)) is None:
                self.tangents = perturbation.results(self.outputs, self.inputs, self.tracked)
                return
        if not self.keeps_graph:
            error.add_note(f"Outside no_grad, {self.name} would try again with backward passes.")
            raise error
        each = [transposed(self.inputs, one, self.outputs, self.tracked) for one in directions]
        self.tangents = [list(tangents) for tangents in zip(*each, strict=True)]


def first_error(perturbation: Perturbation, outputs: list[Tensor]) -> Exception | None:
    """That of an op on the way to an output, if one could not find its tangent."""
    return next(filter(None, map(perturbation.error_in, outputs)), None)


def swept(
    inputs: list[Tensor], direction: Direction, outputs: list[Tensor], tracked: bool
) -> list[Tensor] | None:
    """One forward pass over a graph that is recorded already. None if an op has no tangent."""
    with Perturbation(1, tracked, is_sweep=True) as perturbation:
        for x, tangent in zip(inputs, direction, strict=True):
            perturbation.seed(x, [tangent])
        ends = [y._node for y in outputs]
        perturbation.sweep(history_since(inputs, ends), ends)
        if first_error(perturbation, outputs):
            return None
        return [tangent for (tangent,) in perturbation.results(outputs, inputs, tracked)]


def push_forward(
    inputs: list[Tensor], direction: Direction, outputs: list[Tensor], tracked: bool
) -> list[Tensor]:
    found = swept(inputs, direction, outputs, tracked)
    return transposed(inputs, direction, outputs, tracked) if found is None else found


def transposed(
    inputs: list[Tensor], direction: Direction, outputs: list[Tensor], tracked: bool
) -> list[Tensor]:
    """Transpose all the rules at once: uᵀJ is linear in u, so pulling v back to u gives Jv.

    Then each rule meets the `g` that really reaches it. That is enough for one that clips only
    larger gradients, or that has a slope for the eigenvectors in use though not for all.
    Otherwise this raises the rule's error.
    """
    probes = [Tensor(np.ones(y.shape, np.result_type(y.dtype, 1.0)), True) for y in outputs]
    retire(probes)
    pulled = pull_back(outputs, probes, inputs, True, use_hooks=False)
    check_linear_rules(inputs, outputs, probes)
    tangents = [
        np.zeros(x.shape) if given is None else given
        for x, given in zip(inputs, direction, strict=True)
    ]
    return pull_back(pulled, tangents, probes, tracked, inputs, use_hooks=False)
