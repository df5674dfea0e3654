"""One value in the graph, which never changes, and how long it is kept.

A value is needed while it has holders: a Tensor, a running pass, or an unspent consumer.
Once a pass has spent a consumer, the value is expendable, and goes when its last holder does.
The node itself stays, so that the graph can still be drawn.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_REFCNT
from cpython.weakref cimport PyWeakref_NewRef

from collections import deque

import numpy as np

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cnp.import_array()

cdef enum:
    LARGE_BYTES = 1_000_000  # arrays of this size go at once
    RECENT_PASSES = 8        # smaller ones stay for this many passes

cdef enum:
    MAX_DEPTH = 50  # of nodes that are freeing one another

cdef object FLOAT64 = np.dtype(np.float64)
cdef long long last_serial = 0


class FreedValueError(RuntimeError):
    """A value was needed after a backward pass had freed it."""


@cython.final
cdef class Freed:
    """What is left of an array that is gone."""


@cython.final
cdef class Notes:
    """Facts that few nodes have, kept apart so that the others stay small."""


@cython.final
@cython.freelist(256)
@cython.no_gc_clear  # nodes only point to older nodes, so a cycle can be broken elsewhere
cdef class Node:
    def __dealloc__(self):
        cdef Node source
        cdef Py_ssize_t position
        if self.holds_inputs:
            for position in range(self.arity):
                source = input_of(self, position)
                source.is_expendable |= self.is_expendable
                if Py_REFCNT(source) > 2:  # else it dies with us, and does this in its turn
                    release(source)
        if self.arity:
            drop_ancestors(self)

    @property
    def inputs(self):
        return tuple([input_of(self, position) for position in range(self.arity)])

    @property
    def value(self):
        """A read-only ndarray, or None if it was freed."""
        return None if type(self.data) is Freed else array_of(self)

    @property
    def shape(self):
        return shape_of(self)

    @property
    def dtype(self):
        return dtype_of(self)

    @property
    def name(self):
        return None if self.notes is None else self.notes.name

    @property
    def source(self):
        return None if self.notes is None else self.notes.source

    @source.setter
    def source(self, source):
        notes_of(self).source = source

    @property
    def last_pass(self):
        return None if self.notes is None else self.notes.last_pass

    @property
    def tracked(self):
        return self.is_tracked != 0

    @property
    def leaf(self):
        return self.starts_graph != 0

    @property
    def literal(self):
        return self.is_literal != 0

    @property
    def spent(self):
        return self.is_spent != 0

    @property
    def ghost(self):
        return self.is_ghost != 0

    @property
    def truncated(self):
        return self.is_truncated != 0

    @property
    def no_grad(self):
        return self.from_no_grad != 0

    @property
    def escaped(self):
        return self.has_escaped != 0

    def __str__(self):
        return describe(self)


# Making nodes

cdef Node new_node():
    global last_serial
    cdef Node node = Node.__new__(Node)
    PyObject_GC_UnTrack(<void*>node)  # see cycles.pyx
    last_serial += 1
    node.serial = last_serial
    return node


cdef Node number_node(double number):
    cdef Node node = new_node()
    node.number = number
    node.is_number = True
    return node


cdef Node literal_node(object number):
    cdef Node node = number_node(number)
    node.data = number
    node.is_literal = True
    return node


cdef Node array_node(cnp.ndarray array):
    """Take over an array that nobody else can write to."""
    if cnp.PyArray_NDIM(array) == 0 and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE:
        return number_node(array.item())
    cdef Node node = new_node()
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    node.data = array
    return node


cdef Node same_value(Node node):
    """A constant with no history. Values never change, so the two can share memory."""
    if node.is_number and not node.is_literal:
        return number_node(node.number)
    return array_node(array_of(node))


cdef Freed freed(tuple shape, object dtype):
    cdef Freed remains = Freed.__new__(Freed)
    remains.shape = shape
    remains.dtype = dtype
    return remains


cdef Notes notes_of(Node node):
    if node.notes is None:
        node.notes = Notes.__new__(Notes)
    return node.notes


cdef void set_inputs(Node node, tuple inputs) noexcept:
    node.arity = len(inputs)
    node.first = <Node>inputs[0]
    if node.arity > 1:
        node.second = <Node>inputs[1]
    if node.arity > 2:
        node.others = inputs[2:]


# Reading values

cdef object array_of(Node node):
    cdef cnp.ndarray array
    if has_array(node):
        return node.data
    if not node.is_number:
        raise FreedValueError(
            f"The value of {describe(node)} was freed by an earlier backward pass. "
            "Give that pass retain_graph=True, or compute inside `with mt.record() as tape:`."
        )
    if node.is_literal:
        array = np.array(node.data)
    else:
        array = cnp.PyArray_EMPTY(0, NULL, cnp.NPY_DOUBLE, 0)
        (<double*>cnp.PyArray_DATA(array))[0] = node.number
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef tuple shape_of(Node node):
    return () if node.is_number else node.data.shape


cdef object dtype_of(Node node):
    if node.is_literal:
        return np.dtype(type(node.data))
    return FLOAT64 if node.is_number else node.data.dtype


cdef bint same_shape(Node a, Node b) except -1:
    if has_array(a) and has_array(b):
        return cnp.PyArray_SAMESHAPE(<cnp.ndarray>a.data, <cnp.ndarray>b.data)
    return (a.is_number and b.is_number) or shape_of(a) == shape_of(b)


cdef bint same_dtype(Node a, Node b) except -1:
    if has_array(a) and has_array(b):
        return cnp.PyArray_EquivArrTypes(<cnp.ndarray>a.data, <cnp.ndarray>b.data)
    first, second = dtype_of(a), dtype_of(b)
    return first is second or first == second


cdef str describe(Node node):
    """Point a node out in an error message."""
    if node.is_literal:
        return f"the number {node.data}"
    if node.name is not None:
        return f"{node.name!r} of shape {shape_of(node)}"
    if node.op is not None:
        return f"the result of {node.op.name} of shape {shape_of(node)}"
    return f"a tensor of shape {shape_of(node)}"


# Keeping and freeing values

# One list for each recent pass, of weak references to the nodes whose arrays will go with it.
cdef object recent = deque([[]])
cdef Py_ssize_t sweep_at = 1024


cdef void hold_inputs(Node node) noexcept:
    cdef Py_ssize_t position
    node.holds_inputs = True
    for position in range(node.arity):
        hold(input_of(node, position))


cdef int spend(Node node) except -1:
    """The node's rules have run for the last time, so it needs its inputs no longer."""
    cdef Node source
    cdef Py_ssize_t position
    node.is_spent = node.is_expendable = True
    if node.holds_inputs:
        node.holds_inputs = False
        for position in range(node.arity):
            source = input_of(node, position)
            source.is_expendable = True
            release(source)
    return 0


cdef int free_if_large(Node node) except -1:
    if has_array(node) and cnp.PyArray_NBYTES(<cnp.ndarray>node.data) >= LARGE_BYTES:
        node.data = freed(shape_of(node), dtype_of(node))
    return 0


cdef int retire(Node node) except -1:
    """Nobody can use this node again: let go of its value, and of all that only it held."""
    cdef list unheld = None
    cdef Node source
    cdef Py_ssize_t position
    while True:
        if has_array(node):
            retire_array(node, <cnp.ndarray>node.data)
        if node.holds_inputs:
            node.holds_inputs = False
            for position in range(node.arity):
                source = input_of(node, position)
                source.is_expendable = True
                source.holders -= 1
                if source.holders == 0:
                    unheld = [] if unheld is None else unheld
                    unheld.append(source)
        if not unheld:
            return 0
        node = unheld.pop()


cdef int retire_array(Node node, cnp.ndarray array) except -1:
    global sweep_at
    cdef list newest
    if cnp.PyArray_SIZE(array) <= SMALL_SIZE:
        if cnp.PyArray_BASE(array) != NULL:  # a small view would pin its large base
            node.data = array.copy()
            cnp.PyArray_CLEARFLAGS(<cnp.ndarray>node.data, cnp.NPY_ARRAY_WRITEABLE)
    elif cnp.PyArray_NBYTES(array) >= LARGE_BYTES:
        node.data = freed(shape_of(node), dtype_of(node))
    else:
        newest = recent[-1]
        newest.append(PyWeakref_NewRef(node, None))
        if len(newest) > sweep_at:  # the next pass may never come, so drop the dead now
            newest[:] = {ref for ref in newest if ref() is not None}
            sweep_at = 1024 + 2 * len(newest)
    return 0


cdef int age_values() except -1:
    """A new pass begins: free the arrays that have outstayed the recent ones."""
    cdef Node node
    recent.append([])
    if len(recent) > RECENT_PASSES:
        for ref in <list>recent.popleft():
            node = ref()
            if node is not None and node.holders == 0:
                node.data = freed(shape_of(node), dtype_of(node))
    return 0


cdef int depth = 0
cdef list postponed = []


cdef int drop_ancestors(Node dying) except -1:
    """Free a long chain a few nodes at a time, or it would overflow the C stack.

    Python's own "trashcan" does this too, but since 3.13 only after thousands of levels.
    """
    global depth
    if depth >= MAX_DEPTH:
        postponed.extend((dying.first, dying.second, dying.others, dying.origin, dying.account))
        return 0
    depth += 1
    dying.first = dying.second = dying.origin = None
    dying.others = None
    dying.account = None
    while depth == 1 and postponed:
        postponed.pop()
    depth -= 1
    return 0
