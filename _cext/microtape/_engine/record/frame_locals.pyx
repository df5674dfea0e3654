"""Read the variables of a running function without keeping them alive.

Before Python 3.13, `frame.f_locals` copies them into a dict that stays on the frame. A later
`del data` in that function then frees nothing.
"""

from cpython.ref cimport Py_REFCNT

cdef extern from "frameobject.h":
    ctypedef struct PyFrameObject
    int CO_OPTIMIZED
    void PyFrame_LocalsToFast(PyFrameObject*, int clear)

from types import FrameType


def locals_of(frame):
    """A copy of `frame.f_locals`."""
    if not isinstance(frame, FrameType):
        raise TypeError(f"locals_of takes a frame, not {type(frame).__name__}.")
    code, on_frame = frame.f_code, frame.f_locals
    variables = dict(on_frame)
    is_copy = type(on_frame) is dict and code.co_flags & CO_OPTIMIZED
    # A third reference is a debugger's, or the result of `locals()`, and they still need it.
    if is_copy and Py_REFCNT(on_frame) == 2:
        # Python writes the dict back once, after a trace function. Let it do so while it is whole.
        PyFrame_LocalsToFast(<PyFrameObject*>frame, 0)
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            on_frame.pop(name, None)
    return variables
