"""Values and two orders of gradients of the scientific functions, beside PyTorch's."""

import numpy as np
import pytest
from scipy import special

import microtape as mt
from tests.helpers import check

torch = pytest.importorskip("torch", reason="gradients are compared with PyTorch's own")
ours, theirs = mt.linalg, torch.linalg


def projector(values, vectors):
    """Free of each eigenvector's phase, on which PyTorch allows no result to depend."""
    return (vectors * values[..., None, :]) @ vectors.conj().mT


PAIRS = [
    *[(ours.qr, theirs.qr, [shape]) for shape in [(2, 4, 3), (2, 4), (3, 3)]],
    (lambda a: projector(*ours.eig(a)), lambda a: projector(*theirs.eig(a)), [(2, 4, 4)]),
    (ours.expm, theirs.matrix_exp, [(2, 3, 3)]),
    (lambda a: ours.matrix_power(a, -5), lambda a: theirs.matrix_power(a, -5), [(2, 3, 3)]),
    (lambda a, b: ours.lstsq(a, b)[0], lambda a, b: theirs.lstsq(a, b)[0], [(5, 3), (5, 2)]),
    (lambda a, b: ours.lstsq(a, b)[0], lambda a, b: theirs.lstsq(a, b)[0], [(2, 4), (2, 2)]),
    (
        ours.solve_triangular,
        lambda a, b: theirs.solve_triangular(a, b, upper=True),
        [(3, 3), (2, 3, 2)],
    ),
    (
        lambda c, b: ours.cho_solve((c, True), b),
        lambda c, b: torch.cholesky_solve(b, c.tril()),
        [(3, 3), (3, 2)],
    ),
    (np.cov, torch.cov, [(3, 5)]),
    (np.trapezoid, torch.trapezoid, [(2, 4), (4,)]),
    (
        lambda f, x: np.gradient(f, x, edge_order=2),
        lambda f, x: torch.gradient(f, spacing=[x], edge_order=2),
        [(5,), (5,)],
    ),
    (lambda a: np.median(a, 1), lambda a: a.quantile(0.5, 1), [(2, 6)]),
    (
        np.convolve,
        lambda a, v: torch.conv1d(a[None], v.flip(0)[None, None], padding=2)[0],
        [(5,), (3,)],
    ),
    (lambda x, y: special.xlogy(x, abs(y)), lambda x, y: torch.xlogy(x, abs(y)), [(2, 1), (3,)]),
    (special.i0e, torch.special.i0e, [(4,)]),
    (special.i1e, torch.special.i1e, [(4,)]),
]


def two_orders(library, f, arrays):
    inputs = [library.tensor(array, requires_grad=True) for array in arrays]
    results = f(*inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    results = [p for y in results for p in ([y.real, y.imag] if "complex" in str(y.dtype) else [y])]
    for _ in range(2):
        yield from results
        loss = sum(library.log(1 + (y + 1) ** 2).sum() for y in results)
        results = library.autograd.grad(loss, inputs, create_graph=True)
    yield from results


@pytest.mark.parametrize(("f", "reference", "shapes"), PAIRS)
def test_gradients_are_pytorchs(f, reference, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    for got, want in zip(
        two_orders(mt, f, arrays), two_orders(torch, reference, arrays), strict=True
    ):
        check(got, want.detach(), rtol=1e-7)
