"""Every gradient in a picture is PyTorch's own, and recording changes nothing."""

import random

import numpy as np
import pytest

import microtape as mt
from microtape.analysis.derivatives import differentiated
from microtape.tracing.capture import trace_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from tests.pytorch.twins import check_against_twin, shown_gradient  # noqa: E402


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, g):
        return -ctx.factor * g, None


class SumAndProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a + b, a * b

    @staticmethod
    def backward(ctx, g, h):
        a, b = ctx.saved_tensors
        return g + h * b, g + h * a


class Halve(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, g):
        return g / 2


# These are taken before any tape is open.
reverse, halve, sum_and_product = Reverse.apply, Halve.apply, SumAndProduct.apply


def through_a_view(a, b):
    h = a * 1
    h[1].mul_(b[0])
    return h


def stale_view(a, b):
    h = a + 1
    row = h.t()[2]
    h.add_(b * b)
    return row * b


def filled_buffer(a, b):
    rows = torch.zeros(3, 3)
    first = rows[0]
    for i in range(3):
        rows[i] = a[i] * b[2 - i]
    rows[:, 1] += (first + 1).sin()
    return rows


def hooked(a, b):
    h = a * b
    h.register_hook(lambda g: g.clamp(-0.1, 0.1))
    h.register_hook(lambda g: None)
    return h + a


def cut(a, b):
    with torch.no_grad():
        scale = (a * b).exp()
    return a * scale + (b.round() - b).detach() + b * a.data


def overwritten(a, b):
    h = a + b
    h.data.clamp_(-0.5, 0.5)
    return h * h


def changed_by_numpy(a, b):
    array = np.ones((3, 3), np.float32)
    constant = torch.from_numpy(array)
    h = a + constant
    array *= 3
    return h * (b + constant)


def slope(a, b):
    (g,) = torch.autograd.grad((a.sin() * b).tanh().sum(), a, create_graph=True)
    return g * b


def weighted_slope(a, b):
    y = F.softmax(a @ b, -1)
    return sum(torch.autograd.grad(y, [a, b], b.cos(), create_graph=True))


# Each takes two 3 × 3 tensors, and gives one. These have second derivatives,
SMOOTH = [
    lambda a, b: a + b,
    lambda a, b: 2 - a * b,
    lambda a, b: torch.add(a, b, alpha=0.5),
    lambda a, b: a / (b * b + 1) + 1 / (a**2 + 2),
    lambda a, b: 2 ** a.tanh() + (a * a + 1) ** b.sigmoid(),
    lambda a, b: a @ b.T,
    lambda a, b: a * b[0] + b[:, :1],
    lambda a, b: a - b.mean(0) + a.sum(1, keepdim=True),
    lambda a, b: a.relu() * b.abs(),
    lambda a, b: torch.where(a > b, a.sin(), 0.5),
    lambda a, b: a.clamp(-0.3, 0.4) + torch.maximum(a, b),
    lambda a, b: a.softmax(0) * F.log_softmax(b, -1),
    lambda a, b: torch.cat([a, b], 1).chunk(2, 1)[1] * torch.stack([a, b]).unbind()[0],
    lambda a, b: a.max(1, keepdim=True).values * b.sort(0)[0],
    lambda a, b: a[[0, 0, 2]] * b[torch.tensor([2, 1, 1])],
    lambda a, b: torch.stack([x * y for x, y in zip(a, b, strict=True)]),
    lambda a, b: F.linear(a, b, a[0]) + F.layer_norm(b, (3,)),
    lambda a, b: F.dropout(a, 0.4) + b * torch.randn_like(b),
    lambda a, b: F.gelu(a) * F.silu(b) * F.leaky_relu(a, 0.2),
    lambda a, b: (a.double() * b).float().reshape(9).view(3, 3),
    lambda a, b: torch.einsum("ij,kj->ik", a, b).cumsum(0),
    lambda a, b: F.relu(a - b, inplace=True),
    lambda a, b: a.clone().mul_(b).sub_(1).tanh_(),
    lambda a, b: a.masked_fill(b > 0, 0.3) + b.floor(),
    lambda a, b: F.conv2d(a[None], b[None, None], padding=1)[0],
    lambda a, b: a * F.cross_entropy(b, torch.tensor([0, 2, 1])),
    lambda a, b: reverse(a, 0.7) * b,
    lambda a, b: torch.sub(*SumAndProduct.apply(a, b)),
    through_a_view,
    stale_view,
    filled_buffer,
    cut,
    overwritten,
    changed_by_numpy,
    slope,
    weighted_slope,
]
# and these are only compared at the first order.
OTHERS = [
    hooked,
    lambda a, b: F.scaled_dot_product_attention(*(x[None, None] for x in (a, b, a)))[0, 0],
    lambda a, b: checkpoint(lambda x: F.dropout(x.sin() * b), a, use_reentrant=False),
    lambda a, b: F.batch_norm(a, torch.zeros(3), torch.ones(3), b[0], b[1], training=True),
    lambda a, b: halve(halve(a)) * a + torch.mul(*sum_and_product(a, b)),
]


def random_program(seed, steps, length=7):
    def program():
        choose = random.Random(seed).choice
        values = [torch.randn(3, 3, requires_grad=True) for _ in range(2)]
        for _ in range(length):
            values.append(choose(steps)(values[-1], choose(values)).tanh())
        return (values[-1] * torch.randn(3, 3)).sum(), values

    return program


@pytest.mark.parametrize("step", SMOOTH + OTHERS)
def test_each_kind_of_step(step):
    tape, _, (_, a, _) = check_against_twin(random_program(0, [step], length=1))
    assert mt.draw(tape, order=1, view="overview").svg
    assert len(mt.explain(tape, a).paths) > 0


def test_random_programs():
    for seed in range(60):
        check_against_twin(random_program(seed, SMOOTH + OTHERS), seed, tolerance=1e-3)


@pytest.mark.parametrize("has_tape", [True, False])
def test_second_derivatives_of_random_programs(has_tape):
    known = 0
    for seed in range(30):
        torch.manual_seed(seed)
        program = random_program(seed, SMOOTH, length=3)
        loss, (twin, *_) = program()
        (first,) = torch.autograd.grad(loss, twin, create_graph=True, materialize_grads=True)
        (second,) = torch.autograd.grad(first.sum() + 0 * twin.sum(), twin)
        torch.manual_seed(seed)
        with mt.record() if has_tape else torch.enable_grad() as tape:
            loss, (x, *_) = program()
        if (not has_tape and trace_of(loss).find(x) is None) or not first.any():
            continue
        trace = differentiated(trace_of(tape if has_tape else loss), 2, x)
        np.testing.assert_allclose(shown_gradient(trace, x), first.detach(), 1e-3, 1e-5)
        shown = trace.value(trace.passes[-1].gradients[trace.find(x)])
        if shown is not None:  # a bare graph cannot differentiate the rule of a Function
            known += 1
            np.testing.assert_allclose(shown, second, 1e-3, 1e-5)
    assert known >= 18


def test_a_bare_graph_gives_the_same_gradients():
    for seed in range(40):
        torch.manual_seed(seed)
        loss, values = random_program(seed, SMOOTH + OTHERS[1::2])()
        trace = differentiated(trace_of(loss))
        wanted = torch.autograd.grad(loss, values, materialize_grads=True)
        for value, gradient in zip(values, wanted, strict=True):
            np.testing.assert_allclose(shown_gradient(trace, value), gradient.detach(), 1e-3, 1e-5)
            if trace.find(value) is not None:
                np.testing.assert_array_equal(trace.value(trace.find(value)), value.detach())


def encoder():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 4)
    tokens = torch.randn(2, 5, 16)
    loss = (model(tokens) * torch.randn(16)).mean()
    return loss, [layer.linear1.weight for layer in model.layers]


def recurrent():
    lstm, head = nn.LSTM(4, 8, num_layers=2, dropout=0.3), nn.Linear(8, 3)
    states, (h, c) = lstm(torch.randn(6, 2, 4))
    loss = F.cross_entropy(head(states.mean(0) + h[0] * c[1]), torch.tensor([0, 2]))
    return loss, [*lstm.parameters(), states, h, c]


def packed():
    gru, x = nn.GRU(4, 8), torch.randn(6, 2, 4, requires_grad=True)
    states, _ = gru(nn.utils.rnn.pack_padded_sequence(x, [6, 3]))
    return nn.utils.rnn.pad_packed_sequence(states)[0].square().sum(), [x, *gru.parameters()]


def with_module_hooks():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    model[1].register_full_backward_hook(lambda module, sent, received: (sent[0].relu(),))
    model[2].weight.register_hook(lambda g: g * 0.5)
    model[0].register_forward_hook(lambda module, args, result: result * 2)
    return model(torch.randn(5, 3)).sum(), list(model.parameters())


def sparse_and_mixed():
    table, head = nn.Embedding(9, 4, sparse=True), nn.Linear(4, 2)
    with torch.autocast("cpu", torch.bfloat16):
        loss = head(table(torch.tensor([1, 1, 5]))).float().square().sum()
    return loss, [table.weight, head.weight]


def own_generator():
    x, dice = torch.randn(9, requires_grad=True), torch.Generator().manual_seed(3)
    return (x * torch.bernoulli(x.sigmoid(), generator=dice)).sum(), [x]


def not_a_number():
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    return x.sqrt().round().sum(), [x]  # zero times infinity


def broadcasting_loss():
    x = torch.randn(5, 1, requires_grad=True)
    with pytest.warns(UserWarning, match="target size"):
        return F.mse_loss(x, torch.randn(5)), [x]


def lazy_and_complex():
    layer = nn.LazyLinear(4)
    spectrum = torch.fft.fft(layer(torch.randn(5))) * (1 + 2j)
    return (spectrum.abs() + spectrum.real).sum(), [layer.weight]


def distribution():
    mean = torch.randn(4, requires_grad=True)
    normal = torch.distributions.Normal(mean, mean.exp())
    return normal.log_prob(normal.rsample() * 2).sum(), [mean]


@pytest.mark.parametrize(
    "program",
    [
        *(encoder, recurrent, packed, with_module_hooks, sparse_and_mixed, own_generator),
        *(not_a_number, broadcasting_loss, lazy_and_complex, distribution),
    ],
)
def test_whole_programs(program):
    tape, _, _ = check_against_twin(program, tolerance=1e-4)
    assert mt.draw(tape, order=1).svg
