"""What both kinds of check need: seeds, the engine's gradients, and a verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.autograd.passes import grad_tuple


def random_seed(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Never near 0, which would hide an error, nor all 1, which would hide a forgotten `g`."""
    return np.asarray(generator.uniform(0.5, 1.5, shape) * generator.choice([-1, 1], shape))


def seed_for(generator: np.random.Generator, output: Tensor) -> np.ndarray:
    """A real seed would leave the imaginary part of a complex output unchecked."""
    seed = random_seed(generator, output.shape)
    if output.dtype.kind == "c":
        return np.asarray(seed + 1j * random_seed(generator, output.shape))
    return seed


def in_double_precision(given: Any) -> Tensor:
    values = values_of(Tensor(values_of(given)))
    return Tensor(values, dtype=complex if values.dtype.kind == "c" else float)


def values_of(value: Any) -> np.ndarray:
    return np.asarray(value._node.value if isinstance(value, Tensor) else value)


def as_output(value: Any, checker: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, int | float | np.ndarray | np.generic):
        return Tensor(value)
    raise TypeError(
        f"The function given to {checker} returned {type(value).__name__}. It must return a tensor."
    )


def gradients_of(
    outputs: Sequence[Tensor], seeds: Sequence[Any], inputs: Sequence[Tensor], create_graph: bool
) -> list[Tensor]:
    """The engine's gradients, with zeros wherever it finds no path."""
    live = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if live:
        ends, live_seeds = zip(*live, strict=True)
        found = grad_tuple(ends, inputs, live_seeds, True, create_graph, allow_unused=True)
    return [
        Tensor(np.zeros(x.shape, x.dtype)) if gradient is None else gradient
        for x, gradient in zip(inputs, found, strict=True)
    ]


def check_order(order: Any, checker: str) -> None:
    if not isinstance(order, int | np.integer):
        raise TypeError(f"An order for {checker} is a whole number, not {order!r}.")
    if order < 1:
        raise ValueError(f"An order for {checker} must be at least 1, not {order}.")


def excess(got: np.ndarray, want: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    """How far each element is beyond the tolerance. What is not finite is infinitely far."""
    with np.errstate(all="ignore"):
        beyond = abs(got - want) - (atol + rtol * abs(want))
    return np.where(np.isfinite(beyond), beyond, np.inf)


def describe_input(position: int, given: Any) -> str:
    is_named = isinstance(given, Tensor) and given.name is not None
    return f"input {position}" + (f" ({given.name!r})" if is_named else "")


def worst_element(
    got: np.ndarray, want: np.ndarray, beyond: np.ndarray, point: np.ndarray, oracle: str
) -> str:
    worst = tuple(int(i) for i in np.unravel_index(np.argmax(beyond), beyond.shape))
    where = f"Worst element {list(worst)}, where" if worst else "Where"
    message = (
        f"{where} the input is {point[worst]:.6g}: the rules give {got[worst]:.8g}, but "
        f"{oracle} {want[worst]:.8g} (both times a random seed gradient). "
        f"{np.count_nonzero(beyond > 0)} of {beyond.size} element(s) differ."
    )
    if not np.isfinite([got[worst], want[worst]]).all():
        message += " NaN and inf never pass: choose a point inside the function's domain."
    return message
