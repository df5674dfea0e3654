"""Checking derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from microtape._engine import Tensor, leaves_of
from microtape.autograd.switches import enable_grad
from microtape.testing.compare import (
    as_output,
    check_order,
    describe_input,
    excess,
    gradients_of,
    in_double_precision,
    seed_for,
    values_of,
    worst_element,
)


def gradcheck(
    f: Callable[..., Any], *inputs: Any, order: int = 1, rtol: float = 1e-5, atol: float = 1e-8
) -> bool:
    """Check the derivatives of `f` at `inputs`, from the first up to `order`, mixed ones too.

    Each order is compared with central differences of the order below it, under a fresh random
    seed gradient. `f` returns a tensor, or a list or tuple of them. Integer and boolean arrays,
    such as labels, are passed to it as they are. Keep the inputs away from kinks and jumps.

    >>> mt.testing.gradcheck(lambda x, y: x * mt.sin(y), [1.0, 2.0], 0.5, order=3)
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if not callable(f):
        raise TypeError(
            f"gradcheck takes a function and then its inputs, not {type(f).__name__}. "
            "Write gradcheck(f, x), not gradcheck(f(x), x)."
        )
    check_order(order, "gradcheck")
    with enable_grad():
        ladder = Ladder(f, inputs)
        for current in range(1, order + 1):
            for variable, got in enumerate(ladder.climb()):
                want = differences(ladder, variable, got, rtol, atol)
                beyond = excess(got, want, rtol, atol)
                if (beyond > 0).any():
                    raise AssertionError(
                        f"The derivative of order {current} is wrong for {ladder.names[variable]}. "
                        + worst_element(
                            got, want, beyond, ladder.point[variable], "finite differences give"
                        )
                    )
    return True


class Ladder:
    """`f` and its derivatives, each a function of the same variables.

    Rung 0 is `f`, and each further rung is the gradient of the one below, for that rung's seeds.
    A rule must also be differentiable in its incoming gradient, so there is one more variable
    than `f` has, which moves the seeds.
    """

    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any]) -> None:
        self.f, self.inputs = f, inputs
        self.positions = [i for i, given in enumerate(inputs) if is_variable(given)]
        if not self.positions:
            raise TypeError(
                "gradcheck got no input of floats, so there is nothing to check. "
                "Give the inputs after the function, as in gradcheck(f, [1.0, 2.0])."
            )
        self.point = [values_of(in_double_precision(inputs[i])) for i in self.positions]
        self.point.append(np.zeros(()))
        self.names = [describe_input(i, inputs[i]) for i in self.positions]
        self.names.append("the gradient that comes into a rule")
        self.seeds: list[list[tuple[np.ndarray, np.ndarray]]] = []  # by rung: (start, direction)
        self.generator = np.random.default_rng(0)
        self.check_function()

    def check_function(self) -> None:
        variables, outputs = self.evaluate(self.point)
        leaves = leaves_of([y._node for y in outputs])
        if leaves and not any(x._node in leaves for x in variables):
            raise ValueError(
                "The function given to gradcheck does not use its arguments, only tensors from "
                "outside it, so nothing would be checked. Compute the result from the arguments."
            )
        for first, second in zip(outputs, self.evaluate(self.point)[1], strict=True):
            if not np.array_equal(values_of(first), values_of(second), equal_nan=True):
                raise AssertionError(
                    "The function gave two different results for the same inputs, so finite "
                    "differences mean nothing. Seed it in each call, or switch dropout off."
                )

    def evaluate(self, point: list[np.ndarray], rung: int = 0) -> tuple[list[Tensor], list[Tensor]]:
        variables = [Tensor(values, requires_grad=True) for values in point]
        replaced = dict(zip(self.positions, variables, strict=False))
        result = self.f(*[replaced.get(i, given) for i, given in enumerate(self.inputs)])
        results = result if isinstance(result, list | tuple) else [result]
        outputs = [as_output(y, "gradcheck") for y in results]
        for seeds in self.seeds[:rung]:
            moved = [start + variables[-1] * direction for start, direction in seeds]
            outputs = gradients_of(outputs, moved, variables[:-1], create_graph=True)
        return variables, outputs

    def climb(self) -> list[np.ndarray]:
        """Draw seeds for the top rung, and return what the rules say its gradient is."""
        variables, outputs = self.evaluate(self.point, len(self.seeds))
        seeds = [(seed_for(self.generator, y), seed_for(self.generator, y)) for y in outputs]
        self.seeds.append(seeds)
        gradients = gradients_of(outputs, [start for start, _ in seeds], variables, False)
        return [values_of(gradient) for gradient in gradients]

    def slope(self, variable: int, index: tuple[int, ...], step: float) -> complex:
        """For a complex variable, the slope along the real axis plus i times that across it."""
        along = self.difference(variable, index, step)
        if self.point[variable].dtype.kind != "c":
            return along
        return complex(along, self.difference(variable, index, step * 1j))

    def difference(self, variable: int, index: tuple[int, ...], step: complex) -> float:
        """The central difference of the top rung, weighted by its seeds."""
        sides, places = [], []
        for offset in (step, -step):
            point = list(self.point)
            point[variable] = point[variable].copy()
            point[variable][index] += offset
            places.append(point[variable][index])
            sides.append(self.evaluate(point, len(self.seeds) - 1)[1])
        rise = 0.0
        for (seed, _), *pair in zip(self.seeds[-1], *sides, strict=True):
            above, below = map(values_of, pair)
            if not above.shape == below.shape == seed.shape:  # a jump, as in `unique`
                return np.nan
            # An output that stays at -inf, as under a mask, has not moved.
            change = above - below.astype(np.result_type(below, float))
            rise += np.sum(seed.conj() * np.where(above == below, 0, change)).real
        return float(rise / abs(places[0] - places[1]))


def is_variable(given: Any) -> bool:
    if isinstance(given, Tensor | np.ndarray):
        return given.dtype.kind in "fc"
    if given is None or isinstance(given, bool | str):
        return False
    if isinstance(given, list | tuple) and any(isinstance(item, Tensor) for item in given):
        raise TypeError("gradcheck takes each input as an argument: write gradcheck(f, *inputs).")
    return Tensor(given).dtype.kind != "b"


def differences(
    ladder: Ladder, variable: int, got: np.ndarray, rtol: float, atol: float
) -> np.ndarray:
    """No one step suits every function, so where the usual one disagrees, try some others."""
    want = np.empty(got.shape, ladder.point[variable].dtype)
    for index in np.ndindex(got.shape):
        size = float(abs(ladder.point[variable][index]))
        scale = max(size, 1)
        with np.errstate(all="ignore"):
            want[index] = ladder.slope(variable, index, 1e-5 * scale)
            for step in (1e-3 * scale, 1e-7 * scale, 1e-5 * min(size, 1) or 1e-9):
                if excess(got[index], want[index], rtol, atol) <= 0:
                    break
                other = np.array(slope_or_nan(ladder, variable, index, step))
                if excess(got[index], other, rtol, atol) <= 0:
                    want[index] = other
    return want


def slope_or_nan(ladder: Ladder, variable: int, index: tuple[int, ...], step: float) -> complex:
    try:
        return ladder.slope(variable, index, step)
    except ValueError:  # a long step left the domain, as cholesky's can
        return np.nan
