"""Sliding a window over images, which convolution and pooling share.

Images are shaped (batch, channels, height, width). In memory the batch goes last here, so that
NumPy's innermost loop runs along it, and not along the few pixels of a row.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Tensor
from microtape.ops.shape import Shape

Pair = tuple[int, int]
Size = int | Pair


def pair(caller: str, name: str, value: Any, least: int = 1) -> Pair:
    """An option as (along the height, along the width)."""
    both = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2 or not all(isinstance(each, int | np.integer) for each in both):
        raise TypeError(f"{name} of {caller} must be a whole number or two, not {value!r}.")
    if min(both) < least:
        raise ValueError(f"{name} of {caller} must be at least {least}, not {value!r}.")
    return int(both[0]), int(both[1])


def check_images(caller: str, x: Tensor, kernel: Pair, padding: Pair, dilation: Pair) -> None:
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{caller} needs images shaped (batch, channels, height, width), but got {x._node}. "
            "For rows of grey pixels, write x.reshape(-1, 1, height, width)."
        )
    if min(steps(x.shape[-2:], kernel, (1, 1), padding, dilation)) < 1:
        raise ValueError(
            f"{caller} cannot fit its {kernel[0]}×{kernel[1]} window into {x._node}, whose last "
            "two axes are height and width. Use padding, a smaller window, or fewer layers that "
            "shrink the image."
        )


def steps(size: Shape, kernel: Shape, stride: Pair, padding: Pair, dilation: Pair) -> list[int]:
    """How many places the window takes, down and across."""
    return [
        (size[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1) // stride[i] + 1
        for i in (0, 1)
    ]


def _taps(kernel: Shape, places: Any, stride: Pair, dilation: Pair) -> Iterator[tuple[Any, Any]]:
    """For each cell of the window: its index, and the pixels that it passes over."""
    rows, columns = (
        [slice(k * gap, k * gap + count * step, step) for k in range(length)]
        for length, count, step, gap in zip(kernel, places, stride, dilation, strict=True)
    )
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            yield (i, j), (slice(None), row, column)


def cut_windows(
    x: NDArray[Any],
    kernel: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair = (1, 1),
    fill: Any = 0,
) -> NDArray[Any]:
    """All windows, shaped (window height, window width, channels, down, across, batch)."""
    batch, channels, height, width = x.shape
    top, left = padding
    padded = np.full((channels, height + 2 * top, width + 2 * left, batch), fill, x.dtype)
    padded[:, top : top + height, left : left + width] = x.transpose(1, 2, 3, 0)
    places = steps((height, width), kernel, stride, padding, dilation)
    windows = np.empty((*kernel, channels, *places, batch), x.dtype)
    for cell, pixels in _taps(kernel, places, stride, dilation):
        windows[cell] = padded[pixels]
    return windows


def add_windows(
    windows: NDArray[Any], size: Shape, stride: Pair, padding: Pair, dilation: Pair = (1, 1)
) -> NDArray[Any]:
    """The reverse: put each window back on images of this `size`, adding where they overlap."""
    *kernel, channels, down, across, batch = windows.shape
    (height, width), (top, left) = size, padding
    padded = np.zeros((channels, height + 2 * top, width + 2 * left, batch), windows.dtype)
    for cell, pixels in _taps(tuple(kernel), (down, across), stride, dilation):
        padded[pixels] += windows[cell]
    return batch_first(padded[:, top : top + height, left : left + width])


def batch_first(images: NDArray[Any]) -> NDArray[Any]:
    return images.transpose(3, 0, 1, 2)
