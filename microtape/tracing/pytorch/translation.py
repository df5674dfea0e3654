"""Some ops of a PyTorch Trace as ours, so that our rules can be written out for them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.autograd.switches import enable_grad
from microtape.ops.registry import FUNCTIONS, PRIMITIVES
from microtape.tracing.capture import trace_of
from microtape.tracing.model import Trace
from microtape.tracing.pytorch.copies import as_array
from microtape.tracing.pytorch.invocation import Invocation, mapped
from microtape.tracing.pytorch.library import torch, unheard
from microtape.tracing.pytorch.vocabulary import TWINS, name_of, stem_of

ALIKE = {"amax": "max", "amin": "min", "permute": "transpose", "chunk": "split"}
RESHAPES = ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "contiguous")
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "var", "std", "logsumexp")


def translated(trace: Trace, ops: list[int], goals: Iterable[int]) -> tuple[Trace, dict[int, int]]:
    """A Trace of the same computation under the same names, and the new id of each node."""
    tensors: dict[int, Any] = {}
    read = {source for id in ops for source in trace.inputs[id]}
    for id in read.union(goals).difference(ops):
        value: Any = trace.value(id)
        is_plain = id in trace.literals
        tensors[id] = value.item() if is_plain else Tensor(value, requires_grad=trace.tracked[id])
    with enable_grad(), unheard():
        for id in ops:
            tensors[id] = checked(trace, id, [tensors[source] for source in trace.inputs[id]])
    tensors = {id: tensor for id, tensor in tensors.items() if isinstance(tensor, Tensor)}
    ours = trace_of(tensors[trace.outputs[0]], {}, beside=tensors.values())
    ids = {id: new for id, tensor in tensors.items() if (new := ours.find(tensor)) is not None}
    ours.names, ours.former_names = (
        {ids[id]: name for id, name in names.items() if id in ids}
        for names in (trace.names, trace.former_names)
    )
    ours.seeds = {ids[id]: seed for id, seed in trace.seeds.items() if id in ids}
    ours.sites = [None] * len(ours)
    for id, new in ids.items():
        ours.sites[new] = trace.sites[id]
    return ours, ids


def checked(trace: Trace, id: int, inputs: list[Any]) -> Tensor:
    """Our op counts as PyTorch's only if it gives the same numbers."""
    op, site, theirs = trace.ops[id], trace.sites[id], trace.value(id)
    assert op is not None
    with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        result = twin_call(trace, id, inputs)
        ours, noise = result._node.value, float(np.finfo(np.float32).eps) ** 0.5
        if theirs is not None and ours is not None and ours.shape == theirs.shape:
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            if np.allclose(ours, theirs, noise, noise * scale, equal_nan=True):
                return result
    if "tape" in trace.gaps:
        raise ValueError(
            "derive needs to see PyTorch's calls. Compute in `with mt.record() as tape:`."
        )
    place = f" on line {site.source.line}" if site else ""
    raise ValueError(
        f"derive cannot write out {op.name}{place}: as it is called there, it is none of "
        "microtape's ops. Write it in plainer ops, or give a wrt that comes after it."
    )


def twin_call(trace: Trace, id: int, inputs: list[Any]) -> Tensor:
    entry, options = trace.source.nodes[id], trace.options.get(id, {})  # type: ignore[attr-defined]
    first, shape, role = inputs[0], trace.shapes[id], trace.roles[id]
    if role == "detach":
        return first.detach()
    if not isinstance(how := entry.how, Invocation) or how.is_own or how.dice:
        raise TypeError("It cannot be run again.")
    name = entry.op.name if entry.op.name in FUNCTIONS else stem_of(name_of(how.function))
    name = ALIKE.get(name) or TWINS.get(name, name)
    rest = [each for each in how.args[1:] if type(each) in (int, float, bool, tuple, list)]
    if "index" in options:
        index = mapped(options["index"], lambda x: as_array(x) if torch.is_tensor(x) else x)
        return first[index] if role == "index" else PRIMITIVES["assign"](*inputs, index=index)
    if role == "cast" or name == "clone" or (name == "dropout" and not how.kwargs["training"]):
        return first if first.dtype.kind == "f" else first.astype(float)
    if name == "einsum":
        return FUNCTIONS[name](how.args[0], *inputs)
    if name in RESHAPES:
        return first.reshape(shape)
    return call(name, inputs, rest, options | how.kwargs, shape, entry.index)


def call(
    name: str, inputs: list[Any], rest: list[Any], given: dict[str, Any], shape: Any, item: int
) -> Any:
    """`rest` are the plain arguments after the first, and `given` the named ones."""
    first = inputs[0]
    axis = given.get("axis", given.get("dim", rest[0] if rest and rest[0] is not True else None))
    match name:
        case "linear":
            product = first @ inputs[1].T
            return product + inputs[2] if inputs[2:] else product
        case "embedding":
            return inputs[1][first._node.value]
        case "transpose" if len(rest) == 2 and given.get("axes") is not None:
            return first.swapaxes(*rest)
        case "swapaxes":
            return first.swapaxes(*rest or (-2, -1))
        case "transpose":
            return first.transpose(*rest)
        case "broadcast_to":
            return FUNCTIONS[name](first, shape)
        case "split":
            axis = given.get("dim", rest[1] if rest[1:] else 0) % first.ndim
            start = item * shape[axis]
            return first[(*[slice(None)] * axis, slice(start, start + shape[axis]))]
        case "concatenate" | "stack":
            return FUNCTIONS[name](inputs, axis=given.get("axis", 0))
        case "softmax" | "log_softmax":
            return FUNCTIONS[name](first, axis=axis)
        case "var" | "std":
            ddof = int(given.get("correction", given.get("unbiased", True)))
            return FUNCTIONS[name](first, axis=axis, ddof=ddof, keepdims=len(shape) == first.ndim)
        case _ if name in REDUCTIONS and not inputs[1:]:
            return FUNCTIONS[name](first, axis=axis, keepdims=len(shape) == first.ndim)
        case "leaky_relu":
            return FUNCTIONS[name](first, given.get("negative_slope", 0.01))
        case "clip":
            low, high = (*rest, None, None)[:2]
            return FUNCTIONS[name](first, given.get("min", low), given.get("max", high))
        case "masked_fill":
            return FUNCTIONS["where"](inputs[1], (*inputs[2:], *rest)[0], first)
    named = {key: given[key] for key in ("reduction", "approximate") if key in given}
    return FUNCTIONS[name](*inputs, **named)
