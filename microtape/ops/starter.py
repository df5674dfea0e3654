"""Matrix products and activations, in their first form."""

from typing import Any

import numpy as np

from microtape._engine import Op, Tensor, kernels, provide
from microtape.ops.exponentials import exp
from microtape.ops.registry import elementwise, primitive, public

sigmoid = elementwise(
    "sigmoid", "1 / (1 + exp(-x)).", kernels.sigmoid, lambda g, out, x: g * (out * (1 - out))
)
gate: Op = primitive("gate", kernels.gate, lambda g, out, value, x: gate(g, x), None)
relu = elementwise("relu", "max(x, 0).", kernels.relu, lambda g, out, x: gate(g, x))
matmul = elementwise(
    "matmul",
    "`a @ b`.",
    np.matmul,
    lambda g, out, a, b: g @ b.T if b.ndim == 2 else g[..., None] * b,
    lambda g, out, a, b: a.T @ g if a.ndim == 2 else a[:, None] * g if b.ndim == 2 else g * a,
)
_log_softmax = primitive(
    "log_softmax",
    lambda x, axis: x - np.logaddexp.reduce(x, axis, keepdims=True),
    lambda g, out, x, axis: g - exp(out) * g.sum(axis, keepdims=True),
)


@public
def log_softmax(x: Any, axis: int = -1) -> Tensor:
    """The logarithm of softmax."""
    return _log_softmax(x, axis=axis)


provide(matmul=matmul)
