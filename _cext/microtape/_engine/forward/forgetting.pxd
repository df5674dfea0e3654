cimport cython
from libc.stdint cimport uint64_t

from microtape._engine.core.node cimport Node
from microtape._engine.core.plan cimport Plan
from microtape._engine.core.primitive cimport Primitive


@cython.final
cdef class History:
    cdef readonly bint is_wanted  # the caller may differentiate the results
    cdef bint is_open
    cdef public bint keeps_all
    cdef public int suspensions   # how many reverse transforms are running inside the function
    cdef Py_ssize_t allowance     # bytes that may still be kept
    cdef Primitive forgotten      # the op of the nodes that lost their inputs
    cdef Py_ssize_t ops           # how many the function has run
    cdef Node latest              # the result of the last
    cdef uint64_t digest          # of that, if this run was given up
    cdef readonly History unmatched  # a run that was, until this one has come to the same value

    cdef int trim(self, list fresh) except -1


cdef int expect_passes() except -1
cdef int check_history(Plan plan) except -1
