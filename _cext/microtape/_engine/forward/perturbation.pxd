cimport cython

from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive
from microtape._engine.record.pass_record cimport PassRecord
from microtape._engine.tensor.mode cimport Mode


@cython.final
cdef class Perturbation:
    cdef dict tangents         # by a weak reference to each value: a Tensor or None a direction
    cdef object discard        # removes an entry of those, as its value dies
    cdef Py_ssize_t directions
    cdef bint may_record       # somebody may differentiate the tangents
    cdef bint is_sweep         # its values were computed before it was opened
    cdef PassRecord record

    cdef list results_for(self, Node node, Node links)
    cdef Node attached(self, Node out, Primitive op, tuple inputs, Node origin)
    cdef object find(self, Node node)
    cdef int store(self, Node node, object tangents) except -1
    cdef int visit(self, Node node, Mode outer) except -1
    cdef object push(self, Node node, list entries, Mode mode)
    cdef bint must_record(self, Node node) except -1
    cdef Mode enter_mode(self, Node node, bint recording, Mode outer)
    cdef object kept(self, Node node, list tangents, Mode mode)


cdef tuple OPEN

cdef int carry_tangents(Node out, Mode mode) except -1
