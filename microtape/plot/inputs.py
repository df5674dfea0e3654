"""Reading and checking what a plot was given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape.tracing import Tensor
from microtape.tracing.peeking import value_of

Array = NDArray[np.float64]
Span = tuple[float, float]


def numbers_of(value: Any) -> Array:
    """Read without going through `numpy()`, which would mark the value as having left its graph."""
    if isinstance(value, list | tuple):
        return np.array([numbers_of(item) for item in value])
    numbers = value_of(value) if isinstance(value, Tensor) else value
    if np.asarray(numbers).dtype.kind == "c":
        raise TypeError(
            "A plot needs real numbers, not complex ones. Plot z.real, z.imag or abs(z)."
        )
    return np.array(numbers, dtype=float)


def one_number(value: Any, demand: str) -> float:
    if value is None or isinstance(value, str):
        raise TypeError(f"{demand}, not {value!r}.")
    numbers = numbers_of(value)
    if numbers.size != 1:
        raise ValueError(f"{demand}, not shape {numbers.shape}.")
    return numbers.item()


def check_is_function(f: Any, caller: str) -> None:
    if not callable(f):
        raise TypeError(
            f"{caller} takes a function, such as `lambda x: mt.sum(x**2)`, not {type(f).__name__}."
        )


def checked_span(span: Any) -> Span:
    ends = numbers_of(span)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise ValueError(f"A span is (lowest, highest), such as (-3, 3), not {span!r}.")
    return ends[0], ends[1]
