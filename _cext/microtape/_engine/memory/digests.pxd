from libc.stdint cimport uint64_t

from microtape._engine.core.node cimport Node

cdef uint64_t digest_of(Node node) except? 0
