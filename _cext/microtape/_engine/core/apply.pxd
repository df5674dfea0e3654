from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive

cdef Node apply(Primitive op, tuple inputs, dict options)
cdef int join_graph(Node out) except -1
cdef Node attach(Node out, Primitive op, tuple inputs)
