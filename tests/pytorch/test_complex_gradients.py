"""Complex gradients, to the second order, and optimizers' steps are PyTorch's."""

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf
from tests.ops.table import look_up

torch = pytest.importorskip("torch", reason="complex gradients are compared with PyTorch's own")

UNARY = """abs angle real imag conj negative reciprocal square sqrt rsqrt exp exp2 expm1 log log2
log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh sinc sum mean
prod trace tril linalg.inv linalg.det linalg.slogdet linalg.pinv linalg.svdvals linalg.norm
fft.fft fft.ifft fft.irfft fft.hfft fft.fft2 fft.ifft2 fft.irfft2 fft.fftn fft.ifftn fft.irfftn
fft.fftshift fft.ifftshift"""
BINARY = "add subtract multiply divide pow matmul kron inner linalg.solve"


def vectors_of(xp, a):
    """In ways that their phases leave alone."""
    (w, v), (u, s, vh) = xp.linalg.eigh(a + a.conj().T), xp.linalg.svd(a[:, :2], False)
    return w, v[:, :1] * v[:, 0].conj(), s, u @ vh, abs(u)


def named(name, *options, **keywords):
    return lambda xp, *inputs: look_up(xp, name)(*inputs, *options, **keywords)


# A name, whether each input is complex or real, and the program for either library.
PROGRAMS = [
    *[(name, "c", named(name)) for name in UNARY.split()],
    *[(name, "cc", named(name)) for name in BINARY.split()],
    *[(name, kinds, named(name)) for name in BINARY.split()[:5] for kinds in ("cr", "rc")],
    *[(name, "c", named(name, 1)) for name in ("cumsum", "cumprod")],
    *[(name, "c", named(name, correction=1)) for name in ("var", "std")],
    *[(f"norm {p}", "c", named("linalg.norm", p, 1)) for p in (1, 3, 4, np.inf)],
    *[
        (f"{name} {norm}", kind, named(f"fft.{name}", *size, norm))
        for names, kind in [("fft ifft rfft ihfft", "r"), ("irfft hfft", "c")]
        for name in names.split()
        for norm, size in [("ortho", (2, 0)), ("forward", (5, 1))]
    ],
    *[(name, "r", named(f"fft.{name}", (4, 2), (1, 0))) for name in ("rfft2", "rfftn", "fftn")],
    ("sign", "c", lambda xp, z: (torch.sgn if xp is torch else mt.sign)(z)),
    ("einsum", "cc", lambda xp, a, b: xp.einsum("ij,kj->ik", a, b.conj())),
    ("cholesky", "c", lambda xp, a: xp.linalg.cholesky(a @ a.conj().T)),
    ("vectors", "c", vectors_of),
]


def gradients(xp, program, arrays):
    """Of a loss that reads both parts of every result, and of the size of those gradients."""
    inputs = [xp.tensor(array, requires_grad=True) for array in arrays]
    results = program(xp, *inputs)
    loss = 0
    for result in results if isinstance(results, tuple) else [results]:
        weights = np.exp(1j * np.arange(1, 1 + np.prod(result.shape))).reshape(result.shape)
        loss = loss + (abs(result + xp.tensor(np.array(weights))) ** 3).sum()
    first = xp.autograd.grad(loss, inputs, create_graph=True)
    return [*first, *xp.autograd.grad(sum((abs(g + 1j) ** 2).sum() for g in first), inputs)]


@pytest.mark.parametrize(
    ("kinds", "program"), [pytest.param(*rest, id=f"{name} {rest[0]}") for name, *rest in PROGRAMS]
)
def test_gradients(kinds, program):
    parts = np.random.default_rng(0).uniform(-1, 1, (len(kinds), 2, 3, 3))
    arrays = [
        x + 1j * y if kind == "c" else abs(x) for kind, (x, y) in zip(kinds, parts, strict=True)
    ]
    ours, theirs = (gradients(xp, program, arrays) for xp in (mt, torch))
    for got, want in zip(ours, theirs, strict=True):
        want = want.detach().resolve_conj().numpy()
        np.testing.assert_allclose(got.numpy(), want, 1e-8, 1e-10 * abs(want).max(), strict=True)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("SGD", {"momentum": 0.9}), ("Adam", {"weight_decay": 0.1}), ("AdamW", {})],
)
def test_optimizers(kind, options):
    start = np.array([1 + 2j, -0.5 + 0.1j])
    ours, theirs = leaf(start), torch.tensor(start, requires_grad=True)
    for xp, z in ((mt, ours), (torch, theirs)):
        optimizer = getattr(xp.optim, kind)([z], lr=0.01, **options)
        for _ in range(5):
            optimizer.zero_grad()
            (abs(z * z - 1j) ** 2).sum().backward()
            optimizer.step()
    check(ours, theirs.detach().numpy())
