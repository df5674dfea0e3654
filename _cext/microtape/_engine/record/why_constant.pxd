cimport cython

from microtape._engine.record.call_sites cimport Call

cdef enum Rank:  # a constant with several reasons keeps the last in this list
    WHOLE
    STORED_GRADIENT
    GRADIENT
    UPDATE


@cython.final
cdef class WhyConstant:
    cdef Rank rank
    cdef readonly Call call
    cdef readonly int offset
    cdef readonly str name          # of the op that began it
    cdef readonly str role
    cdef readonly long long source  # the serial number of what was updated or differentiated
    cdef readonly long long target  # and of what it was differentiated by


cdef WhyConstant new_why_constant(Rank rank, Call call, int offset)
