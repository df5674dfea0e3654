cimport cython

from microtape._engine.core.node cimport Node
from microtape._engine.tensor.mode cimport Mode


@cython.final
cdef class Slopes:
    cdef Node node
    cdef Mode mode
    cdef Node probe    # the `g` that its rules were tried on, if they had to be transposed
    cdef dict pulled   # what they made of it, by position
    cdef list handles

    cdef Node times(self, list incoming)
    cdef Node part(self, Py_ssize_t position, Node tangent)
    cdef Node by_rule(self, Py_ssize_t position, Node tangent)
    cdef Node by_op(self, list inputs)
    cdef Node by_transposing(self, list incoming)
    cdef Node pull(self, Py_ssize_t position)
    cdef int check_linear(self, Py_ssize_t position, Node pulled) except -1
    cdef Node fitted(self, Node tangent)


cdef Slopes slopes_of(Node node, Mode mode)
cdef bint carries(Node node, Py_ssize_t position) except -1
