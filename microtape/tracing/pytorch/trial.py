"""A small program with a known gradient, by which to judge a PyTorch that we have not tested."""

from typing import Any

import numpy as np

from microtape.tracing.pytorch.library import torch
from microtape.tracing.pytorch.reading import torch_trace
from microtape.tracing.pytorch.torch_recorder import TorchRecorder


def run_trial() -> None:
    """Raises unless a tape and a bare graph are both read rightly."""

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any) -> Any:
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx: Any, g: Any) -> Any:
            return 3 * ctx.saved_tensors[0] ** 2 * g

    cube, layer = Cube.apply, torch.nn.Identity()
    layer.register_full_backward_hook(lambda _, sent, __: (5 * sent[0],))
    x = torch.ones(2, device="cpu", requires_grad=True)
    recorder = TorchRecorder()
    try:
        recorder.open()
        h = layer(cube(x))
        h.register_hook(lambda g: 7 * g)
        doubled = h.clone()
        doubled[0].mul_(2)
        torch.nn.functional.dropout(doubled, 0.0).sum().backward()
    finally:
        recorder.close()
    expect(recorder, x, [210, 105], "Cube")
    expect([("", (cube(x) * x).sum())], x, [4, 4], "multiply")


def expect(y: Any, x: Any, gradient: list[float], op: str) -> None:
    trace = torch_trace(y, {}, surroundings=False).extensible()
    made = trace.new_pass("reverse", True, trace.outputs, [])
    trace.source.run_pass(trace, made, as_last=True)
    found = trace.value(made.gradients[trace.source.versions(x)[-1]])
    is_heard = any(each and each.name == op for each in trace.ops) and trace.gaps <= {"tape"}
    if not (is_heard and np.array_equal(np.asarray(found), gradient)):
        raise ValueError("a graph that differs from the program")
