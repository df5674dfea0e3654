"""On a tape, a rule that raises is named with its own message."""

import pytest

import microtape as mt

torch = pytest.importorskip("torch")


class Unwritten(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        raise KeyError("Nobody wrote this rule.")


@pytest.mark.parametrize("function", [Unwritten.apply, lambda x: torch.igamma(x, torch.ones(3))])
def test_a_diagnosis_gives_the_message_of_the_real_pass(function):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises((KeyError, NotImplementedError)) as raised:
        function(x).sum().backward()
    with mt.record() as tape:
        function(x).sum()
    [finding] = mt.diagnose(tape)
    assert finding.kind == "rule_failed" and str(raised.value) in finding.message


def test_a_reentrant_checkpoint_is_no_finding():
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(3, requires_grad=True)
    with mt.record() as tape:
        checkpoint(torch.sin, x, use_reentrant=True).sum()
    assert mt.diagnose(tape) == []
