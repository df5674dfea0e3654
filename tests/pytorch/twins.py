"""Run a program with a tape and without, and compare all that we show with PyTorch's own."""

import numpy as np
import torch

import microtape as mt
from microtape.analysis.derivatives import differentiated, gradient_in
from microtape.tracing.capture import trace_of


def shown_gradient(trace, tensor):
    id = trace.find(tensor)
    gradient = None if id is None else gradient_in(trace, trace.first_pass, id)
    return np.zeros(tensor.shape) if gradient is None else trace.value(gradient)


def run(program, seed):
    """A program returns its loss, and the tensors whose gradients are to be compared."""
    torch.manual_seed(seed)
    loss, tensors = program()
    for tensor in tensors:
        tensor.retain_grad()
    loss.backward()
    return loss, tensors, torch.get_rng_state()


def check_against_twin(program, seed=0, tolerance=1e-5, gaps=frozenset()):
    twin, twins, dice = run(program, seed)
    with mt.record() as tape:
        loss, tensors, same_dice = run(program, seed)
    trace = differentiated(trace_of(tape))
    assert torch.equal(dice, same_dice) and torch.equal(dice, torch.get_rng_state())
    assert trace.gaps == gaps
    np.testing.assert_array_equal(trace.value(trace.outputs[0]), twin.detach().double())
    for tensor, other in zip(tensors, twins, strict=True):
        assert (tensor.grad is None) == (other.grad is None)
        if other.grad is not None:
            torch.testing.assert_close(tensor.grad, other.grad, rtol=0, atol=0, equal_nan=True)
        wanted = (torch.zeros_like(other) if other.grad is None else other.grad).detach()
        wanted = wanted.to_dense().double()
        scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) or 1e-9
        np.testing.assert_allclose(shown_gradient(trace, tensor), wanted, 0, tolerance * scale)
    return tape, loss, tensors
