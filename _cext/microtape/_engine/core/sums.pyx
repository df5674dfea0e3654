# cython: boundscheck=False, wraparound=False
"""The partial sums of one backward pass."""

cimport cython

from microtape._engine.core.apply cimport apply_simple
from microtape._engine.core.node cimport number_node
from microtape._engine.fast.in_place cimport add_in_place
from microtape._engine.memory.edits cimport edits_of, note_edit
from microtape._engine.tensor.tensor cimport ADD_OP


cdef Sums make_sums(Plan plan, bint is_quick, bint recording):
    cdef Sums sums = Sums.__new__(Sums)
    sums.plan, sums.is_quick, sums.unrecorded = plan, is_quick, is_quick and not recording
    sums.totals = [None] * len(plan.nodes)
    return sums


@cython.final
cdef class Sums:
    cdef Node get(self, int index):
        if self.plan.entries[index].has_number:
            return number_node(self.plan.entries[index].number)
        return <Node>self.totals[index]

    cdef int set(self, int index, Node total) except -1:
        cdef Entry* entry = &self.plan.entries[index]
        entry.has_number = self.unrecorded and total is not None and total.is_number
        if entry.has_number:
            entry.number = total.number
        else:
            self.totals[index] = total
        return 0

    cdef int add(self, int index, Node part) except -1:
        if self.unrecorded and part.is_number:
            add_number(&self.plan.entries[index], part.number)
        elif self.totals[index] is None:
            self.totals[index] = part
        elif not (self.unrecorded and add_in_place(self.totals, index, part)):
            earlier = <Node>self.totals[index]
            self.totals[index] = apply_simple(ADD_OP, earlier, part)
            if edits_of(part) is not None or edits_of(earlier) is not None:
                note_edit(<Node>self.totals[index])
        return 0
