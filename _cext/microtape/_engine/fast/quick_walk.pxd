from microtape._engine.core.walk cimport Walk

cdef struct NumberSum:  # a partial sum that is one float64
    double total
    bint is_set


cdef class QuickWalk(Walk):
    cdef NumberSum* numbers  # for each entry; NULL unless sums may be C doubles and change in place
    cdef bint is_quick       # nobody watches single contributions

    cdef int take_shortcuts(self) except -1
    cdef int add_number(self, int target, double part) noexcept
