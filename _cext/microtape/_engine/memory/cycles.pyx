"""Hide graphs of single numbers from Python's cycle collector, for a while.

Scanning them again and again would cost more than their backward pass. But a hidden node keeps
alive any cycle that it is part of, as through a recorded `.grad` or a hook. So a node that has an
array in its history is never hidden, and the others are listed, and shown at the next full
collection, or sooner if one of them may be in a cycle.
"""

from cpython.object cimport PyObject

from microtape._engine.core.node cimport input_of
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.tensor.accumulator cimport Accumulator
from microtape._engine.tensor.handle cimport Handle

import gc

cdef extern from "Python.h":
    void PyObject_GC_Track(void*)
    bint PyObject_GC_IsTracked(object)
    Py_ssize_t references_to "Py_REFCNT"(PyObject*)

cdef enum:
    FULL_COLLECTION = 2  # the oldest generation
    MAX_RUNS = 500       # of the collector, for which a node stays hidden
    NODES_A_RUN = 700    # new objects, after which Python runs it

cdef PyObject* newest_hidden = NULL
cdef int runs = 0


cdef void enrol(Node node) noexcept:
    """Make a new node known to the collector."""
    if not PyObject_GC_IsTracked(node):
        PyObject_GC_Track(<void*>node)


cdef void hide(Node node) noexcept:
    """Put that off, for a new node that holds one number."""
    global newest_hidden
    node.lifetime.is_scalar_graph = True
    if not shortcuts_on:
        enrol(node)
        return
    node.lifetime.next_hidden, node.lifetime.hidden_at = newest_hidden, &newest_hidden
    if newest_hidden != NULL:
        (<Node>newest_hidden).lifetime.hidden_at = &node.lifetime.next_hidden
    newest_hidden = <PyObject*>node


cdef void show(Node node) noexcept:
    if node.lifetime.hidden_at != NULL:
        unlist(node)
        enrol(node)


cdef bint any_tied() except -1:
    """Whether a hidden node may be part of a cycle. One that this misses goes later, not never."""
    global runs
    cdef PyObject* node = newest_hidden
    cdef Py_ssize_t seen = 0
    while node != NULL:
        seen += 1
        if references_to(node) and (is_tied(<Node>node) or has_tied_input(<Node>node)):
            return True
        node = (<Node>node).lifetime.next_hidden
    runs -= seen // NODES_A_RUN  # the longer this search, the longer until the next
    return False


cdef inline bint has_tied_input(Node node) except -1:
    for position in range(node.arity):
        if is_tied(input_of(node, position)):
            return True
    return False


cdef inline bint is_tied(Node node) except -1:
    """Nodes point to older nodes, so a cycle needs a user's function or a `.grad` with a why."""
    cdef Accumulator accumulator = node.accumulator
    if node.op is not None and not node.op.pure:
        return True
    if node.notes is not None and node.notes.segment is not None:
        return True
    if accumulator is None:
        return False
    if accumulator.hooks:
        return True
    return accumulator.stored is not None and (<Handle>accumulator.stored).node.op is not None


def show_hidden_nodes(phase, info):
    """Python calls this before and after each run of its collector."""
    global runs
    if phase != "start":
        return
    runs += 1
    cdef bint is_early = info["generation"] < FULL_COLLECTION and shortcuts_on
    if is_early and runs < MAX_RUNS:
        return
    runs = 0
    if is_early and not any_tied():
        return
    cdef PyObject** link = &newest_hidden
    while link[0] != NULL:
        if references_to(link[0]) == 0:  # it is dying, and a weak reference's callback runs
            link = &(<Node>link[0]).lifetime.next_hidden
        else:
            show(<Node>link[0])


gc.callbacks.append(show_hidden_nodes)
