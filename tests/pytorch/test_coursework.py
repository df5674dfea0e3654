"""Derivations and checks of PyTorch's programs, held to PyTorch's own gradients."""

import numpy as np
import pytest

import microtape as mt
from tests.coursework.test_derived_code import results_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
F = torch.nn.functional

PROGRAMS = [
    "F.cross_entropy(F.relu(F.linear(x, w, w[:, 0])), torch.tensor([0, 2, 1, 1]))",
    "(F.softmax(x @ w.transpose(-2, -1) / 3**0.5, dim=-1) @ w).sum(1)",
    "(x - x.mean(0, keepdim=True)) / torch.sqrt(x.var(0, unbiased=False) + 1e-5) * w.std(1)[:3]",
    "torch.sigmoid(x.chunk(3, dim=1)[1]) * torch.tanh(w.chunk(3, 1)[2]).T",
    "torch.cat([x, w], 0).view(-1, 9).permute(1, 0).unsqueeze(0).amax(1)",
    "F.mse_loss(F.leaky_relu(x, 0.2), w[:4].exp(), reduction='sum')",
    "F.log_softmax(F.gelu(x), 0).masked_fill(x > 0, -1.0).clamp(-3, 0) * w.t()[:, :4].t()",
    "F.embedding(torch.tensor([1, 1, 4]), w) * x[torch.tensor([0, 0, 2])].detach() + x[0]",
    "x.max(1).values[0] * w",
    "torch.einsum('ij,kj->ik', x, w).float().pow(2).mean() - torch.stack([x, -x]).logsumexp(0)",
]


def recorded(source):
    torch.manual_seed(0)
    x, w = torch.randn(4, 3, requires_grad=True), torch.randn(5, 3, requires_grad=True)
    with mt.record() as tape:
        y = eval(source)
        loss = y.sin().sum()
        loss.backward()
    return tape, x, w


@pytest.mark.parametrize("source", PROGRAMS)
def test_derived_code_gives_pytorchs_gradients(source):
    tape, x, w = recorded(source)
    derivation = mt.derive(tape)
    found = results_of(derivation.code, derivation.inputs)
    assert "torch" not in derivation.code
    for name, tensor in {"dx": x, "dw": w}.items():
        np.testing.assert_allclose(found[name], tensor.grad.numpy(), 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("torch.special.zeta(x.exp() + 1, 2 + w[:4].exp()).detach() * x + F.mish(x)", "zeta|mish"),
        ("F.cross_entropy(x, torch.tensor([0, 1, 2, 0]), label_smoothing=0.2)", "cross_entropy"),
    ],
)
def test_a_call_that_is_none_of_our_ops_is_named(source, name):
    tape, *_ = recorded(source)
    with pytest.raises(ValueError, match=f"cannot write out ({name})"):
        mt.derive(tape)


def test_gradients_by_hand_are_checked():
    x = torch.tensor([1.0, 2.0, 6.0], requires_grad=True)
    with mt.record():
        mean = x.mean()
        loss = ((x - mean) ** 3).sum()
    direct = 3 * (x.detach() - 3) ** 2
    assert not mt.check_gradients(loss, {x: direct - direct.mean()})
    assert "through mean" in mt.check_gradients(loss, {x: direct})[0].message


def test_pytorch_passes_as_an_engine():
    assert not mt.check_engine(lambda x: torch.tensor(x, requires_grad=True), arrays=True)
