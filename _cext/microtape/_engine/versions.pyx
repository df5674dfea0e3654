"""Updating a tensor. Nodes never change, so each update makes the tensor's next version."""

from microtape._engine.apply cimport attach
from microtape._engine.node cimport (
    array_node, array_of, describe, dtype_of, notes_of, same_dtype, same_shape, same_value,
    set_inputs, shape_of,
)
from microtape._engine.primitive cimport Primitive

import numpy as np

# As in PyTorch, changing an intermediate's numbers unrecorded leaves its gradient's path alone.
cdef Primitive OVERWRITE = Primitive("overwrite", None, (lambda g, out, old: g,))


cdef Account account_of(Node node):
    if node.account is None:
        node.account = Account.__new__(Account)
    return node.account


cdef Node as_leaf(Node node):
    """The version of a constant that requires grad."""
    if dtype_of(node).kind != "f":
        raise TypeError(
            f"Only floats can require grad, but {describe(node)} has dtype {dtype_of(node)}: "
            "whole numbers and booleans have no slope. Give dtype=float, or use .astype(float)."
        )
    cdef Node leaf = as_constant(node)
    leaf.is_tracked = leaf.starts_graph = True
    account_of(leaf).keeps = not leaf.account.stays_null
    if node.since_cut == 1:  # `h.detach().requires_grad_()` still shows its cut
        leaf.op = node.op
        set_inputs(leaf, node.inputs)
    return leaf


cdef Node as_constant(Node leaf):
    cdef Node constant = same_value(leaf)
    constant.account, constant.is_view = leaf.account, leaf.is_view
    return inherit_name(constant, leaf)


cdef Node overwritten(Node old, Node value):
    """The next version of `old` after an unrecorded change, such as an optimizer's step."""
    cdef Node new = same_value(value)
    if old.is_tracked and not old.starts_graph:
        return continued(old, attach(new, OVERWRITE, (old,)))
    new.account = old.account
    new.is_tracked = new.starts_graph = old.is_tracked
    return inherit_name(new, old)


cdef Node continued(Node old, Node result):
    """Make a recorded `result` the next version of `old`. Hooks stay with the old value."""
    cdef Account account = old.account
    if account is not None and old.is_tracked == result.is_tracked:
        result.account = account
        if old.is_tracked:
            old.account = None
            account_of(old).hooks, account.hooks = account.hooks, None
    return inherit_name(result, old)


cdef Node inherit_name(Node new, Node old):
    if old.notes is not None and old.notes.name is not None:
        notes_of(new).name = old.notes.name
    return new


cdef Node conformed(Node value, Node like, str what):
    """A constant `value` in the shape and dtype of `like`. One number fills the whole shape."""
    if same_shape(value, like) and same_dtype(value, like):
        return same_value(value)
    if shape_of(value) not in ((), shape_of(like)):
        raise ValueError(
            f"{what} of {describe(like)} cannot have shape {shape_of(value)}. "
            "Give one number, or an array of the tensor's own shape."
        )
    if not np.can_cast(dtype_of(value), dtype_of(like), "same_kind"):
        raise TypeError(
            f"{what} of {describe(like)} must fit its dtype {dtype_of(like)}, but has dtype "
            f"{dtype_of(value)}. Convert the tensor first, with .astype(float)."
        )
    return array_node(np.full(shape_of(like), array_of(value), dtype_of(like)))
