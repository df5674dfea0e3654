import autograd
import autograd.numpy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import microtape as mt
from tests.helpers import check, leaf

A = np.arange(6.0).reshape(2, 3)


@st.composite
def contractions(draw):
    """Subscripts with repeated, summed-out and broadcast indices, and shapes to go with them."""
    lengths = {letter: draw(st.integers(1, 3)) for letter in "ijkl"}
    terms = draw(st.lists(st.text("ijkl", max_size=3), min_size=1, max_size=3))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    result = "".join(used[: draw(st.integers(0, len(used)))])
    shapes = []
    for term in terms:
        squeezed = draw(st.sampled_from("ijkl----"))
        shapes.append([1 if letter == squeezed else lengths[letter] for letter in term])
    return f"{','.join(terms)}->{result}", shapes


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(contractions())
def test_any_einsum_is_linear_in_each_operand(contraction):
    """So an element's gradient is the value with that operand replaced by a one-hot array."""
    subscripts, shapes = contraction
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    operands = [leaf(array) for array in arrays]
    result = np.einsum(subscripts, *operands)
    seed = rng.normal(size=result.shape)
    for position, gradient in enumerate(mt.grad(result, operands, seed)):
        want = [
            np.sum(seed * np.einsum(subscripts, *arrays[:position], unit, *arrays[position + 1 :]))
            for unit in np.eye(gradient.size).reshape(-1, *gradient.shape)
        ]
        check(gradient, np.reshape(want, shapes[position]))


@pytest.mark.parametrize("name", ["matmul", "dot", "inner", "outer", "kron", "cross"])
def test_one_tensor_as_both_factors(name):
    def through(xp):
        return lambda a: xp.sum(xp.sin(getattr(xp, name)(a, a.T)))

    point = np.random.default_rng(0).normal(size=3 if name == "outer" else (3, 3))
    check(
        mt.functional.hessian(through(np))(point), autograd.hessian(through(autograd.numpy))(point)
    )


@pytest.mark.parametrize(
    "product",
    [mt.dot, mt.inner, mt.kron, lambda a, b: mt.einsum("ij,", a, b)],
)
def test_a_python_number_does_not_widen_float32(product):
    a = leaf(A, dtype=np.float32)
    assert product(a, 2.5).dtype == np.float32
    check(mt.grad(product(a, 2.5).sum(), a), np.full((2, 3), 2.5))


def test_mixed_dtypes_give_each_gradient_its_own():
    narrow, wide = leaf(A, dtype=np.float32), leaf(A)
    mt.einsum("ij,ij,ij", narrow, wide, A > 2).backward()
    assert (narrow.grad.dtype, wide.grad.dtype) == (np.float32, np.float64)
    check(narrow.grad, A * (A > 2))


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: leaf(A) @ A, ValueError, r"matmul .* \(2, 3\) and .* \(2, 3\).*\.T"),
        (lambda: leaf(A) @ 2, ValueError, r"use \*"),
        (lambda: leaf(A).dot(A), ValueError, r"dot .*\.T"),
        (lambda: mt.inner(A, A.T), ValueError, "equal lengths"),
        (lambda: mt.tensordot(A, A, ([0, 0], [0, 1])), ValueError, "repeated axis"),
        (lambda: mt.tensordot(A, A, 3), np.exceptions.AxisError, "tensordot"),
        (lambda: mt.tensordot(A, A, "ij"), TypeError, "pair of lists"),
        (lambda: mt.cross(A.T, A.T), ValueError, "length 3"),
        (lambda: mt.einsum("ijk", A), ValueError, "one letter for each axis"),
        (lambda: mt.einsum("ii->i", np.zeros((0, 3))), ValueError, "differ in length"),
        (lambda: mt.einsum(A, "ij"), ValueError, "subscripts first"),
        (lambda: mt.einsum("ij"), TypeError, "then operands"),
        (lambda: np.einsum("ij", leaf(A), out=A), TypeError, "'out'"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
