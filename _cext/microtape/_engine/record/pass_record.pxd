cimport cython

cdef struct Stamp:
    long long owner  # the serial number of a node
    long long made   # and that of its gradient, or of a partial sum of it

cdef struct Log:
    Stamp* stamps
    Py_ssize_t count
    Py_ssize_t room


@cython.final
cdef class PassRecord:
    cdef readonly str kind       # "reverse", or "tangent" for a forward pass
    cdef readonly list outputs   # serial numbers
    cdef readonly list targets   # those that `mt.grad` was asked for, in order
    cdef readonly dict seeds     # by the serial number of each output
    cdef readonly dict replaced  # what hooks returned, by the serial number of their node
    cdef readonly bint filled_grad
    cdef Log gradient_log
    cdef Log sum_log


cdef int add_stamp(Log* log, long long owner, long long made) except -1
