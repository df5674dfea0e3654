from microtape._engine.core.node cimport Node

cdef dict options_of(Node node)
cdef object saved_options_of(Node node)
cdef Py_ssize_t bulk_of(object option) except -1
cdef void drop_options(Node node) noexcept
