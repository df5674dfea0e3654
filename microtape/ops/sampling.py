"""Random tensors. One generator serves them, the layers' first weights and dropout."""

from __future__ import annotations  # so that np.random loads on first use

from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.ops.makers import DType, Name
from microtape.ops.registry import public

_generator: np.random.Generator | None = None


def generator(seed: Any = None) -> np.random.Generator:
    """The shared generator or, given a seed or a NumPy Generator, one apart from it."""
    global _generator
    if seed is not None:
        return _seeded(seed)
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


@public
def manual_seed(seed: int) -> None:
    """Make random tensors, layers' first weights and dropout repeat from here on.

    >>> mt.manual_seed(0)
    >>> first = mt.randn(3)
    >>> mt.manual_seed(0)
    >>> mt.array_equal(mt.randn(3), first)
    True
    """
    global _generator
    _generator = _seeded(seed)


def _seeded(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"A seed is a whole number, as in seed=0, not {type(seed).__name__}.")
    return np.random.default_rng(seed)


def _shape(lengths: tuple[Any, ...]) -> Any:
    return lengths[0] if len(lengths) == 1 else lengths


@public
def rand(
    *shape: Any,
    seed: Any = None,
    dtype: Any = None,
    requires_grad: bool = False,
    name: Name = None,
) -> Tensor:
    """Uniform numbers from 0 up to 1. A `seed` or NumPy Generator replaces the shared one."""
    return Tensor(generator(seed).random(_shape(shape), np.dtype(dtype)), requires_grad, name)


@public
def randn(
    *shape: Any,
    seed: Any = None,
    dtype: Any = None,
    requires_grad: bool = False,
    name: Name = None,
) -> Tensor:
    """Normal numbers, with mean 0 and variance 1. `seed` is as in `rand`."""
    return Tensor(
        generator(seed).standard_normal(_shape(shape), np.dtype(dtype)), requires_grad, name
    )


@public
def randint(
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: DType = None,
    *,
    seed: Any = None,
    name: Name = None,
) -> Tensor:
    """Whole numbers from `low` up to, but without, `high`. One number alone is `high`."""
    if isinstance(high, tuple):
        raise TypeError(f"randint takes its shape third: write mt.randint({low}, size={high}).")
    return Tensor(generator(seed).integers(low, high, size), False, name, dtype)
