"""Which call of which Python function is running, so that a node can say where it was made.

A node must not keep a frame, or it would keep all its locals. And an address does not identify a
frame, since the next call reuses it. So each frame carries a `Mark`, which dies with it, in
`f_trace`: the one attribute of a frame that takes any object.
"""

cimport cython
from cpython.object cimport PyObject

from microtape._engine.record.serials cimport next_serial

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyCodeObject:
        int co_flags
    int CO_NEWLOCALS
    PyFrameObject* PyEval_GetFrame()
    int PyFrame_GetLasti(PyFrameObject*)
    object code_of "(PyObject*)PyFrame_GetCode"(PyFrameObject*)

cdef enum:
    MAX_DEPTH = 200   # deeper calls share a parent, so that freeing them never recurses far
    CACHE_SIZE = 251  # a prime, since frames lie at regular addresses

cdef PyObject* cache[CACHE_SIZE]  # marks by their frame's address; each removes itself as it dies


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Call:
    """One run of a Python function."""


@cython.final
@cython.no_gc_clear
@cython.freelist(16)
cdef class Mark:
    """Stands in for the frame's trace function, if a debugger or a coverage tool had set one."""

    cdef Call call
    cdef object tracer
    cdef PyFrameObject* frame  # only ever compared

    def __dealloc__(self):
        if cache[slot_for(self.frame)] == <PyObject*>self:
            cache[slot_for(self.frame)] = NULL

    def __bool__(self):
        return self.tracer is not None  # debuggers ask this before they install or call theirs

    def __call__(self, frame, event, argument):
        cdef Mark mark = self  # Python holds no reference meanwhile, and the tracer may remove it
        if mark.tracer is not None:
            successor = mark.tracer(frame, event, argument)
            if successor is not None and successor is not mark:
                mark.tracer = successor


def current_site():
    """The running call, and the offset of its running instruction."""
    cdef int offset
    call = current_call(&offset)
    return call, offset


cdef Call current_call(int* offset):
    cdef PyFrameObject* frame = PyEval_GetFrame()
    if frame == NULL:
        offset[0] = -1
        return None
    offset[0] = PyFrame_GetLasti(frame)
    cdef PyObject* mark = cache[slot_for(frame)]
    if mark != NULL and (<Mark>mark).frame == frame:
        return (<Mark>mark).call
    return mark_frames(<object>frame)


cdef Call mark_frames(object frame):
    """Go up to the first frame that has a mark, then mark those below it, outermost first."""
    cdef list unmarked = []
    cdef Call call = None
    cdef int offset = -1
    while frame is not None:
        call = marked_call(frame)
        if call is not None:
            offset = PyFrame_GetLasti(<PyFrameObject*>frame)
            break
        unmarked.append(frame)
        frame = frame.f_back if is_function(code_of(<PyFrameObject*>frame)) else None
    for frame in reversed(unmarked):
        call = mark_frame(frame, call, offset)
        offset = PyFrame_GetLasti(<PyFrameObject*>frame)
    return call


cdef Call marked_call(object frame):
    mark = frame.f_trace
    if type(mark) is not Mark or (<Mark>mark).frame != <PyFrameObject*>frame:
        return None
    cache[slot_for(<PyFrameObject*>frame)] = <PyObject*>mark
    return (<Mark>mark).call


cdef Call mark_frame(object frame, Call parent, int offset):
    cdef Call call = Call.__new__(Call)
    if parent is not None and parent.depth == MAX_DEPTH:
        parent, offset = parent.parent, parent.offset
    call.code, call.parent, call.offset = code_of(<PyFrameObject*>frame), parent, offset
    call.depth = 1 if parent is None else parent.depth + 1
    call.serial = next_serial()
    cdef Mark mark = Mark.__new__(Mark)
    mark.call, mark.tracer, mark.frame = call, frame.f_trace, <PyFrameObject*>frame
    frame.f_trace = mark
    cache[slot_for(mark.frame)] = <PyObject*>mark
    return call


cdef inline bint is_function(object code) noexcept:
    return (<PyCodeObject*>code).co_flags & CO_NEWLOCALS


cdef inline unsigned int slot_for(PyFrameObject* frame) noexcept:
    return <unsigned int><size_t>frame % <unsigned int>CACHE_SIZE
