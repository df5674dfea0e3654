cimport cython

from microtape._engine.node cimport Node


@cython.final
cdef class Mode:
    cdef public bint recording
    cdef public tuple tapes       # the open tapes, or None
    cdef public object scope      # the innermost `mt.scope`, or None
    cdef readonly bint in_rule    # a backward pass is running rules
    cdef Node origin              # the node whose rule is running
    cdef int order                # which derivative that rule belongs to
    cdef Py_ssize_t reads         # how often a value was read as a plain number or array
    cdef Py_ssize_t escapes       # how often that value was tracked
    cdef Mode previous            # what `leave` restores
    cdef object context

    cdef int enter(self) except -1
    cdef int leave(self) except -1


cpdef Mode current_mode()
cdef Mode rule_mode(bint recording)
