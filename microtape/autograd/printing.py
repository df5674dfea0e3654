"""Tensors as text, and what to say about an attribute that they lack."""

import numpy as np

from microtape._engine import Node, Tensor, add_method, provide
from microtape.ops.registry import FUNCTIONS

DEFAULT_DTYPES = (np.float64, np.int64, np.bool_)
PYTORCH_HABITS = {
    "clone": "Use .copy().",
    "contiguous": "Leave it out: tensors have no views.",
    "cpu": "Leave it out: tensors always live in main memory.",
    "cuda": "Leave it out: tensors always live in main memory.",
    "device": "Tensors always live in main memory.",
    "dim": "Use .ndim.",
    "double": "Use .astype(float).",
    "float": "Use .astype(float).",
    "grad_fn": "See how it was made with mt.draw(t) or mt.Graph.of(t).",
    "long": "Use .astype(int).",
    "mm": "Use the @ operator.",
    "numel": "Use .size.",
    "permute": "Use .transpose(axes).",
    "t": "Use .T.",
    "to": "Use .astype(dtype); tensors always live in main memory.",
    "unsqueeze": "Use mt.expand_dims(t, axis).",
    "view": "Use .reshape(shape).",
}


def show(tensor: Tensor) -> str:
    node = tensor._node
    assert node.value is not None  # a handle keeps its value
    parts = [np.array2string(node.value, separator=", ", prefix="tensor(")]
    if node.value.size == 0 and node.shape != (0,):
        parts.append(f"shape={node.shape}")
    if node.dtype not in DEFAULT_DTYPES:
        parts.append(f"dtype={node.dtype}")
    if node.name is not None:
        parts.append(f"name={node.name!r}")
    if node.leaf:
        parts.append("requires_grad=True")
    elif node.tracked and node.op is not None:
        parts.append(f"op={node.op.name}")
    return f"tensor({', '.join(parts)})"


def formatted(self: Tensor, spec: str) -> str:
    """`f"{t:.3f}"` formats each element."""
    value = self._node.value
    if not spec or value is None:
        return show(self)
    if value.ndim == 0:
        return format(value.item(), spec)
    return np.array2string(value, separator=", ", formatter={"all": lambda x: format(x, spec)})


def brief(node: Node) -> str:
    """A value in a few characters, for a table."""
    value = node.value
    if value is None or value.ndim > 1 or value.size > 4:
        return f"shape {node.shape}"
    numbers = ", ".join(
        str(x) if isinstance(x, bool) else f"{x:.4g}" for x in value.ravel().tolist()
    )
    return f"[{numbers}]" if value.ndim else numbers


def missing_attribute(tensor: Tensor, name: str) -> AttributeError:
    message = f"{type(tensor).__name__!r} object has no attribute {name!r}"
    if name in PYTORCH_HABITS:
        message += f". {PYTORCH_HABITS[name]}"
    elif name in FUNCTIONS:
        message += f". As in NumPy, it is a function: write mt.{name}(t)."
    elif name.endswith("_") and not name.startswith("_"):
        message += ". Update a tensor with =, += or -=, through .data or under mt.no_grad()."
    return AttributeError(message, name=name, obj=tensor)


def tolist(self: Tensor) -> object:
    """The numbers as nested Python lists."""
    return self.numpy().tolist()


add_method("__format__", formatted)
add_method("tolist", tolist)
provide(repr=show, missing_attribute=missing_attribute)
