"""Mistakes get the cause and the remedy."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf

AxisError = np.exceptions.AxisError


def store(target, index, value):
    target[index] = value


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda m: m.sum(dim=0), TypeError, "'dim'.*PyTorch.*axis="),
        (lambda m: mt.mean(m, 0, keepdim=True), TypeError, "keepdims="),
        (lambda m: mt.stack([m, m], dim=1), TypeError, "axis="),
        (lambda m: m.std(unbiased=True), TypeError, "ddof"),
        (lambda m: m.sum(0, True), TypeError, "keepdims=True needs its keyword"),
        (lambda m: m.sum(0, 1), TypeError, r"axis=\(0, 1\)"),
        (lambda m: m.max(1, True), TypeError, "'out'"),
        (lambda m: m.transpose(0, 1), ValueError, r"swapaxes\(0, 1\)"),
        (lambda m: m.transpose(-2, -1), ValueError, "swapaxes"),
        (lambda m: m[None].transpose(2, 1), ValueError, "swapaxes"),
        (lambda m: mt.transpose(m, 0, 1), TypeError, "one list or tuple"),
        (lambda m: m.flatten(1), TypeError, r"reshape\(len\(t\), -1\)"),
        (lambda m: mt.max(m, m), TypeError, "mt.maximum"),
        (lambda m: mt.min(m, 0.0), TypeError, "mt.minimum"),
        (lambda m: mt.stack(m, m), TypeError, "one list"),
        (lambda m: mt.concatenate(m, m), TypeError, "one list"),
        (lambda m: mt.zeros(2, 3), TypeError, "one tuple"),
        (lambda m: mt.randint(5, (2,)), TypeError, "size="),
        (lambda m: m.reshape(6, order="F"), TypeError, "'order'"),
        (lambda m: m.ravel("F"), TypeError, "'order'"),
        (lambda m: mt.sin(m, out=m), TypeError, "'out'"),
        (lambda m: mt.sort(m, kind="bogo"), ValueError, "kind"),
        (lambda m: mt.pad(m, 1, "edge", constant_values=1), ValueError, "constant_values"),
        (lambda m: mt.pad(m, 1, constant_values=m[0, 0]), TypeError, "requires grad"),
        (lambda m: m + mt.ones(2), ValueError, r"add.*\(2, 3\).*\(2,\).*from the right"),
        (lambda m: m.reshape(4), ValueError, r"reshape.*\(2, 3\).*-1"),
        (lambda m: m.sum(2), AxisError, r"sum.*\(2, 3\)"),
        (lambda m: m.cumsum(2), AxisError, "cumsum"),
        (lambda m: m[:0].max(), ValueError, "max"),
        (lambda m: m[2], IndexError, r"\(2, 3\).*out of bounds"),
        (lambda m: m[1.0], IndexError, "whole numbers"),
        (lambda m: m[m], IndexError, "astype"),
        (lambda m: m[: 3 / 2], TypeError, "integers"),
        (lambda m: m["a"], IndexError, "whole numbers"),
        (lambda m: mt.take_along_axis(m, [0, 1], 1), ValueError, "as many axes"),
        (lambda m: store(m.copy(), 0, [1, 2]), ValueError, "broadcast"),
        (lambda m: store(mt.arange(3), 0, m[0, 0]), TypeError, "lose its gradient"),
        (lambda m: store(m.copy()[0], 1, 5), RuntimeError, r"t\[0, 1\]"),
        (lambda m: mt.stack([]), ValueError, "empty"),
        (lambda m: mt.stack([m, m.T]), ValueError, "concatenate"),
        (lambda m: mt.concatenate([m, m[0]], 1), ValueError, "may differ only"),
        (lambda m: mt.concatenate([m.sum(), m.sum()]), ValueError, "mt.stack"),
        (lambda m: mt.concatenate([m], dtype=int), TypeError, "astype"),
        (lambda m: mt.sum([m, m]), TypeError, "mt.stack"),
        (lambda m: mt.split(m, 2, 1), ValueError, "not their size"),
        (lambda m: mt.where(m > 0, m), ValueError, "both choices"),
        (lambda m: mt.select([m], [m]), TypeError, "boolean"),
        (lambda m: mt.diff(m, -1), ValueError, "n=0"),
        (lambda m: m.clip(0, min=1), ValueError, "twice"),
        (lambda m: m.var(ddof=1, correction=1), ValueError, "only one"),
        (lambda m: mt.full(2, m.sum(), requires_grad=True), ValueError, "detach"),
        (lambda m: mt.arange(m.sum()), TypeError, "linspace"),
        (lambda m: mt.zeros(2, int, requires_grad=True), TypeError, "float"),
        (lambda m: m.astype(complex).astype(float), TypeError, "imaginary"),
    ],
)
def test_mistake(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(leaf(np.ones((2, 3))))


def test_numpys_own_defaults_may_be_spelled_out():
    m = leaf(np.ones((2, 3)))
    check(np.sum(m, 0, None, None), [2, 2, 2])
    check(np.sum(m, 0, None, None, True), [[2, 2, 2]])
    check(np.std(m, None, None, None, 1), 0)
    check(m.max(axis=1, out=None), [1, 1])
    check(m.reshape(6, order="C"), np.ones(6))
