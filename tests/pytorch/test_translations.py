"""Both sides of each translation run, and leave the same result and the same variables."""

import ast
import pickle

import numpy as np
import pytest
import scipy.special

import microtape as mt
from microtape.ops.translations import TABLE

torch = pytest.importorskip("torch", reason="translations are compared with PyTorch itself")

ROWS = [row for rows in TABLE.values() for row in rows]
RANDOM = ("generator", "rand_like", "normal", "bernoulli", "init")
rng = np.random.default_rng(0)
ARRAYS = {
    **{name: rng.normal(size=(2, 3)) for name in "tuw"},
    "p": rng.random((2, 3)),
    "xs": rng.normal(size=(4, 2, 3)),
    "mask": np.array([[True, False, False], [False, True, True]]),
    "index": np.array([[2, 0], [1, 2]]),
    "labels": np.array([2, 0]),
}


@pytest.fixture(autouse=True)
def in_float64(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    mt.manual_seed(0)
    yield
    torch.set_default_dtype(torch.float32)


def variables(library, weights=None):
    nn = library.nn
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    if weights:
        model.load_state_dict(weights)
    names = {name: library.tensor(a, requires_grad=name == "w") for name, a in ARRAYS.items()}
    model(names["t"]).sum().backward()
    optimizer = library.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    names |= {"model": model, "layer": model[0], "optimizer": optimizer, "seen": []}
    return names | {library.__name__.replace("microtape", "mt"): library, "nn": nn, "np": np}


def both_sides(row):
    theirs = variables(torch) | {"F": torch.nn.functional, "g": torch.Generator().manual_seed(0)}
    ours = variables(mt, as_arrays(theirs["model"]))
    ours |= {"pickle": pickle, "scipy": scipy, "g": np.random.default_rng(0)}
    for name, kind in [("gru", "GRU"), ("lstm", "LSTM")]:
        if kind in row.names.split():
            theirs[name] = getattr(torch.nn, kind)(3, 5)
            ours["cell"] = getattr(mt.nn, f"{kind}Cell")(3, 5)
            ours["cell"].load_state_dict({k[:-3]: v for k, v in as_arrays(theirs[name]).items()})
    return theirs, ours


def as_arrays(module):
    return {path: value.numpy() for path, value in module.state_dict().items()}


def run(code, names):
    """The value of the last line, if it is an expression."""
    *body, last = ast.parse(code).body
    is_value = isinstance(last, ast.Expr)
    exec(compile(ast.Module(body if is_value else [*body, last], []), "row", "exec"), names)
    return eval(compile(ast.Expression(last.value), "row", "eval"), names) if is_value else None


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, torch.Tensor):
        value = value.resolve_conj()
    if isinstance(value, torch.Tensor | mt.Tensor):
        return [value.requires_grad, value.detach().numpy()]
    return value


def state(names):
    model, optimizer = names["model"], names["optimizer"]
    return plain([
        [names[name] for name in ARRAYS],
        names["w"].grad,
        [[path, p, p.grad] for path, p in sorted(model.named_parameters())],
        list(model.named_buffers()),
        optimizer.lr if "mt" in names else optimizer.param_groups[0]["lr"],
    ])  # fmt: skip


def assert_same(got, want):
    if isinstance(want, list):
        assert isinstance(got, list)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray):
        np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)  # clipping differs by 1e-6
    else:
        assert got == want


@pytest.mark.parametrize("row", [r for r in ROWS if r.names not in RANDOM], ids=lambda r: r.names)
def test_a_translation_does_what_pytorch_does(row):
    theirs, ours = both_sides(row)
    want, got = run(row.pytorch, theirs), run(row.ours, ours)
    if got is not None:  # where ours is a statement, the variables tell
        assert_same(plain(got), plain(want))
        if isinstance(want, torch.Tensor) and want.requires_grad:
            want.sum().backward()
            got.sum().backward()
    assert_same(state(ours), state(theirs))


@pytest.mark.parametrize("row", [r for r in ROWS if r.names in RANDOM], ids=lambda r: r.names)
def test_a_random_translation_draws_from_the_same_distribution(row):
    def draws(code, names):
        for _ in range(200):
            result = run(code, names)
            if row.names == "init":
                assert not names["layer"].bias.any()
                result = names["layer"].weight
            yield result.detach().numpy().copy()

    theirs, ours = both_sides(row)
    want, got = np.array(list(draws(row.pytorch, theirs))), np.array(list(draws(row.ours, ours)))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    spread = want.std(0).mean()
    np.testing.assert_allclose(got.mean(0), want.mean(0), atol=0.4 * spread)
    np.testing.assert_allclose(got.std(0).mean(), spread, rtol=0.15)
