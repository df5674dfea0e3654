"""Random tensors. One generator serves them, the layers' first weights and dropout."""

from __future__ import annotations  # so that np.random loads on first use

import operator
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.ops.makers import DType, Name
from microtape.ops.registry import public
from microtape.ops.tensors import as_tensor, value_of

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
    """Normal numbers, with mean 0 and variance 1. `seed` is as in `rand`.

    With a complex dtype, each part has half of that variance.
    """
    if np.dtype(dtype).kind == "c":
        normal, size = generator(seed).standard_normal, _shape(shape)
        return Tensor((normal(size) + 1j * normal(size)) / 2**0.5, requires_grad, name, dtype)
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


@public
def randn_like(
    a: Any, dtype: DType = None, *, seed: Any = None, requires_grad: bool = False, name: Name = None
) -> Tensor:
    """`randn`, in the shape and dtype of `a`. Whole numbers give float64."""
    a = as_tensor(a)
    if dtype is None:
        dtype = float if a.dtype.kind in "biu" else a.dtype
    if np.dtype(dtype).kind == "c":
        return randn(a.shape, seed=seed, dtype=dtype, requires_grad=requires_grad, name=name)
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"randn_like makes floats, not {np.dtype(dtype)}. Give dtype=float.")
    return Tensor(generator(seed).standard_normal(a.shape), requires_grad, name, dtype)


@public
def randperm(n: int, *, seed: Any = None, name: Name = None) -> Tensor:
    """The whole numbers from 0 to `n - 1`, shuffled."""
    if operator.index(n) < 0:
        raise ValueError(f"randperm shuffles n numbers, so n cannot be {n}.")
    return Tensor(generator(seed).permutation(operator.index(n)), False, name)


@public
def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, seed: Any = None
) -> Tensor:
    """Positions drawn from each row, in proportion to its weights, which need not add up to 1.

    >>> mt.multinomial([[0.0, 2.0], [1.0, 0.0]], 1).tolist()
    [[1], [0]]
    """
    weights = _weights(input)
    if operator.index(num_samples) < 1:
        raise ValueError(f"num_samples of multinomial must be at least 1, not {num_samples}.")
    if replacement:
        ends = np.cumsum(weights.reshape(-1, weights.shape[-1]), -1)
        spots = generator(seed).random((len(ends), num_samples))
        drawn = [
            np.searchsorted(row / row[-1], at, "right") for row, at in zip(ends, spots, strict=True)
        ]
        return Tensor(np.array(drawn, np.int64).reshape(*weights.shape[:-1], num_samples))
    if ((possible := np.count_nonzero(weights, -1)) < num_samples).any():
        raise ValueError(
            f"multinomial cannot draw {num_samples} different positions from a row with "
            f"{np.min(possible)} weight(s) above 0. To allow repeats, pass replacement=True."
        )
    # The order of log-weights plus Gumbel noise is that of drawing one position after another.
    with np.errstate(divide="ignore"):
        keys = np.log(weights) + generator(seed).gumbel(size=weights.shape)
    return Tensor(np.argsort(-keys)[..., :num_samples])


def _weights(given: Any) -> np.ndarray:
    """Scaled so that each row's largest is 1, and its sum cannot overflow."""
    weights = value_of(given).astype(float, casting="same_kind")
    if weights.ndim not in (1, 2) or not weights.shape[-1]:
        raise ValueError(
            f"multinomial takes a row of weights or a matrix of rows, not shape {weights.shape}. "
            "Join other axes with .reshape(-1, classes)."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any(-1).all():
        raise ValueError(
            "multinomial needs finite weights of 0 or more, and one above 0 in each row. "
            "Turn raw scores into probabilities first, with mt.softmax."
        )
    return weights / weights.max(-1, keepdims=True)
