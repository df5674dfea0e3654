"""Making a tensor from data."""

from typing import Any

from numpy.typing import DTypeLike

from microtape._engine import Tensor


def tensor(
    data: Any, requires_grad: bool = False, name: str | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Copy a number, nested lists, an ndarray or pandas data into a new tensor.

    With `requires_grad=True` it is a leaf of the graph, and `backward()` fills its `.grad`.

    >>> mt.tensor([1, 2], requires_grad=True, name="w")
    tensor([1., 2.], name='w', requires_grad=True)
    """
    return Tensor(data, requires_grad, name, dtype)


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor(data)
