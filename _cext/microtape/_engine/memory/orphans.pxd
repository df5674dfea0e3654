from microtape._engine.tensor.accumulator cimport Accumulator

cdef int age_if_orphaned(Accumulator accumulator) except -1
