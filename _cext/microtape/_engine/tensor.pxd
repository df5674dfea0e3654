from microtape._engine.handle cimport Handle
from microtape._engine.node cimport Node
from microtape._engine.primitive cimport Primitive


cdef class Tensor(Handle):
    pass


cdef Primitive ADD_OP

cpdef Tensor wrap(Node node)
cdef Node node_of(object operand)
cdef Node zeros_like(Node node)
