from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive

cdef Node evaluate(Primitive op, tuple inputs, dict options)
