from microtape._engine.core.op cimport Primitive

cdef int note_failure(Primitive op, tuple inputs, dict options) except -1
