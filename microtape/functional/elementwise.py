"""Derivatives as in first-year calculus: of a function of one number, at many points at once."""

from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.functional.call import Call, Function, check_transform, pull_back, push_forward

REMEDY = "Use functional.grad for a function that returns one number, or else functional.jacobian."


def derivative(f: Function, n: int = 1, argnums: int = 0) -> Function:
    """The `n`th derivative of `f`, at each element of the argument.

    `f` must treat each element alone. At a single number, it may return an array of any shape.

    >>> mt.functional.derivative(lambda x: x**3, n=2)(np.array([1.0, 2.0, 3.0]))
    tensor([ 6., 12., 18.])
    """
    check_transform("derivative", f, argnums)
    if not isinstance(n, int | np.integer):
        raise TypeError(
            f"n of derivative counts how often to differentiate, so it cannot be {n!r}. "
            "The point goes in a second call: derivative(f)(x)."
        )
    if n < 0:
        raise ValueError(f"n of derivative counts how often to differentiate, so it cannot be {n}.")
    if not isinstance(argnums, int | np.integer):
        raise TypeError(
            "derivative differentiates by one argument. For a mixed partial, nest it: "
            "derivative(derivative(f, argnums=0), argnums=1)."
        )

    def nth_derivative(*args: Any, **options: Any) -> Tensor:
        points = list(args)
        if -len(args) <= argnums < len(args) and isinstance(args[argnums], list | tuple | range):
            points[argnums] = Tensor(args[argnums])
        call = Call("derivative", f, argnums, points, options)
        if isinstance(call.argument, dict) or isinstance(call.result, list | tuple | dict):
            raise TypeError(f"derivative needs a function from one array to one array. {REMEDY}")
        (x,), (y,) = call.inputs, call.outputs
        if n == 0:
            return call.for_caller(y)
        if x.size > 1:
            check_elementwise(x, y)
        ones = np.ones(x.shape)
        for order in range(1, n + 1):
            tracked = call.tracked or order < n
            if y.shape == x.shape or x.size != 1:
                (y,) = pull_back([y], [np.ones(y.shape)], [x], tracked)
            else:
                (y,) = push_forward([x], [ones], [y], tracked)
        return y

    return nth_derivative


def check_elementwise(x: Tensor, y: Tensor) -> None:
    """If each element is treated alone, scaling one seed scales that one gradient and no other."""
    slopes = gradient_values(y, np.ones(y.shape), x)
    if y.shape != x.shape:
        if y.ndim > 0 or slopes.any():  # else it is a constant function
            raise ValueError(
                f"derivative works element by element, but the function turned shape {x.shape} "
                f"into {y.shape}. {REMEDY}"
            )
        return
    counts = np.arange(x.size).reshape(x.shape)
    scales = (-2.0) ** (counts % 11 - 5)  # powers of two, which add no rounding of their own
    with np.errstate(all="ignore"):
        again = gradient_values(y, scales, x) / scales
        finite = np.isfinite(slopes) & np.isfinite(again)
        noise = np.sqrt(np.finfo(x.dtype).eps) * (1 + abs(slopes))
        mixes = (abs(again - slopes) > noise)[finite].any()
    if mixes:
        raise ValueError(
            "derivative works element by element, but in this function an element of the result "
            f"depends on other elements of the argument. {REMEDY}"
        )


def gradient_values(y: Tensor, seed: np.ndarray, x: Tensor) -> np.ndarray:
    return pull_back([y], [seed], [x], False)[0].numpy()
