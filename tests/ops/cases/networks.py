"""The references are the definitions, written with plain loops or with SciPy."""

import numpy as np
import scipy.special

from microtape.ops.networks.linear import linear
from microtape.ops.networks.pooling import max_select2d
from tests.ops.table import X, case

LABELS = np.array([2, 0, 2, 1])
TIED = np.float32([[[[5, 5], [1, 2]]]])
REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x * scipy.special.ndtr(x)


def softmax(x, axis=-1):
    return np.exp(x) / np.sum(np.exp(x), axis, keepdims=True)


def mse_loss(x, target, reduction="mean"):
    return REDUCTIONS[reduction]((x - target) ** 2)


def binary_cross_entropy(x, target, reduction="mean"):
    p, target = scipy.special.expit(x), np.asarray(target, x.dtype)
    return REDUCTIONS[reduction](-target * np.log(p) - (1 - target) * np.log(1 - p))


def cross_entropy(x, target, reduction="mean"):
    if np.ndim(target) < x.ndim:
        target = np.eye(x.shape[-1], dtype=x.dtype)[target]
    return REDUCTIONS[reduction](-np.sum(target * np.log(softmax(x)), -1))


def slide(combine, x, kernel, stride, padding, dilation=1, fill=0):
    kernel, stride, padding, dilation = (
        np.broadcast_to(option, 2) for option in (kernel, stride, padding, dilation)
    )
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(p, p) for p in padding], constant_values=fill)
    height, width = dilation * (kernel - 1) + 1
    results = [
        [
            combine(x[..., i : i + height : dilation[0], j : j + width : dilation[1]])
            for j in range(0, x.shape[-1] - width + 1, stride[1])
        ]
        for i in range(0, x.shape[-2] - height + 1, stride[0])
    ]
    return np.moveaxis(np.array(results), (0, 1), (-2, -1))


def conv2d(x, weight, bias=0, stride=1, padding=0, dilation=1):
    def combine(window):
        return np.sum(window[..., None, :, :, :] * weight, (-3, -2, -1)) + bias

    if isinstance(padding, str):
        padding = np.array(weight.shape[2:]) // 2 * dilation * (padding == "same")
    return slide(combine, x, weight.shape[2:], stride, padding, dilation)


def pooling(combine, fill):
    def pool(x, kernel_size, stride=None, padding=0):
        stride = stride or kernel_size
        return slide(lambda w: combine(w, (-2, -1)), x, kernel_size, stride, padding, fill=fill)

    return pool


CASES = [
    case("relu", X(2, 3), reference=lambda x: np.maximum(x, 0)),
    case("sigmoid", X(2, 3), reference=scipy.special.expit),
    case("softplus", X(2, 3), reference=lambda x: np.log(1 + np.exp(x))),
    case("leaky_relu", X(2, 3), reference=lambda x: np.maximum(x, 0.01 * x)),
    case("leaky_relu", X(2, 3), 0, reference=lambda x, slope: np.maximum(x, 0)),
    case("leaky_relu", X(2, 3), 3, reference=lambda x, slope: np.minimum(x, slope * x)),
    case("gelu", X(2, 3), reference=gelu),
    case("gelu", X(2, 3), reference=gelu, approximate="tanh"),
    *[
        case(name, X(2, 3, 2), reference=reference, **options)
        for name, reference in [
            ("softmax", softmax),
            ("log_softmax", lambda x, **options: np.log(softmax(x, **options))),
        ]
        for options in [{}, {"axis": 0}, {"axis": (0, -1)}, {"axis": None}]
    ],
    *[
        case(name, *inputs, reference=reference, reduction=reduction, edges=edges)
        for reduction in REDUCTIONS
        for name, reference, edges, *inputs in [
            ("mse_loss", mse_loss, True, X(2, 3), X(2, 3)),
            ("binary_cross_entropy_with_logits", binary_cross_entropy, False, X(4), LABELS > 0),
            (
                "binary_cross_entropy_with_logits",
                binary_cross_entropy,
                True,
                X(2, 3),
                X(2, 3, low=0, high=1),
            ),
            ("cross_entropy", cross_entropy, False, X(4, 3), LABELS),
            ("cross_entropy", cross_entropy, False, X(3), 1),
            ("cross_entropy", cross_entropy, False, X(3, 3), X(3, 3, low=0, high=1)),
            ("cross_entropy", cross_entropy, False, X(3), X(3, low=0, high=1)),
        ]
    ],
    *[
        case("linear", X(*shape), X(2, 3), X(2), call=linear, reference=lambda x, w, b: x @ w.T + b)
        for shape in [(3,), (4, 3), (2, 2, 3)]
    ],
    case("conv2d", X(2, 2, 4, 5), X(3, 2, 2, 3), X(3), reference=conv2d),
    case("conv2d", X(2, 4, 4), X(1, 2, 3, 3), reference=conv2d, edges=False),
    *[
        case("conv2d", X(2, 1, 6, 5), X(2, 1, 3, 3), reference=conv2d, edges=False, **options)
        for options in [
            {"stride": 2},
            {"stride": (4, 1), "padding": (3, 1)},
            {"dilation": 2, "padding": "same"},
            {"dilation": (2, 1), "stride": (1, 2), "padding": "valid"},
        ]
    ],
    *[
        case(name, X(*shape), *options, reference=reference, edges=False)
        for name, reference in [
            ("max_pool2d", pooling(np.max, -np.inf)),
            ("avg_pool2d", pooling(np.mean, 0)),
        ]
        for shape, *options in [
            ((2, 2, 4, 5), 2),
            ((2, 4, 4), 3, 1),
            ((1, 2, 5, 4), (3, 2), (2, 1), 1),
            ((0, 2, 4, 4), 2),
        ]
    ],
    case(  # it occurs only in second derivatives; here the top row of the one window is tied
        "max_select2d",
        X(1, 1, 2, 2),
        call=lambda g: max_select2d(g, TIED, kernel=(2, 2), stride=(2, 2), padding=(0, 0)),
        reference=lambda g: g[..., :1, :].mean(-1, keepdims=True),
        edges=False,
    ),
]
