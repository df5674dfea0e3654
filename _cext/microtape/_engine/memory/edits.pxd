from microtape._engine.core.node cimport Node
from microtape._engine.memory.freed cimport Freed


cdef class Edited(Freed):
    cdef object base        # the array that the first edit changed, or None for zeros
    cdef Edited previous    # the edit before this one, or None
    cdef bytes patches      # what this one wrote
    cdef Py_ssize_t weight  # the bytes that all of them take

    cdef object array(self)


cdef class Viewed(Freed):
    cdef Edited whole
    cdef object forward  # the op that takes the view
    cdef dict options

    cdef object array(self)


cdef int note_edit(Node out) except -1
cdef int note_reading(Node out) except -1
cdef bint is_of_a_version(Node node) noexcept


cdef inline Edited edits_of(Node node):
    return None if node.notes is None else <Edited>node.notes.edits
