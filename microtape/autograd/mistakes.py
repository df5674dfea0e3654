"""What to say about common mistakes, where NumPy's or Python's own words would not help."""

import numpy as np

from microtape._engine import Node, Primitive, Tensor, provide
from microtape.ops.registry import FUNCTIONS
from microtape.ops.substitutes import substitute_for
from microtape.ops.translations import advice

OTHER_HABITS = {  # PyTorch's are in ops/translations.py
    "Value": "Use mt.tensor(number, requires_grad=True).",
    "array": "Use mt.tensor(data).",
    "ln": "Use mt.log(t).",
    "value": "Read one number with .item(), or all with .numpy().",
}
BITWISE = {
    "bitwise_and": "& joins masks, and binds before comparisons: write (x > 0) & (x < 1).",
    "bitwise_or": "| joins masks, and binds before comparisons: write (x < 0) | (x > 1).",
    "bitwise_xor": "^ is Python's exclusive or. For a power, write x ** 2.",
}
# The first that fits is raised, so that code which catches NumPy's error catches ours.
ERROR_KINDS = (np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, ValueError, TypeError)


def missing_attribute(tensor: Tensor, name: str) -> AttributeError:
    message = f"{type(tensor).__name__!r} object has no attribute {name!r}"
    if translation := advice("Tensor", name):
        message += f". {translation}"
    elif name in OTHER_HABITS:
        message += f". {OTHER_HABITS[name]}"
    elif name in FUNCTIONS:
        message += f". As in NumPy, it is a function: write mt.{name}(t)."
    elif substitute := substitute_for(name):
        message += f". {substitute}"
    elif name.endswith("_") and not name.startswith("_"):
        message += ". Update a tensor with =, += or -=, through .data or under mt.no_grad()."
    return AttributeError(message, name=name, obj=tensor)


def missing_function(name: str) -> AttributeError:
    message = f"module 'microtape' has no attribute {name!r}"
    if translation := advice("torch", name) or advice("Tensor", name) or substitute_for(name):
        message += f". {translation}"
    elif name in OTHER_HABITS:
        message += f". {OTHER_HABITS[name]}"
    elif name in np.__all__ and isinstance(getattr(np, name), type | float):
        message += f". Use NumPy's: np.{name}."
    return AttributeError(message, name=name)


def called_size() -> TypeError:
    return TypeError(f"As in NumPy, .size is the number of elements. {advice('Tensor', 'size')}")


def failed_op(error: Exception, op: Primitive, inputs: tuple[Node, ...]) -> Exception:
    """The error of a forward function, with the op and its inputs named."""
    names = " and ".join(map(str, inputs[:4])) + (" and more" if len(inputs) > 4 else "")
    kind = next((kind for kind in ERROR_KINDS if isinstance(error, kind)), OverflowError)
    return kind(f"{op.name} cannot take {names}: {cause_and_remedy(error, op, inputs)}")


def cause_and_remedy(error: Exception, op: Primitive, inputs: tuple[Node, ...]) -> str:
    complaint = str(error).strip().rstrip(".")
    if op.name in BITWISE and isinstance(error, TypeError):
        return f"it needs booleans or whole numbers. {BITWISE[op.name]}"
    if op.name == "getitem" and not inputs[0].shape:
        return (
            "it is one number, and has no items. Read it with .item(). If it came from "
            "mt.grad(y, x), that is the gradient itself: leave out the [0]."
        )
    if op.name in ("getitem", "assign") and "out of bounds" in complaint:
        return f"{complaint}. Items count from 0, so the last is at size - 1."
    if complaint.startswith("Integers to negative"):
        return "a negative power of a whole number is not whole. Use floats, as in t ** -1.0."
    if complaint.startswith("operands could not be broadcast") and op.advice:
        complaint = "their shapes do not broadcast"
    elif complaint.startswith("matmul: Input operand"):
        is_number = not all(node.shape for node in inputs)
        complaint = "a single number is no matrix" if is_number else "their inner lengths differ"
    if op.advice is not None and isinstance(error, ValueError):
        return f"{complaint}. {op.advice}"
    return f"{complaint}."


provide(missing_attribute=missing_attribute, called_size=called_size, failed_op=failed_op)
