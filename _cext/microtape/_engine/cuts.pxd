from microtape._engine.node cimport Node

cdef Node summarise(Node node)
cdef int remember_cuts(Node constant) except -1
