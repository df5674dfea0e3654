from microtape._engine.core.node cimport Node

cdef Node unknown(Node like, tuple inputs)
