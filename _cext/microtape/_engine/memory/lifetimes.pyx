"""How long a node's value is kept.

A value is needed while it has holders: a Tensor, a running pass, or an unspent consumer.
Once a pass has spent a consumer, the value is expendable, and goes when its last holder does.
The node itself stays, so that the graph can still be drawn.
"""

cimport cython
cimport numpy as cnp
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport (
    dtype_of, has_array, has_value, input_of, same_value, shape_of,
)
from microtape._engine.memory.freed cimport SMALL_SIZE, freed
from microtape._engine.memory.options cimport bulk_of, drop_options

import math
from collections import deque

cnp.import_array()

cdef enum:
    LARGE_BYTES = 1_000_000  # arrays of this size go at once
    RECENT_PASSES = 8        # smaller ones stay for this many passes


@cython.final
cdef class Recent:
    """Nodes that each lose something once a few more passes have begun."""

    cdef object passes  # a list of weak references for each
    cdef Py_ssize_t sweep_at

    def __cinit__(self):
        self.passes, self.sweep_at = deque([[]]), 1024

    cdef int add(self, object node) except -1:
        cdef list newest = self.passes[-1]
        newest.append(PyWeakref_NewRef(node, None))
        if len(newest) > self.sweep_at:  # the next pass may never come, so drop the dead now
            newest[:] = {ref for ref in newest if ref() is not None}
            self.sweep_at = 1024 + 2 * len(newest)
        return 0

    cdef list advance(self):
        """Begin a new pass, and return the references whose time is up."""
        self.passes.append([])
        return self.passes.popleft() if len(self.passes) > RECENT_PASSES else []


cdef Recent recent_values = Recent()
cdef Recent recent_options = Recent()
cdef Recent recent_segments = Recent()


cdef void hold_all(tuple nodes) noexcept:
    for node in nodes:
        hold(<Node>node)


cdef int spend(Node node) except -1:
    """The node's rules have run for the last time, so it needs its inputs no longer."""
    cdef Node source
    cdef Py_ssize_t position
    if node.is_overwrite:  # to the user it is no op, and later graphs need it again
        return 0
    node.is_spent = node.lifetime.is_expendable = True
    if node.lifetime.holds_inputs:
        node.lifetime.holds_inputs = False
        retire_options(node)
        for position in range(node.arity):
            source = input_of(node, position)
            source.lifetime.is_expendable = True
            release(source)
    return 0


cdef int free_value(Node node) except -1:
    node.data = freed(shape_of(node), dtype_of(node))
    if node.notes is not None:
        node.notes.edits = None
    return 0


cdef int free_if_large(Node node) except -1:
    if has_array(node) and cnp.PyArray_NBYTES(<cnp.ndarray>node.data) >= LARGE_BYTES:
        free_value(node)
    return 0


cdef int retire(Node node) except -1:
    """Nobody can use this node again: let go of its value, and of all that only it held."""
    cdef list unheld = None
    cdef Node source
    cdef Py_ssize_t position
    while True:
        if has_array(node):
            retire_array(node, <cnp.ndarray>node.data)
        elif not node.is_number and has_value(node):
            retire_edits(node)
        if node.lifetime.holds_inputs:
            node.lifetime.holds_inputs = False
            retire_options(node)
            for position in range(node.arity):
                source = input_of(node, position)
                source.lifetime.is_expendable = True
                source.lifetime.holders -= 1
                if source.lifetime.holders == 0:
                    unheld = [] if unheld is None else unheld
                    unheld.append(source)
        if not unheld:
            return 0
        node = unheld.pop()


cdef int retire_array(Node node, cnp.ndarray array) except -1:
    if cnp.PyArray_SIZE(array) <= SMALL_SIZE:
        if cnp.PyArray_BASE(array) != NULL:  # a small view would pin its large base
            node.data = array.copy()
            cnp.PyArray_CLEARFLAGS(<cnp.ndarray>node.data, cnp.NPY_ARRAY_WRITEABLE)
        return 0
    return free_now_or_soon(node, cnp.PyArray_NBYTES(array))


cdef int retire_edits(Node node) except -1:
    """They keep the array that they started from, which is as large as their own would be."""
    return free_now_or_soon(node, math.prod(node.data.shape) * node.data.dtype.itemsize)


cdef int free_now_or_soon(Node node, Py_ssize_t size) except -1:
    cdef bint can_recompute = node.notes is not None and node.notes.segment is not None
    return free_value(node) if size >= LARGE_BYTES or can_recompute else recent_values.add(node)


cdef inline int retire_options(Node node) except -1:
    cdef Py_ssize_t size = 0 if node.options is None else bulk_of(node.options)
    if size >= LARGE_BYTES:
        drop_options(node)
    elif size:
        recent_options.add(node)
    return 0


cdef Node ageing_copy(Node node):
    """A copy for pictures, with no history, that is freed like the rest of a spent graph."""
    cdef Node copy = same_value(node)
    copy.lifetime.is_expendable = True
    retire(copy)
    return copy


cdef int age_segment(object segment) except -1:
    """A spent checkpoint keeps its function for as long as a plain graph would its values."""
    return recent_segments.add(segment)


cdef int age_values() except -1:
    """A new pass begins: free the arrays that have outstayed the recent ones."""
    cdef Node node
    for ref in recent_values.advance():
        node = ref()
        if node is not None and node.lifetime.holders == 0:
            free_value(node)
    for ref in recent_options.advance():
        node = ref()
        if node is not None:
            drop_options(node)
    for ref in recent_segments.advance():
        segment = ref()
        if segment is not None:
            segment.expire()
    return 0
