cimport cython

from microtape._engine.core.node cimport Node
from microtape._engine.core.plan cimport Plan


@cython.final
cdef class Revisits:
    cdef dict remaining  # for each segment, how many of its nodes the pass has yet to visit
    cdef list restored   # the segments whose values it is using
    cdef list postponed  # a heap of the entries that wait for theirs, newest first

    cdef bint postpones(self, Node node, int index) except -1
    cdef int resume(self, Plan plan) except -1
    cdef int count_visit(self, Node node) except -1


cdef Revisits make_revisits(Plan plan)
