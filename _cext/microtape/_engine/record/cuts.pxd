from microtape._engine.core.node cimport Node

cdef Node cut(Node node)
cdef int remember_cuts(Node constant) except -1
