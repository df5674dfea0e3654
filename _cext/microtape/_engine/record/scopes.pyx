"""Named blocks: each run of `mt.scope`, and each call of a Module."""

cimport cython
from cpython.ref cimport Py_REFCNT
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.record.call_sites cimport Call, current_call
from microtape._engine.record.serials cimport next_serial
from microtape._engine.tensor.mode cimport Mode, current_mode


@cython.final
cdef class Scope:
    """One run of a named block. Two runs of a block are two scopes."""

    cdef readonly object name
    cdef readonly Scope parent
    cdef readonly object owner     # a weak reference to the Module that opened it, if one did
    cdef readonly object position  # that Module's index, if a Sequential called it directly
    cdef readonly Call call
    cdef readonly int offset
    cdef readonly long long serial
    cdef public dict returned      # if that Module returned a tuple: each tensor's place, by serial

    def __cinit__(self, name, Scope parent, module=None):
        self.call = current_call(&self.offset)  # first, so that serials follow the nesting
        self.name, self.parent, self.serial = name, parent, next_serial()
        if module is None:
            return
        self.owner = PyWeakref_NewRef(module, None)
        cdef Mode mode = current_mode()
        if mode.next_layer is not None and mode.next_layer[1] is module:
            self.position, mode.next_layer = mode.next_layer[0], None

    def __dealloc__(self):  # in a loop, since Python 3.13's trashcan overflows a small stack
        cdef Scope scope = self.parent
        self.parent = None
        while scope is not None and Py_REFCNT(scope) == 1:
            outer, scope.parent = scope.parent, None
            scope, outer = outer, None
