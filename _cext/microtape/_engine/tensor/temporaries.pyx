"""Refuse a write into a tensor that nobody can read afterwards, as in `w.detach()[0] = 9`.

In PyTorch that would change `w`, so doing nothing in silence would mislead.
"""

from cpython.ref cimport Py_REFCNT

from microtape._engine.tensor.updates cimport written_to

import sys

from microtape._engine.record.frame_locals import locals_of


cdef int refuse_lost_write(Handle tensor, str action) except -1:
    if is_temporary(<PyObject*>tensor) and written_to(tensor) is tensor:
        raise lost(action)
    return 0


cdef int refuse_lost_call(Handle tensor, str action) except -1:
    """The same for a method."""
    # The one reference may be a bound method's, which `is_temporary` would not accept.
    if Py_REFCNT(tensor) != 1 or written_to(tensor) is not tensor:
        return 0
    frame = sys._getframe()  # the caller's, since compiled code has none
    if not any([value is tensor for value in locals_of(frame).values()]):
        raise lost(action)
    return 0


cdef object lost(str action):
    return RuntimeError(
        f"{action} would be lost: it changes a temporary tensor that has no name. The result of "
        "w.detach() or of an op is separate from w. To change w, write through its .data, as in "
        "w.data[0] = v or w.data.zero_(). To change the result, give it a name first."
    )
