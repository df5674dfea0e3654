from microtape._engine.node cimport Node
from microtape._engine.primitive cimport Primitive

cdef Node apply(Primitive op, tuple inputs, dict options)
cdef Node apply_simple(Primitive op, Node a, Node b)
cdef Node attach(Node out, Primitive op, tuple inputs)
cdef Node cut(Node node)
