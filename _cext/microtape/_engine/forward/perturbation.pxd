cimport cython

from microtape._engine.core.mode cimport Mode
from microtape._engine.core.node cimport Node
from microtape._engine.core.pass_record cimport PassRecord
from microtape._engine.forward.forgetting cimport History


@cython.final
cdef class Perturbation:
    cdef dict tangents         # by a weak reference to each value: a Tensor or None a direction
    cdef object discard        # removes an entry of those, as its value dies
    cdef Py_ssize_t directions
    cdef bint may_record       # somebody may differentiate the tangents
    cdef History history       # None if the values were computed before it was opened
    cdef PassRecord record

    cdef object find(self, Node node)
    cdef int store(self, Node node, object tangents) except -1
    cdef bint visit(self, Node node, Mode outer) except -1
    cdef object push(self, Node node, list entries, Mode mode)
    cdef bint must_record(self, Node node, list entries, Mode outer) except -1
    cdef Mode enter_mode(self, Node node, bint recording, Mode outer)
    cdef object kept(self, Node node, Node tangent, Mode mode)


cdef tuple OPEN

cdef int carry_tangents(Node out, Mode mode, bint may_forget) except -1
