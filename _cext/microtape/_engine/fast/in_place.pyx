# cython: boundscheck=False, wraparound=False
"""Add to a partial sum without making a new array, when nothing else can see the old one."""

cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_REFCNT

from microtape._engine.core.node cimport array_node, array_of, has_array
from microtape._engine.fast.slices cimport add_to_slice
from microtape._engine.fast.totals cimport shortcut_add_into
from microtape._engine.memory.options cimport options_of
from microtape._engine.tensor.tensor cimport zeros_like

cnp.import_array()


cdef bint add_in_place(list totals, int index, Node part) except -1:
    return is_private(totals, index) and shortcut_add_into((<Node>totals[index]).data, part)


cdef int add_sparse(list totals, int index, Node consumer, Node gradient) except -1:
    """Touch only the elements that `consumer` read, so a loop over `x[i]` is linear."""
    options = options_of(consumer)
    if totals[index] is None:
        totals[index] = zeros_like(consumer.first)
    elif not is_private(totals, index):
        totals[index] = array_node(array_of(<Node>totals[index]).copy())
    cdef cnp.ndarray buffer = (<Node>totals[index]).data
    if add_to_slice(buffer, options["index"], gradient):
        return 0
    cnp.PyArray_ENABLEFLAGS(buffer, cnp.NPY_ARRAY_WRITEABLE)
    consumer.op.add_into(buffer, array_of(gradient), **options)
    cnp.PyArray_CLEARFLAGS(buffer, cnp.NPY_ARRAY_WRITEABLE)
    return 0


cdef bint is_private(list totals, int index) noexcept:
    cdef PyObject* total = PyList_GET_ITEM(totals, index)
    if Py_REFCNT(<object>total) != 1 or not has_array(<Node>total):
        return False
    cdef PyObject* array = <PyObject*>(<Node>total).data
    return Py_REFCNT(<object>array) == 1 and cnp.PyArray_BASE(<cnp.ndarray>array) == NULL
