from cpython.object cimport PyTypeObject

cdef void use_free_list(PyTypeObject* node_type) noexcept
