"""Reuse the memory of dead nodes, in the order of their addresses.

Without reuse, each step of a scalar model would ask the system for memory. But nodes die in
another order than they were made, so a plain stack is soon shuffled, and each node of the next
graph lies far from the one before. The processor then spends a third of a step waiting for them.
"""

from cpython.object cimport PyObject, PyTypeObject
from libc.string cimport memset

from microtape._engine.core.node cimport Node

cdef extern from "Python.h":
    ctypedef struct Slots "PyTypeObject":
        Py_ssize_t tp_basicsize
        PyObject* (*tp_alloc)(PyTypeObject*, Py_ssize_t) noexcept
        void (*tp_free)(void*) noexcept
    PyObject* fresh_object "_PyObject_GC_New"(PyTypeObject*)
    PyObject* PyObject_Init(PyObject*, PyTypeObject*)
    void PyObject_GC_Del(void*)
    const bint CYTHON_USE_FREELISTS  # off under AddressSanitizer, which must see each node die

cdef enum:
    ROOM = 16384       # nodes, or 3.5 MB
    FEW = 2048         # so many stay in the processor's cache, in whatever order
    NODE_BITS = 7      # a node is larger than 2 ** 7 bytes, so the lowest bits decide nothing
    DIGIT_BITS = 10
    DIGITS = 1 << DIGIT_BITS

cdef PyObject* dead[ROOM]
cdef PyObject* scratch[ROOM]
cdef int count = 0
cdef int in_order = 0  # how many at the bottom of the stack have not moved since the last sort


cdef PyObject* take(PyTypeObject* node_type, Py_ssize_t _items) noexcept:
    """A blank object, which the cycle collector does not know yet."""
    global count, in_order
    cdef Py_ssize_t size = (<Slots*>node_type).tp_basicsize
    cdef PyObject* node
    if count == 0:
        node = fresh_object(node_type)
        if node != NULL:
            memset(node + 1, 0, size - sizeof(PyObject))
        return node
    if count - in_order > FEW + in_order // 2:  # so a sort costs each node a few steps at most
        sort_by_digit(dead, scratch, NODE_BITS)
        sort_by_digit(scratch, dead, NODE_BITS + DIGIT_BITS)
        in_order = count
    count -= 1
    in_order = min(in_order, count)
    memset(dead[count], 0, size)
    return PyObject_Init(dead[count], node_type)


cdef void give_back(void* node) noexcept:
    global count
    if count == ROOM or not CYTHON_USE_FREELISTS:
        PyObject_GC_Del(node)
    else:
        dead[count] = <PyObject*>node
        count += 1


cdef void sort_by_digit(PyObject** source, PyObject** target, int shift) noexcept:
    """One round of a radix sort. The lowest address ends on top of the stack."""
    cdef int places[DIGITS]
    cdef int i, digit, total = 0
    memset(places, 0, sizeof(places))
    for i in range(count):
        places[digit_of(source[i], shift)] += 1
    for digit in range(DIGITS):
        places[digit], total = total, total + places[digit]
    for i in range(count):
        digit = digit_of(source[i], shift)
        target[places[digit]] = source[i]
        places[digit] += 1


cdef inline int digit_of(PyObject* node, int shift) noexcept:
    return (~<size_t>node >> shift) % DIGITS


(<Slots*><PyTypeObject*>Node).tp_alloc = take
(<Slots*><PyTypeObject*>Node).tp_free = give_back
