"""Layers and optimizers, trained beside PyTorch's and compared after every step."""

import numpy as np
import pytest

import microtape as mt
from microtape.functional import functional_call
from microtape.ops.methods import GENERATED
from tests.helpers import check

torch = pytest.importorskip("torch", reason="layers are compared with PyTorch's own")

rng = np.random.default_rng(0)
PADDING = np.array([[False] * 5, [False, False, False, True, True]])
PAIRS = np.triu(np.ones((3, 5), bool), 2)


def pair(kind, *args, **options):
    theirs = getattr(torch.nn, kind)(*args, **options).double()
    ours = getattr(mt.nn, kind)(*args, **options)
    ours.load_state_dict({path: value.numpy() for path, value in theirs.state_dict().items()})
    return ours, theirs


def call(layer, x):
    return [layer(x)]


def unrolled(cell, xs):
    state = None
    for x in xs:
        state = cell(x, state)
    return list(state) if isinstance(state, tuple) else [state]


def attending(**masks):
    def run(layer, *inputs):
        library = mt if isinstance(layer, mt.nn.Module) else torch
        given = {k: library.tensor(v) if np.ndim(v) else v for k, v in masks.items()}
        return [result for result in layer(*inputs, **given) if result is not None]

    return run


SEQUENCES = [(3, 2, 4), (5, 2, 4), (5, 2, 4)]
LAYERS = [
    ("BatchNorm1d", (3,), {}, call, [(5, 3)]),
    ("BatchNorm1d", (3, 1e-3, None, False), {}, call, [(2, 3, 4)]),
    ("BatchNorm1d", (3,), {"track_running_stats": False}, call, [(5, 3)]),
    ("BatchNorm2d", (2,), {"momentum": 0.3}, call, [(1, 2, 3, 4)]),
    ("RNNCell", (3, 4), {}, unrolled, [(3, 2, 3)]),
    ("RNNCell", (3, 4, False, "relu"), {}, unrolled, [(3, 3)]),
    ("GRUCell", (3, 4), {}, unrolled, [(3, 2, 3)]),
    ("GRUCell", (3, 4, False), {}, unrolled, [(3, 3)]),
    ("LSTMCell", (3, 4), {}, unrolled, [(3, 2, 3)]),
    ("LSTMCell", (3, 4, False), {}, unrolled, [(3, 3)]),
    ("MultiheadAttention", (4, 2), {}, attending(), SEQUENCES),
    (
        "MultiheadAttention",
        (4, 2),
        {},
        attending(key_padding_mask=PADDING, attn_mask=PAIRS),
        SEQUENCES,
    ),
    (
        "MultiheadAttention",
        (4, 2),
        {},
        attending(key_padding_mask=~PADDING, need_weights=False),
        SEQUENCES,
    ),
    (
        "MultiheadAttention",
        (4, 2),
        {"batch_first": True},
        attending(attn_mask=rng.normal(size=(6, 2, 2)), average_attn_weights=False),
        [(3, 2, 4)] * 3,
    ),
    (
        "MultiheadAttention",
        (4, 1, 0.0, False),
        {},
        attending(key_padding_mask=PADDING[1]),
        [(3, 4), (5, 4), (5, 4)],
    ),
]


@pytest.mark.parametrize(("kind", "args", "options", "run", "shapes"), LAYERS)
def test_training_follows_pytorch(kind, args, options, run, shapes):
    ours, theirs = pair(kind, *args, **options)
    sides = []
    for library, layer in [(mt, ours), (torch, theirs)]:
        gain = library.tensor(np.ones(1), requires_grad=True)  # some layers have no parameters
        optimizer = library.optim.AdamW([gain, *layer.parameters()], 0.05, eps=1e-4)
        sides.append((library, layer, gain, optimizer))
    for step in range(4):
        arrays, seen = [rng.normal(size=shape) for shape in shapes], []
        for library, layer, gain, optimizer in sides:
            layer.train(step != 2)
            inputs = [library.tensor(array, requires_grad=True) for array in arrays]
            results = run(layer, *inputs)
            optimizer.zero_grad()
            sum((gain * y + 1).sin().sum() for y in results).backward()
            optimizer.step()
            seen.append([gain, *results, *[x.grad for x in inputs]])
        for got, want in zip(*seen, strict=True):
            check(got, want.detach(), rtol=1e-8)
        state = ours.state_dict()
        assert list(state) == list(theirs.state_dict())
        for path, want in theirs.state_dict().items():
            check(state[path], want, rtol=1e-8)


@pytest.mark.parametrize("row", [LAYERS[6], LAYERS[10]], ids=lambda row: row[0])
def test_first_weights_have_pytorchs_range(row):
    ours, theirs = getattr(mt.nn, row[0])(64, 32), getattr(torch.nn, row[0])(64, 32)
    for path, want in theirs.state_dict().items():
        assert abs(ours.state_dict()[path]).max() == pytest.approx(want.abs().max().item(), rel=0.2)


def test_a_step_of_meta_learning():
    ours, theirs = pair("GRUCell", 3, 2)
    x, seen = rng.normal(size=(4, 3)), []
    sides = [(mt, ours, functional_call), (torch, theirs, torch.func.functional_call)]
    for library, cell, call_with in sides:
        slow = dict(cell.named_parameters())
        inner = (cell(library.tensor(x)) ** 2).sum()
        steps = library.autograd.grad(inner, list(slow.values()), create_graph=True)
        fast = {path: p - 0.3 * g for (path, p), g in zip(slow.items(), steps, strict=True)}
        call_with(cell, fast, library.tensor(x[::-1].copy())).sin().sum().backward()
        seen.append([p.grad for p in cell.parameters()])
    for got, want in zip(*seen, strict=True):
        check(got, want)


def test_generated_methods_mean_what_pytorchs_do():
    x, y = np.array([0.25, 0.5, 0.75]), np.array([0.5, 0.5, -2.0])
    left_out = {"angle", "equal", "nan_to_num", "softmax", "log_softmax"}
    names = [n for n in GENERATED if hasattr(torch.Tensor, n) and n not in left_out]
    assert len(names) > 60
    for name in names:
        inputs = [x + ("cosh" in name), y][: len(getattr(mt, name).rules)]
        inputs = [a > 0.4 for a in inputs] if "bitwise" in name else inputs
        got, want = (getattr(lib.Tensor, name)(*map(lib.tensor, inputs)) for lib in (mt, torch))
        check(got, want)
