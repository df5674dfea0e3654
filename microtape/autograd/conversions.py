"""Conversions such as `float(t)` and `np.asarray(t)`, which may lose a gradient unseen."""

import math
import opcode
import os
import warnings
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from microtape._engine import Node, Tensor, provide
from microtape.ops.callers import frame_outside, package_of
from microtape.ops.dispatch import PLOTTERS

PERCENT_OPERATOR = bytes([opcode.opmap["BINARY_OP"], 6])  # the bytecode of `a % b`
REMEDY = (
    "Stay in tensors: write mt.stack([a, b]) for np.array([a, b]), assign into mt.zeros(shape) "
    "instead of np.zeros(shape), use mt.exp for math.exp, and t.copy() for mt.tensor(t). If no "
    "gradient should flow, say so with .item(), .numpy() or .detach()."
)
ARGUMENTS: dict[object, str] = {}  # of the transforms that are running, with each one's name


class LostGradientError(RuntimeError):
    """A conversion would have cut the graph, and nobody had asked for that."""


def run_transformed(name: str, arguments: list[Tensor], function: Callable[[], Any]) -> Any:
    """Call a function in which no value that depends on `arguments` may be converted."""
    keys = [variable_of(x._node) for x in arguments]
    try:
        ARGUMENTS.update(dict.fromkeys(keys, name))
        return function()
    except ValueError as error:  # for `array[i] = t`, NumPy puts words of its own over ours
        if isinstance(error.__cause__, LostGradientError):
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise
    finally:
        for key in keys:
            ARGUMENTS.pop(key, None)


def check_conversion(tensor: Tensor, how: str) -> None:
    """The engine calls this for a tracked tensor, while recording."""
    frame = frame_outside("microtape", "numpy")
    if package_of(frame) in PLOTTERS or (how == "float()" and is_formatting(frame)):
        return
    node = tensor._node
    cause = (
        f"{how} takes the numbers out of {node}, which requires grad, so no gradient flows "
        "through the result"
    )
    if package_of(frame) == "scipy" and os.environ.get("SCIPY_ARRAY_API"):
        cause += " (with SCIPY_ARRAY_API set, even scipy.special converts it: unset that)"
    if ARGUMENTS and (transform := transform_behind(node)):
        raise LostGradientError(f"{cause}: {transform} could be wrong. {REMEDY}")
    if not has_gradient_to_lose(node):
        return
    if how == "np.asarray()":
        raise LostGradientError(f"{cause}. {REMEDY}")
    place = frame.f_code.co_filename, frame.f_lineno
    shown = frame.f_globals.setdefault("__warningregistry__", {})
    warnings.warn_explicit(f"{cause}. {REMEDY}", UserWarning, *place, registry=shown)


def check_capture(tensor: Tensor, op: str, start: int) -> None:
    """The same for any reading while the forward function of a user's op runs, since `start`."""
    node = tensor._node
    if transform_behind(node, start) or has_gradient_to_lose(node, start):
        raise LostGradientError(
            f"The forward function of {op} reads {node}, which requires grad but is not "
            "one of its inputs, and so would get no gradient. Pass it as an input, with a rule of "
            "its own. If it is meant to be a constant, read it through .detach()."
        )


def is_formatting(frame: FrameType) -> bool:
    """Whether the frame is evaluating `"%.3f" % t`, which calls float() just as math.exp does."""
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == PERCENT_OPERATOR


def variable_of(node: Node) -> object:
    """All versions of a leaf are one variable."""
    return node.accumulator if node.leaf else node


def transform_behind(node: Node, older_than: float = math.inf) -> str | None:
    """The name of a running transform whose arguments `node` depends on."""
    for each in ancestors(node, through_spent=True):  # a tangent passes a spent node too
        if each.truncated:  # it has forgotten its inputs
            return "forward mode"
        if each.serial < older_than and (name := ARGUMENTS.get(variable_of(each))):
            return name
    return None


def has_gradient_to_lose(node: Node, older_than: float = math.inf) -> bool:
    """Whether a backward pass from `node` could still reach a leaf that somebody has."""
    leaves = (each.accumulator for each in ancestors(node, through_spent=False) if each.leaf)
    return any(leaf and not leaf.retired and leaf.oldest < older_than for leaf in leaves)


def ancestors(node: Node, through_spent: bool) -> Iterator[Node]:
    """The node, and the tracked nodes that it was computed from."""
    waiting, seen = [node], {node}
    while waiting:
        yield (node := waiting.pop())
        if not node.leaf and (through_spent or not node.spent):
            fresh = [source for source in node.inputs if source.tracked and source not in seen]
            seen.update(fresh)
            waiting += fresh


provide(check_conversion=check_conversion, check_capture=check_capture)
