"""Bulky options, such as an index array, which a spent node must not keep for ever."""

cimport cython
cimport numpy as cnp
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport describe
from microtape._engine.memory.freed cimport SMALL_SIZE, freed_error
from microtape._engine.record.noting cimport notes_of

cnp.import_array()


@cython.final
cdef class SavedOptions:
    """A node refers to this weakly, so whoever holds it decides how long the options stay."""

    cdef dict options
    cdef object __weakref__


cdef dict options_of(Node node):
    if not node.lifetime.options_aged:
        return node.options
    cdef SavedOptions saved_options = saved_options_of(node)
    if saved_options is None:
        raise freed_error(f"The index or other large option of {describe(node)}")
    return saved_options.options


cdef object saved_options_of(Node node):
    cdef SavedOptions saved_options = None
    if node.notes is not None and node.notes.saved_options is not None:
        saved_options = node.notes.saved_options()
    if saved_options is None and bulk_of(node.options):
        saved_options = SavedOptions.__new__(SavedOptions)
        saved_options.options = node.options
        notes_of(node).saved_options = PyWeakref_NewRef(saved_options, None)
    return saved_options


cdef Py_ssize_t bulk_of(object option) except -1:
    """The bytes in an option's arrays and lists, apart from those small enough to stay."""
    cdef Py_ssize_t total = 0
    if cnp.PyArray_Check(option):
        if cnp.PyArray_SIZE(<cnp.ndarray>option) > SMALL_SIZE:
            total = cnp.PyArray_NBYTES(<cnp.ndarray>option)
    elif isinstance(option, dict):
        for item in (<dict>option).values():
            total += bulk_of(item)
    elif isinstance(option, (tuple, list)):
        if len(option) > SMALL_SIZE:
            total = len(option) * sizeof(void*)
        for item in option:
            total += bulk_of(item)
    return total


cdef void drop_options(Node node) noexcept:
    node.lifetime.options_aged = True
    node.options = None
