from microtape._engine.core.sums cimport Sums

cdef bint recorded_step(Sums sums, int index, int position, int target) except -1
