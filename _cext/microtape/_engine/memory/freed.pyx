"""What stands in a node for a value that was freed."""


class FreedValueError(RuntimeError):
    """A value was needed after a backward pass had freed it."""


cdef class Freed:
    """The shape and dtype of an array that is gone."""

    cdef object array(self):
        return None if self.elsewhere is None else self.elsewhere()


cdef Freed freed(tuple shape, object dtype):
    cdef Freed remains = Freed.__new__(Freed)
    remains.shape = shape
    remains.dtype = dtype
    return remains


cdef object freed_error(str subject):
    return FreedValueError(
        f"{subject} was freed by an earlier backward pass. "
        "Give that pass retain_graph=True, or compute inside `with mt.record() as tape:`."
    )
