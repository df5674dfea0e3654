cimport numpy as cnp

from microtape._engine.core.node cimport Node

cpdef bint is_basic(object index) except -1
cdef bint add_to_slice(cnp.ndarray total, object index, Node part) except -1
