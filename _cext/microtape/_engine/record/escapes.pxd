from microtape._engine.core.node cimport Node


cdef int note_escape(Node node, str how) except -1
