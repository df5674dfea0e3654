cimport cython

from microtape._engine.core.node cimport Node
from microtape._engine.tensor.handle cimport Handle
from microtape._engine.tensor.mode cimport Mode


@cython.final
cdef class Segment:
    cdef readonly str name        # of the function
    cdef readonly Segment parent  # the checkpoint that this one ran in
    cdef object again             # runs the function a second time; None once it has expired
    cdef long long start          # nodes with a higher serial number were made in it
    cdef bint is_rerun            # it is part of a second run
    cdef list made                # while it runs: the tracked nodes so far
    cdef list changes             # and the updates of older tensors
    cdef list members             # weak references to what it made, in order
    cdef dict versions            # weak references to older tensors, and to their nodes then
    cdef list held                # handles that keep the arguments and those versions
    cdef int passes               # how many are using its values now
    cdef object __weakref__

    cdef object run(self, Mode mode, object function)
    cdef int close(self) except -1
    cdef int note_version(self, Handle tensor, Node node) except -1
    cdef list live_members(self)
    cdef int forget(self) except -1
    cdef list rerun(self)
    cdef int restore(self) except -1


cdef list members_of(list made)
cdef bint are_twins(Node node, Node twin) except -1


cdef inline Segment segment_of(Node node):
    return None if node.notes is None else <Segment>node.notes.segment


cdef inline bint follows_from_inputs(Node node) noexcept:
    """A user's own op might draw random numbers, or have effects."""
    return node.is_tracked and node.op.pure and node.op.forward is not None


cdef inline bint is_rerun(Mode mode) noexcept:
    return mode.segment is not None and (<Segment>mode.segment).is_rerun
