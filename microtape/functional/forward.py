"""Forward mode: the Jacobian times some tangents, from one call of a function."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from microtape._engine import RUNNING, History, HistoryNeeded, Journal, Node, Perturbation, Tensor
from microtape.autograd.switches import is_recording
from microtape.functional.call import Argnums, Call, Function, pull_back, retire
from microtape.functional.history import history_since
from microtape.functional.linearity import check_linear_rules
from microtape.functional.outside_state import (
    OutsideState,
    can_rewind,
    put_back,
    reachable,
    small_arrays,
)

Direction = Sequence[Any]  # a tangent for each input; None stands for zeros
Tangents = list[list[Tensor]]  # for each output, one for each direction


class ForwardCall(Call):
    """A call in which tangents travel with the values."""

    def __init__(
        self, directions_for: Callable[[Call], list[Direction]], history: History, *how: Any
    ) -> None:
        self.directions_for, self.history = directions_for, history
        super().__init__(*how)

    def run(self, function: Callable[[], Any]) -> None:
        directions = self.directions_for(self)
        self.perturbation = Perturbation(len(directions), self.may_track, self.history)
        with self.perturbation:
            for position, x in enumerate(self.inputs):
                self.perturbation.seed(x, [direction[position] for direction in directions])
            self.find_outputs(function)
            found = results_of(self.perturbation, self.inputs, self.outputs, self.tracked)
        if found is None:
            each = [transposed(self.inputs, one, self.outputs, self.tracked) for one in directions]
            found = [list(tangents) for tangents in zip(*each, strict=True)]
        self.tangents = found

    def moved(self, nodes: list[Node]) -> list[bool]:
        return [self.perturbation.reaches(node) for node in nodes]


def forward_call(
    name: str,
    f: Function,
    argnums: Argnums,
    args: Sequence[Any],
    options: dict[str, Any],
    directions_for: Callable[[Call], list[Direction]],
) -> ForwardCall:
    """The outermost of these calls decides how much of the graph is kept, for all inside it."""
    how = name, f, argnums, args, options
    if (outer := RUNNING.get()) is not None:
        return ForwardCall(directions_for, outer, *how)
    nearby = reachable([f, args, options])
    history = History(is_recording(), keeps_all=not can_rewind(nearby))
    state, arrays = OutsideState(nearby), small_arrays(nearby)
    try:
        with running(history), Journal() as journal:
            return ForwardCall(directions_for, history, *how)
    except HistoryNeeded as signal:
        if signal.args[0] is not history:
            raise
    journal.undo()
    state.rewind()
    put_back(arrays)
    with running(history.again()) as history:
        call = ForwardCall(directions_for, history, *how)
    if history.unmatched is not None:
        warnings.warn(
            f"{name} ran its function a second time, because a backward pass needed the graph that "
            "forward mode had let go, and the function computed other numbers than at first. The "
            "result is that of the second run. Keep counters, lists and unseeded generators out of "
            "the function, or call functional.grad in it for mt.grad, which needs no second run.",
            stacklevel=3,
        )
    return call


@contextmanager
def running(history: History) -> Iterator[History]:
    try:
        RUNNING.set(history)
        yield history
    finally:
        RUNNING.set(None)
        history.close()


def results_of(
    perturbation: Perturbation, inputs: list[Tensor], outputs: list[Tensor], tracked: bool
) -> Tangents | None:
    """None if an op on the way to an output could not find its tangent."""
    linked = [*inputs, *outputs] if tracked else None
    found = [perturbation.results(y, linked) for y in outputs]
    tangents = [each for each in found if not isinstance(each, Exception)]
    return tangents if len(tangents) == len(found) else None


def swept(
    inputs: list[Tensor], direction: Direction, outputs: list[Tensor], tracked: bool
) -> list[Tensor] | None:
    """One forward pass over a graph that is recorded already."""
    with Perturbation(1, tracked, None) as perturbation:
        for x, tangent in zip(inputs, direction, strict=True):
            perturbation.seed(x, [tangent])
        ends = [y._node for y in outputs]
        perturbation.sweep(history_since(inputs, ends), ends)
        found = results_of(perturbation, inputs, outputs, tracked)
    return None if found is None else [tangent for (tangent,) in found]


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
