# cython: boundscheck=False, wraparound=False
"""The partial sums of one backward pass."""

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_REFCNT

from microtape._engine.apply cimport apply_simple
from microtape._engine.node cimport array_node, array_of, has_array, number_node
from microtape._engine.shortcuts cimport shortcut_add_into
from microtape._engine.tensor cimport ADD_OP, zeros_like

cnp.import_array()


cdef Sums make_sums(Plan plan, bint unrecorded):
    cdef Sums sums = Sums.__new__(Sums)
    sums.plan, sums.unrecorded = plan, unrecorded
    sums.totals = [None] * len(plan.nodes)
    return sums


@cython.final
cdef class Sums:
    cdef Node get(self, int index):
        if self.plan.entries[index].has_number:
            return number_node(self.plan.entries[index].number)
        return <Node>self.totals[index]

    cdef int set(self, int index, Node total) except -1:
        cdef Entry* entry = &self.plan.entries[index]
        entry.has_number = self.unrecorded and total is not None and total.is_number
        if entry.has_number:
            entry.number = total.number
        else:
            self.totals[index] = total
        return 0

    cdef int add(self, int index, Node part) except -1:
        if self.unrecorded and part.is_number:
            add_number(&self.plan.entries[index], part.number)
        elif self.totals[index] is None:
            self.totals[index] = part
        elif not (
            self.owns(index) and shortcut_add_into((<Node>self.totals[index]).data, part)
        ):
            self.totals[index] = apply_simple(ADD_OP, <Node>self.totals[index], part)
        return 0

    cdef int add_sparse(self, int index, Node consumer, Node gradient) except -1:
        """Touch only the elements that `consumer` read, so a loop over `x[i]` is linear."""
        if self.totals[index] is None:
            self.totals[index] = zeros_like(<Node>self.plan.nodes[index])
        elif not self.owns(index):
            self.totals[index] = array_node(array_of(<Node>self.totals[index]).copy())
        cdef cnp.ndarray buffer = (<Node>self.totals[index]).data
        cnp.PyArray_ENABLEFLAGS(buffer, cnp.NPY_ARRAY_WRITEABLE)
        consumer.op.add_into(buffer, array_of(gradient), **consumer.options)
        cnp.PyArray_CLEARFLAGS(buffer, cnp.NPY_ARRAY_WRITEABLE)
        return 0

    cdef bint owns(self, int index) noexcept:
        """Whether nothing else can see this sum's array, so that it may change in place."""
        cdef PyObject* total = PyList_GET_ITEM(self.totals, index)
        if not self.unrecorded or Py_REFCNT(<object>total) != 1 or not has_array(<Node>total):
            return False
        cdef PyObject* array = <PyObject*>(<Node>total).data
        return Py_REFCNT(<object>array) == 1 and cnp.PyArray_BASE(<cnp.ndarray>array) == NULL
