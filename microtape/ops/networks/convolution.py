"""Convolution of images, as one matrix product of the filters with all the windows.

It is linear in the images and in the filters, so its two rules are convolutions of a kind too.
The three ops are each other's rules, which gives every order.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Op, Tensor, uses_shortcuts, window_loops
from microtape.ops.networks.windows import (
    Pair,
    Size,
    add_windows,
    batch_first,
    batch_last,
    check_images,
    pair,
    view_windows,
)
from microtape.ops.registry import primitive, public
from microtape.ops.tensors import as_tensor

Array = NDArray[Any]


def _matrix(array: Array, row_axes: int) -> Array:
    return array.reshape(math.prod(array.shape[:row_axes]), math.prod(array.shape[row_axes:]))


def _filter_rows(weight: Array) -> Array:
    return _matrix(np.ascontiguousarray(weight.transpose(0, 2, 3, 1)), 1)


def _channel_rows(images: Array) -> Array:
    return _matrix(batch_last(images), 1)


def _convolve(x: Array, weight: Array, bias: Array | None = None, **sliding: Any) -> Array:
    filters, windows = _filter_rows(weight), view_windows(x, weight.shape[2:], **sliding)
    if (y := window_loops.convolve(filters, windows)) is None:
        y = filters @ _matrix(windows.copy(), 3)
    if bias is not None:
        y = np.add(y, bias[:, None], out=y if y.dtype == bias.dtype else None)
    return batch_first(y.reshape(len(weight), *windows.shape[3:]))


def _spread_over_images(g: Array, weight: Array, size: Pair, **sliding: Any) -> Array:
    if uses_shortcuts() and (quick := _convolve_back(g, weight, **sliding)) is not None:
        return quick
    windows = _filter_rows(weight).T @ _channel_rows(g)
    shape = (*weight.shape[2:], weight.shape[1], *g.shape[2:], len(g))
    return add_windows(windows.reshape(shape), size, **sliding)


def _convolve_back(
    g: Array, weight: Array, stride: Pair, padding: Pair, dilation: Pair
) -> Array | None:
    """With a stride of 1, spreading is a convolution with the filters turned half around."""
    down, across = (dilation[i] * (weight.shape[2 + i] - 1) - padding[i] for i in (0, 1))
    # An infinite weight times the padding's zeros would be NaN.
    if stride != (1, 1) or min(down, across) < 0 or not np.isfinite(weight).all():
        return None
    turned = weight[:, :, ::-1, ::-1].swapaxes(0, 1)
    windows = view_windows(g, weight.shape[2:], stride, (down, across), dilation)
    x = window_loops.convolve(_filter_rows(turned), windows)
    return None if x is None else batch_first(x.reshape(len(turned), *windows.shape[3:]))


def _correlate(x: Array, g: Array, kernel: Pair, **sliding: Any) -> Array:
    channels, windows = _channel_rows(g), view_windows(x, kernel, **sliding)
    if (filters := window_loops.correlate(channels, windows)) is None:
        filters = channels @ _matrix(windows.copy(), 3).T
    return filters.reshape(g.shape[1], *kernel, x.shape[1]).transpose(0, 3, 1, 2).copy()


def _conv2d_rule(g: Tensor, out: Tensor, inputs: Any, position: int, **sliding: Any) -> Tensor:
    x, weight = inputs[:2]
    if position == 0:
        return conv_transpose2d(g, weight, size=x.shape[2:], **sliding)
    if position == 1:
        return conv2d_weight(x, g, kernel=weight.shape[2:], **sliding)
    return g.sum((0, 2, 3))


_conv2d = primitive("conv2d", _convolve, _conv2d_rule, variadic=True, role="product")
conv_transpose2d: Op = primitive(
    "conv_transpose2d",
    _spread_over_images,
    lambda g, out, y, weight, size, **sliding: _conv2d(g, weight, **sliding),
    lambda g, out, y, weight, size, **sliding: conv2d_weight(
        g, y, kernel=weight.shape[2:], **sliding
    ),
)
conv2d_weight: Op = primitive(
    "conv2d_weight",
    _correlate,
    lambda g, out, x, y, kernel, **sliding: conv_transpose2d(y, g, size=x.shape[2:], **sliding),
    lambda g, out, x, y, kernel, **sliding: _conv2d(x, g, **sliding),
)


@public
def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
) -> Tensor:
    """Slide filters over images, without flipping them, and add a bias for each filter.

    `input` is (batch, channels, height, width), or one image without the batch axis. `weight` is
    (filters, channels, height, width). `padding` adds zeros on each side; "same" keeps the size.

    >>> mt.conv2d(mt.ones((5, 1, 8, 8)), mt.ones((4, 1, 3, 3))).shape
    (5, 4, 6, 6)
    """
    x, weight = as_tensor(input), as_tensor(weight)
    if weight.ndim != 4 or 0 in weight.shape[2:]:
        raise ValueError(
            "conv2d needs a weight shaped (filters, channels, height, width), but got "
            f"{weight._node}. For one filter on grey images, write weight[None, None]."
        )
    kernel = pair("conv2d", "The window", weight.shape[2:])
    stride, dilation = pair("conv2d", "stride", stride), pair("conv2d", "dilation", dilation)
    padding = padding_for("conv2d", padding, kernel, stride, dilation)
    check_images("conv2d", x, kernel, padding, dilation)
    if x.shape[-3] != weight.shape[1]:
        raise ValueError(
            f"conv2d has filters for {weight.shape[1]} channel(s), but {x._node} has "
            f"{x.shape[-3]}: images are (batch, channels, height, width). Add a channel axis "
            "with x[:, None], move a last one with mt.moveaxis(x, -1, 1), or change in_channels."
        )
    biases = [] if bias is None else [as_tensor(bias)]
    if biases and biases[0].shape != weight.shape[:1]:
        raise ValueError(
            f"conv2d needs a bias of shape {weight.shape[:1]}, with one number for each filter, "
            f"but got {biases[0]._node}. Give stride and padding by keyword."
        )
    images = x if x.ndim == 4 else x[None]
    y = _conv2d(images, weight, *biases, stride=stride, padding=padding, dilation=dilation)
    return y if x.ndim == 4 else y.squeeze(0).copy()


def padding_for(caller: str, padding: Any, kernel: Pair, stride: Pair, dilation: Pair) -> Pair:
    if not isinstance(padding, str):
        return pair(caller, "padding", padding, least=0)
    if padding == "valid":
        return 0, 0
    if padding != "same":
        raise ValueError(f'padding of {caller} is "same", "valid" or a number, not {padding!r}.')
    down, across = (gap * (length - 1) for length, gap in zip(kernel, dilation, strict=True))
    if stride != (1, 1) or down % 2 or across % 2:
        raise ValueError(
            f'{caller} needs stride 1 and a window of odd size for padding="same". '
            "Give the padding as a number, or pad unevenly with mt.pad."
        )
    return down // 2, across // 2
