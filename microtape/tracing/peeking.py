"""Read a tensor without a Trace. Unlike `.numpy()` and `.grad`, this leaves no mark or warning."""

from typing import Any

import numpy as np

from microtape._engine import Tensor, leaves_of
from microtape.tracing.model import Array
from microtape.tracing.pytorch import library
from microtape.tracing.pytorch.copies import numpy_dtype


def is_tensor(value: object) -> bool:
    """Ours, or PyTorch's."""
    return isinstance(value, Tensor) or library.is_tensor(value)


def zeros_for(tensor: Any) -> Array:
    dtype = tensor.dtype if isinstance(tensor, Tensor) else numpy_dtype(tensor.dtype)
    return np.zeros(tuple(tensor.shape), dtype)


def value_of(tensor: Tensor) -> Array | None:
    return tensor._node.value


def grad_of(tensor: Tensor) -> Array | None:
    accumulator = tensor._node.accumulator
    return None if accumulator is None or accumulator.grad is None else value_of(accumulator.grad)


def leaf_names(tensor: Tensor) -> list[str]:
    """The `name=` of each leaf that gradient would reach."""
    return [leaf.name for leaf in leaves_of([tensor._node]) if leaf.name]
