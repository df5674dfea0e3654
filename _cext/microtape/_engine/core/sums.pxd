cimport cython

from microtape._engine.core.mode cimport Mode
from microtape._engine.core.node cimport Node
from microtape._engine.core.plan cimport Entry, Plan


@cython.final
cdef class Sums:
    cdef Plan plan
    cdef list totals       # a Node for each entry, or None while the sum is exactly zero
    cdef bint is_quick     # nobody watches, so the pass may take shortcuts
    cdef bint unrecorded   # nor is it recorded, so sums may be C doubles and change in place
    cdef Mode mode         # that of a recorded backward pass, or None

    cdef Node get(self, int index)
    cdef int set(self, int index, Node total) except -1
    cdef int add(self, int index, Node part) except -1


cdef Sums make_sums(Plan plan, bint is_quick, bint recording)


cdef inline void add_number(Entry* entry, double part) noexcept:
    entry.number = entry.number + part if entry.has_number else part
    entry.has_number = True
