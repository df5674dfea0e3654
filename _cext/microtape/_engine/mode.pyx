"""Recording state. Each thread has its own."""

cimport cython
from libc.stdint cimport uint64_t

import threading

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState* PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState*)

cdef object per_thread = threading.local()

# Every op asks for the mode, so remember the answer until another thread asks.
cdef uint64_t cached_thread = 0
cdef Mode cached_mode = None


@cython.final
cdef class Mode:
    pass


cpdef Mode current_mode():
    cdef Mode mode = cached_mode
    if cached_thread != PyThreadState_GetID(PyThreadState_Get()):
        mode = getattr(per_thread, "mode", None)
        if mode is None:
            mode = Mode.__new__(Mode)
            mode.recording = True
        install(mode)
    return mode


cdef Mode rule_mode(bint recording):
    cdef Mode mode = Mode.__new__(Mode)
    mode.recording = recording
    mode.in_rule = True
    return mode


cdef Mode swap_mode(Mode mode):
    """Make `mode` this thread's, and return the one to restore afterwards."""
    cdef Mode previous = current_mode()
    install(mode)
    return previous


cdef int install(Mode mode) except -1:
    global cached_thread, cached_mode
    per_thread.mode = mode
    cached_thread = PyThreadState_GetID(PyThreadState_Get())
    cached_mode = mode
    return 0
