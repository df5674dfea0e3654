from microtape._engine.node cimport Node
from microtape._engine.primitive cimport Primitive


cdef class Tensor:
    cdef Node node
    cdef object owner  # for the result of `.data`: a weak reference to the tensor it writes to
    cdef object __weakref__


cdef dict services
cdef Primitive ADD_OP

cpdef Tensor wrap(Node node)
cdef Node node_of(object operand)
cdef Node zeros_like(Node node)
