cimport cython

from microtape._engine.core.node cimport Node
from microtape._engine.tensor.accumulator cimport Accumulator
from microtape._engine.tensor.handle cimport Handle


@cython.final
cdef class Change:
    cdef object tensor    # a weak reference
    cdef Handle version   # on the node that it pointed at
    cdef Node node        # the one whose accumulator is the tensor's
    cdef Accumulator accumulator
    cdef Accumulator copy     # of that accumulator, in a second run

    cdef int undo(self) except -1


cdef int note_change(Handle tensor) except -1
cdef int rewind(Handle tensor, Node version, list changes) except -1
