from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive
from microtape._engine.tensor.handle cimport Handle


cdef class Tensor(Handle):
    pass


cdef Primitive ADD_OP

cpdef Tensor wrap(Node node)
cdef Node node_of(object operand)
cdef Node zeros_like(Node node)
