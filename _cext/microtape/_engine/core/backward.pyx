"""Two uses of the walk: fill `.grad`, or return gradients."""

cimport numpy as cnp

from microtape._engine.core.apply cimport apply_simple
from microtape._engine.core.call_sites cimport Call, current_call
from microtape._engine.core.mode cimport current_mode
from microtape._engine.core.node cimport Node, array_of, has_value, original_of, same_value
from microtape._engine.core.past cimport GRADIENT, STORED_GRADIENT, Past, new_past
from microtape._engine.core.plan cimport GIVEN, KEPT
from microtape._engine.core.walk cimport Walk
from microtape._engine.memory.orphans cimport age_if_orphaned
from microtape._engine.tensor.account cimport Account
from microtape._engine.tensor.tensor cimport ADD_OP, Tensor, node_of, wrap

import threading

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    Py_ssize_t PyArray_CountNonzero(cnp.ndarray array) except -1

cdef object commit_lock = threading.RLock()
cdef Past STORED = new_past(STORED_GRADIENT, None, 0)


def fill_grads(list outputs not None, list seeds not None, bint retain_graph, bint create_graph):
    """Walk back from `outputs`, then store every gradient, or none."""
    cdef Walk walk = Walk.__new__(Walk)
    if current_mode().segment is not None:
        raise RuntimeError(
            "backward() was called inside mt.checkpoint, which runs its function again, and so "
            "would fill .grad twice. Call it on the checkpoint's result, or use mt.grad."
        )
    walk.prepare([node_of(output) for output in outputs], seeds, KEPT, [], create_graph, False)
    walk.begin(retain_graph)
    walk.mode.enter()
    try:
        walk.run()
        with commit_lock:
            commit(walk)
    finally:
        walk.mode.leave()
    walk.remember()


cdef int commit(Walk walk) except -1:
    cdef list updates = []
    cdef Account account
    cdef Tensor gradient
    cdef Node node, earlier
    cdef Py_ssize_t index, passes, carried
    cdef bint is_recorded = walk.mode.recording
    for index, gradient in walk.results:
        node = <Node>walk.plan.nodes[index]
        account = node.own_account
        if not account.keeps:  # a hook has dropped it meanwhile
            continue
        passes, carried = 1, 0
        if not account.starts_afresh():
            earlier = account.grad_node
            if not has_value(earlier):  # its tensor is gone, and the sum stays unknown
                continue
            # A recorded gradient keeps its graph, even if this pass adds only a constant to it.
            walk.mode.origin, walk.mode.recording = node, is_recorded or earlier.is_tracked
            gradient = wrap(apply_simple(ADD_OP, earlier, gradient.node))
            passes += account.passes
            if (account.is_applied or account.carried) and not is_zero(earlier):
                carried = account.carried + account.is_applied
        updates.append((account, gradient, passes, carried))
    for account, gradient, passes, carried in updates:  # nothing here can fail or be interrupted
        account.store(gradient, passes)
        account.carried, account.is_applied, account.has_had_pass = carried, False, True
        if not gradient.node.is_tracked:
            gradient.node.past = STORED
    for account, _, _, _ in updates:
        age_if_orphaned(account)
    return 0


cdef bint is_zero(Node node) except -1:
    return not (node.number if node.is_number else PyArray_CountNonzero(array_of(node)))


def find_grads(
    list outputs not None, list seeds not None, list inputs not None,
    bint retain_graph, bint create_graph, on_unreached, bint use_hooks=True,
):
    """The gradient for each input. For one that is not reached, `on_unreached(position)`."""
    cdef Walk walk = Walk.__new__(Walk)
    cdef list targets = [original_of(node_of(tensor)) for tensor in inputs]
    cdef Tensor gradient
    walk.prepare([node_of(item) for item in outputs], seeds, GIVEN, targets, create_graph, False)
    cdef list found = [  # asked first, so that a refusal spends nothing
        None if walk.plan.entries[<int>index].found else on_unreached(position)
        for position, index in enumerate(walk.plan.targets)
    ]
    walk.uses_hooks = use_hooks
    walk.begin(retain_graph)
    walk.advance()
    walk.remember()
    cdef dict gradients = dict(walk.results)
    for position, index in enumerate(walk.plan.targets):
        if index in gradients:
            gradient = gradients[index]
            found[position] = wrap(gradient.node if create_graph else same_value(gradient.node))
            if not create_graph:
                (<Tensor>found[position]).node.past = taken(walk.outputs[0], targets[position])
    return found


cdef Past taken(Node output, Node target):
    """The past of a gradient that was not recorded. That of `u.sum()` counts as one of `u`."""
    cdef int offset
    cdef Call call = current_call(&offset)
    cdef Past past = new_past(GRADIENT, call, offset)
    if output.op is not None and output.op.role == "total":
        output = output.first
    past.source, past.target = output.serial, target.serial
    return past
