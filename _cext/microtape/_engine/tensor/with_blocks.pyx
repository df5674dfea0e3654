"""`with` blocks that close even when the user interrupts.

Python may raise KeyboardInterrupt on entering any Python function, and that includes `__exit__`.
A training loop stopped at that moment would leave the notebook stuck in `no_grad`. Compiled code
is never interrupted unless it asks to be.
"""

from microtape._engine.tensor.mode cimport Mode, current_mode


cdef class Block:
    """A block that a Python subclass ends in `_close`, which must be safe to run twice."""

    def __exit__(self, _kind=None, error=None, _traceback=None):
        try:
            self._close()
        except BaseException:
            self._close()
            raise
        if isinstance(error, Exception):
            self._note_error(error)

    def _note_error(self, error):
        """Hear of the exception that ended the block, which goes on its way."""


cdef class RecordingBlock:
    """A block in which recording is as the subclass's `_recording` says."""

    cdef dict earlier  # a stack for each thread's mode, since one block may serve several

    def __cinit__(self):
        self.earlier = {}

    def __enter__(self):
        cdef Mode mode = current_mode()
        cdef bint recording = self._recording
        self.earlier.setdefault(mode, []).append(mode.recording)
        mode.recording = recording
        return self

    def __exit__(self, *_):
        cdef Mode mode = current_mode()
        cdef list stack = self.earlier[mode]
        mode.recording = stack.pop()
        if not stack:
            del self.earlier[mode]
