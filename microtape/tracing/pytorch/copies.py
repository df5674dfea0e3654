"""A tensor's numbers can change in place, and NumPy can do that unseen. So a tape keeps copies."""

from typing import Any

import numpy as np

from microtape.tracing.model import Array
from microtape.tracing.pytorch.library import torch

NUMPY_KINDS = {"float16", "float32", "float64", "complex64", "complex128", "bool", "uint8"}
NUMPY_KINDS |= {"int8", "int16", "int32", "int64"}
LARGE = 10_000  # elements


def has_numbers(tensor: Any) -> bool:
    return not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)


def shape_of(tensor: Any) -> tuple[int, ...]:
    return (tensor.size(0),) if tensor.is_nested else tuple(tensor.shape)


def copy_of(tensor: Any) -> Any:
    """It stays on its device. None for a kind of tensor that has no array of numbers."""
    if not has_numbers(tensor):
        return None
    if torch.is_inference_mode_enabled():  # a copy made there could never be differentiated
        with torch.inference_mode(False):
            return tensor.detach().clone()
    return tensor.detach().clone()


def dense(tensor: Any) -> Any:
    return tensor if tensor.layout is torch.strided else tensor.to_dense()


def are_same(copy: Any, tensor: Any) -> bool:
    if (copy.shape, copy.dtype, copy.device) != (tensor.shape, tensor.dtype, tensor.device):
        return False
    if tensor.layout is not torch.strided:
        return torch.equal(copy.to_dense(), tensor.detach().to_dense())
    if copy.numel() > LARGE and all(map(is_in_words, (copy, tensor))):
        return torch.equal(*(x.detach().view(-1).view(torch.int64) for x in (copy, tensor)))
    return torch.equal(copy, tensor) or bool(
        ((copy == tensor) | ((copy != copy) & (tensor != tensor))).all()
    )


def is_in_words(tensor: Any) -> bool:
    """Whether it can be compared eight bytes at a time, which is quicker."""
    ends = tensor.storage_offset(), tensor.numel()
    is_plain = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    return is_plain and not any(end * tensor.element_size() % 8 for end in ends)


def are_close(got: Any, recorded: Any) -> bool:
    """Whether two results differ by no more than rounding."""
    if got.shape != recorded.shape:
        return False
    got, recorded = dense(got.detach()).to(recorded.dtype), dense(recorded)
    if (is_same := are_same(recorded, got)) or not is_inexact(recorded.dtype):
        return is_same
    room = torch.finfo(recorded.dtype).eps ** 0.5
    scale = float(recorded.abs().nan_to_num(0, 0, 0).max())
    return torch.allclose(got, recorded, room, room * scale, equal_nan=True)


def is_inexact(dtype: Any) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """One that NumPy lacks, such as bfloat16, is shown in a wider one."""
    name = str(dtype).removeprefix("torch.")
    wider = "complex64" if dtype.is_complex else "float32" if dtype.is_floating_point else "int64"
    return np.dtype(name if name in NUMPY_KINDS else wider)


def as_array(numbers: Any) -> Array:
    """This is where numbers leave their device."""
    if isinstance(numbers, torch.Tensor):
        shown = getattr(torch, numpy_dtype(numbers.dtype).name)
        array = dense(numbers.detach()).to("cpu", shown).numpy(force=True)
    else:
        array = np.array(numbers, None if isinstance(numbers, bool | complex) else float)
    array.flags.writeable = False
    return array


def as_tensor(array: Array, dtype: Any = None, device: Any = None) -> Any:
    return torch.from_numpy(np.array(array, order="C")).to(device, dtype)
