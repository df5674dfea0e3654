from microtape._engine.core.node cimport Node
from microtape._engine.core.primitive cimport Primitive

cdef Node multiply_matrices(Primitive op, Node a, Node b)
