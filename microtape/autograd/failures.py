"""Where the exception that ended a tape was raised: in which op, or else at which line."""

from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from microtape._engine import Node, Primitive, Tensor, failed_node
from microtape.ops.callers import package_of

LIBRARIES = ("microtape", "numpy")


class Attempt(NamedTuple):
    """A node with no value, and the user's instruction that asked for it."""

    node: Node
    code: CodeType
    offset: int


class Failure(NamedTuple):
    attempt: Attempt
    kind: str  # the name of the exception's class
    message: str


def failure_of(error: Exception, last: Attempt | None) -> Failure:
    """`last` is the latest op that raised. A layer may have put its error in other words."""
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    places = [(entry.tb_frame.f_code, entry.tb_lasti) for entry in entries]
    if last is None or (last.code, last.offset) not in places:
        packages = [package_of(entry.tb_frame) for entry in entries]
        users = [i for i, name in enumerate(packages) if name not in LIBRARIES]
        depth = users[-1] if users else 0
        called = entries[depth + 1].tb_frame if "microtape" in packages[depth + 1 :] else None
        last = Attempt(refused_call(called), *places[depth])
    return Failure(last, type(error).__name__, message_of(error))


def message_of(error: Exception) -> str:
    try:
        return str(error)
    except Exception:  # a broken __str__ must not take the place of the user's error
        return ""


def refused_call(frame: FrameType | None) -> Node:
    """A function or layer that refused its tensors before any op ran stands in for the op."""
    if frame is None:
        return failed_node(None, (), None)
    code, variables = frame.f_code, frame.f_locals
    names = code.co_varnames[: code.co_argcount]
    arguments = [variables.get(name) for name in names]
    name = code.co_name
    if name == "__call__" and "self" in variables:
        name, arguments = type(variables["self"]).__name__, list(variables.get("args", ()))
    inputs = tuple(item._node for item in arguments if isinstance(item, Tensor))
    return failed_node(Primitive(name, None, (None,), True) if inputs else None, inputs, None)
