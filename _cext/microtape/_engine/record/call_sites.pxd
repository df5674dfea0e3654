cimport cython


@cython.final
@cython.no_gc
cdef class Call:
    cdef readonly object code
    cdef readonly Call parent       # None for the code of a module or a notebook cell
    cdef readonly int offset        # the parent's `f_lasti` when it made this call
    cdef int depth
    cdef readonly long long serial  # from the same counter as the nodes'


cdef Call current_call(int* offset)
