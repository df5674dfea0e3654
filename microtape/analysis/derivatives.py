"""Add derivatives to a Trace, each by a pass that its source runs and records in full."""

import math
import operator
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from microtape.tracing import Tensor
from microtape.tracing.capture import collector_paused
from microtape.tracing.model import Pass, TangentSource, Trace
from microtape.tracing.peeking import is_tensor

MAX_ORDER = 8
MAX_DIFFERENTIATED = 100_000  # nodes, for each lane after the first

Wrt = Tensor | int | Sequence[Tensor | int] | None


@collector_paused()
def differentiated(trace: Trace, order: int = 1, wrt: Wrt = None, mode: Any = "reverse") -> Trace:
    """The user's nodes under their own ids, followed by those of `order` passes."""
    trace = (trace.base or trace).extensible()
    trace.order, trace.wrt = checked_order(order), resolved(trace, wrt)
    trace.mode = checked_mode(mode, trace)
    if not (trace.order and trace.outputs):
        return trace
    if trace.mode == "forward":
        return with_tangents(trace)
    targets = trace.wrt or ([only_leaf(trace)] if trace.order > 1 else [])
    made = add_pass(trace, trace.outputs, trace.wrt)
    for added in range(1, trace.order):
        slope = gradient_in(trace, made, targets[0])
        if slope is None:
            break
        check_size(trace, added)
        made = add_pass(trace, [slope], targets)
    return trace


def with_tangents(trace: Trace) -> Trace:
    """Every pass moves the same way, so a later one takes over the tangents of those before."""
    assert isinstance(trace.source, TangentSource)
    outputs, variables = trace.outputs, trace.wrt or [only_leaf(trace)]
    made = None
    for added in range(trace.order):
        if added:
            check_size(trace, added)
        made = Pass("tangent", added + 1, made, True, outputs, variables)
        trace.passes.append(made)
        trace.source.run_tangent_pass(trace, made)
        outputs = [made.gradients[id] for id in outputs]
    return trace


def check_size(trace: Trace, added: int) -> None:
    if len(trace) > MAX_DIFFERENTIATED:
        raise ValueError(
            f"With order={added} this graph has {len(trace):,} nodes, and a picture "
            f"differentiates at most {MAX_DIFFERENTIATED:,}. "
            f"Use order={added} or a smaller graph."
        )


def add_pass(trace: Trace, outputs: list[int], targets: list[int]) -> Pass:
    is_first = trace.first_pass is None
    made = trace.new_pass("reverse", True, outputs, targets)
    trace.source.run_pass(trace, made, as_last=is_first)
    return made


def gradient_in(trace: Trace, made: Pass, id: int) -> int | None:
    """A node's gradient in a pass. All versions of a leaf share one."""
    versions = [id] if id in trace.detached else [id, *trace.versions.get(id, ())]
    found = next((made.gradients[each] for each in versions if each in made.gradients), None)
    if found is None and made.is_tangent and made.added and made.parent:
        return gradient_in(trace, made.parent, id)
    return found


def lone_variable(trace: Trace, made: Pass) -> int | None:
    """What a forward pass moves, if that is one real number."""
    id, *others = made.targets
    is_one = not others and math.prod(trace.shapes[id]) == 1
    return id if is_one and trace.dtypes[id].kind != "c" else None


def grad_matches(trace: Trace, id: int) -> bool | None:
    """Whether `.grad` holds the first added pass's gradient; None if either is not known."""
    stored = trace.stored.get(id)
    gradient = gradient_in(trace, trace.first_pass, id) if trace.first_pass else None
    value = None if gradient is None else trace.value(gradient)
    if stored is None or stored.grad is None or value is None:
        return None
    precision = float(np.finfo(value.dtype).eps) ** 0.5
    with np.errstate(all="ignore"):  # the real pass may have added in another order
        scale = np.abs(value[np.isfinite(value)]).max(initial=0)
        return np.allclose(stored.grad, value, precision, precision * scale, equal_nan=True)


def is_weighted(trace: Trace, made: Pass) -> bool:
    """Whether a pass starts from a seed other than 1."""
    seeds = (trace.value(id) for id in made.seeds)
    return any(seed is not None and not np.all(seed == 1) for seed in seeds)


def live_leaves(trace: Trace) -> list[int]:
    """One version of each leaf that is not behind a cut."""
    leaves = (id for id in trace.leaves if id not in trace.detached)
    return list({trace.versions.get(id, [id])[0]: id for id in leaves}.values())


def only_leaf(trace: Trace) -> int:
    leaves = live_leaves(trace)
    if len(leaves) == 1:
        return leaves[0]
    names = filter(None, map((trace.former_names | trace.names).get, leaves))
    name = re.sub(r"\.(\d+)", r"[\1]", next(names, "x"))  # a path, as Python would have it
    asked = 'mode="forward"' if trace.mode == "forward" else f"order={trace.order}"
    raise ValueError(
        f"{asked} needs wrt, because this graph has {len(leaves)} leaves. "
        f"Say which one to differentiate by, as in wrt={name}."
    )


def resolved(trace: Trace, wrt: Any) -> list[int]:
    if wrt is None:
        return []
    is_several = hasattr(wrt, "__iter__") and not (
        is_tensor(wrt) or isinstance(wrt, np.ndarray | str)
    )
    return list(dict.fromkeys(id_for(trace, given) for given in (wrt if is_several else [wrt])))


def id_for(trace: Trace, given: Any) -> int:
    if is_tensor(given):
        id = trace.find(given)
        what = f"{repr(given.name) if given.name else 'a tensor'} of shape {tuple(given.shape)}"
    elif isinstance(given, int | np.integer) and not isinstance(given, bool):
        id, what = int(given) if 0 <= given < trace.recorded else None, f"node {given}"
    else:
        raise TypeError(
            f"wrt must be a tensor or a list of tensors, not {type(given).__name__}. "
            "Pass the tensor itself, as in wrt=x."
        )
    if id is None:
        raise ValueError(
            f"wrt is {what}, which is not in this graph: it was not used, or no_grad or NumPy "
            "cut the path. mt.diagnose(output, input) says which."
        )
    if not trace.tracked[id]:
        raise ValueError(
            f"wrt is {what}, which does not require grad. "
            "Make it with requires_grad=True before you compute with it."
        )
    return id


def checked_mode(mode: Any, trace: Trace) -> Literal["reverse", "forward"]:
    if not (isinstance(mode, str) and mode in ("reverse", "forward")):
        raise ValueError(f'mode must be "reverse" or "forward", not {mode!r}.')
    if mode == "forward" and not isinstance(trace.source, TangentSource):
        raise ValueError(
            "mode=\"forward\" needs microtape's own tensors: another library's graph has no "
            "tangents to show. Leave mode out, to see its backward pass."
        )
    return "forward" if mode == "forward" else "reverse"


def checked_order(order: Any) -> int:
    if isinstance(order, bool) or not isinstance(order, int | np.integer):
        hint = "Name a tensor with wrt=x." if is_tensor(order) else "Try order=1."
        raise TypeError(f"order must be a whole number, not {type(order).__name__}. {hint}")
    if not 0 <= order <= MAX_ORDER:
        raise ValueError(
            f"order must be from 0 to {MAX_ORDER}, not {order}: each order is about three times "
            "the size of the last. For the numbers alone, use mt.functional.derivative(f, n)."
        )
    return operator.index(order)
