from microtape._engine.core.node cimport Node


cdef class Handle:
    cdef Node node
    cdef object owner  # for the result of `.data`: a weak reference to the tensor it writes to
    cdef object __weakref__


cdef dict services

cdef int point_at(Handle handle, Node node) except -1
cdef int note_read(Handle handle, str how, bint loses_gradient) except -1
cdef int note_conversion(Handle handle, str how) except -1


cdef inline Node node_in(Handle handle):
    if handle.node is None:
        raise RuntimeError(
            "This tensor has no value, because Tensor.__init__ never ran. Make tensors with "
            "mt.tensor(data); a subclass must call super().__init__(data)."
        )
    return handle.node


cdef inline Node original_of(Node node):
    """The node at which a tensor's gradient arrives, even after an update of its `.data`."""
    return node.first if node.is_overwrite else node
