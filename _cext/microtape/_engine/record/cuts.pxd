from microtape._engine.core.node cimport Node
from microtape._engine.tensor.accumulator cimport Accumulator

cdef Node cut(Node node)
cdef int remember_cuts(Node constant) except -1
cdef Accumulator accumulator_behind(Node node)
