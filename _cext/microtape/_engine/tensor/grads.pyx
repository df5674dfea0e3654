"""Reading and assigning `.grad`, and opening the account that holds it."""

from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.apply cimport identity
from microtape._engine.core.mode cimport Mode, current_mode
from microtape._engine.core.node cimport describe, original_of, same_shape, same_value, shape_of
from microtape._engine.core.past cimport STORED_GRADIENT
from microtape._engine.core.rules cimport in_dtype_of
from microtape._engine.memory.cycles cimport show
from microtape._engine.tensor.handle cimport node_in, services
from microtape._engine.tensor.tensor cimport node_of, wrap, zeros_like
from microtape._engine.tensor.undo cimport note_change
from microtape._engine.tensor.updates cimport conformed

import warnings


cdef object read_grad(Handle tensor):
    cdef Node node = original_of(node_in(tensor))
    cdef Account account = node.own_account
    if account is not None:
        if account.is_stale():
            account.store(wrap(zeros_like(node)) if account.attached else None, 0)
        if account.remains is not None:
            return what_remains(account)
        if account.keeps or account.stored is not None:
            return account.stored
    if node.is_tracked and not node.starts_graph:
        remedy = "Call .retain_grad() on it before backward()."
        if node.second is not None and node.second.past is not None:
            if node.second.past.rank == STORED_GRADIENT:
                remedy = "To update a parameter, write w -= step under no_grad, not w = w - step."
        warnings.warn(
            f".grad is None because {describe(tensor.node)} is an intermediate result, and only "
            f"leaves keep their gradients. {remedy}"
        )
    return None


cdef int assign_grad(Handle tensor, object value) except -1:
    note_change(tensor)
    cdef Account account = original_of(node_in(tensor)).own_account
    if value is None:
        if account is not None:
            account.store(None, 0)
    elif account is None or value is not account.grad:  # `t.grad *= 2` is done
        gradient = wrap(as_gradient(node_of(value), tensor.node))
        claim_account(tensor).store(gradient, 0)
    return 0


cdef Node as_gradient(Node value, Node owner):
    """A node of its own in the shape and dtype of `owner`. It keeps its graph, even in no_grad."""
    cdef Node gradient = conformed(value, owner, "The gradient")
    if not value.is_tracked:
        return gradient
    cdef Mode mode = current_mode()
    cdef bint was_recording = mode.recording
    mode.recording = True
    try:
        fitted = wrap(in_dtype_of(value, owner))
        if not same_shape(value, owner):
            fitted = services["broadcast_to"](fitted, shape_of(owner))
    finally:
        mode.recording = was_recording
    return identity(node_of(fitted))


cdef Account claim_account(Handle tensor):
    """The tensor's account. It becomes this tensor's own, unless a live one has it."""
    note_change(tensor)
    cdef Account account = account_of(original_of(node_in(tensor)))
    if account.holder() is None:
        account.handle = PyWeakref_NewRef(tensor, None)
        if account.remains is not None:
            account.stored, account.remains = what_remains(account), None
    return account


cdef object what_remains(Account account):
    return None if account.remains.value is None else wrap(same_value(account.remains))


cdef Account account_of(Node node):
    if node.own_account is None:
        give_account(node, Account.__new__(Account))
    return node.own_account


cdef void give_account(Node node, Account account) noexcept:
    if account is not None:
        node.own_account, account.newest = account, node.serial
        account.oldest = account.oldest or node.serial
        show(node)  # most cycles pass through an account
