"""Exponentials and logarithms."""

import math

import numpy as np

from microtape.ops.registry import STAY_POSITIVE, holomorphic

LN2, LN10 = math.log(2), math.log(10)

exp = holomorphic(
    "exp",
    "e to the power x.",
    np.exp,
    lambda g, out, x: g * out,
    role="exponential",
    remedy="Subtract the largest input first, or use mt.logsumexp, mt.softmax or mt.sigmoid.",
)
exp2 = holomorphic("exp2", "2 to the power x.", np.exp2, lambda g, out, x: g * (out * LN2))
expm1 = holomorphic("expm1", "exp(x) - 1, accurate near 0.", np.expm1, lambda g, out, x: g * exp(x))
log = holomorphic(
    "log",
    "The natural logarithm.",
    np.log,
    lambda g, out, x: g / x,
    role="logarithm",
    remedy=f"{STAY_POSITIVE} For probabilities, use mt.log_softmax or a loss that takes logits.",
)
log2 = holomorphic(
    "log2",
    "The logarithm to base 2.",
    np.log2,
    lambda g, out, x: g / (x * LN2),
    role="logarithm",
    remedy=STAY_POSITIVE,
)
log10 = holomorphic(
    "log10",
    "The logarithm to base 10.",
    np.log10,
    lambda g, out, x: g / (x * LN10),
    role="logarithm",
    remedy=STAY_POSITIVE,
)
log1p = holomorphic(
    "log1p",
    "log(1 + x), accurate near 0.",
    np.log1p,
    lambda g, out, x: g / (1 + x),
    role="logarithm",
)
