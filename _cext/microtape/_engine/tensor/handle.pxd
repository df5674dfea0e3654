cimport cython

from microtape._engine.core.node cimport Node


cdef class Handle:
    cdef Node node
    cdef object owner  # for the result of `.data`: a weak reference to the tensor it writes to
    cdef View view     # if NumPy would have made it a view of another tensor
    cdef unsigned int version         # how often it was updated
    cdef unsigned int direct_version  # the last version that came through no view
    cdef unsigned char missed_update  # one through a view could not reach it
    cdef unsigned char is_detached    # it is the result of `.detach()`
    cdef unsigned char is_unnamed     # and went straight into a `for` loop
    cdef object __weakref__

    cdef int follow_base(self) except -1


@cython.final
cdef class View:
    cdef Handle base
    cdef tuple steps           # how to take it again: (the steps before or None, op, options)
    cdef unsigned int version  # of the base, that it shows
    cdef long long serial      # when it was taken
    cdef bint is_recorded      # its gradient reaches the base
    cdef bint is_of_data       # as with `.data`, its updates reach the base unrecorded


cdef dict services

cdef int point_at(Handle handle, Node node) except -1
cdef bint has_base(Handle tensor) noexcept
cdef int refuse_missed_update(Handle base) except -1
cdef int note_read(Handle handle, str how, bint loses_gradient) except -1
cdef int note_conversion(Handle handle, str how) except -1


cdef inline Node node_in(Handle handle):
    if handle.node is None:
        raise RuntimeError(
            "This tensor has no value, because Tensor.__init__ never ran. Make tensors with "
            "mt.tensor(data); a subclass must call super().__init__(data)."
        )
    if handle.view is not None and handle.view.version != handle.view.base.version:
        handle.follow_base()
    return handle.node


cdef inline Node node_to_read(Handle handle):
    """`node_in`, for those who use its numbers."""
    if handle.missed_update:
        refuse_missed_update(handle)
    elif handle.view is not None and handle.view.base.missed_update:
        refuse_missed_update(handle.view.base)
    return node_in(handle)


cdef inline Node original_of(Node node):
    """The node at which a tensor's gradient arrives, even after an update of its `.data`."""
    return node.first if node.is_overwrite else node
