from cpython.object cimport PyObject

from microtape._engine.tensor.handle cimport Handle

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030E0000  /* from 3.14, a local variable may count only once too */
    #define is_temporary(object) PyUnstable_Object_IsUniqueReferencedTemporary(object)
    #else
    #define is_temporary(object) (Py_REFCNT(object) == 1)
    #endif
    """
    bint is_temporary(PyObject*)


cdef int refuse_lost_write(Handle tensor, str action) except -1
cdef int refuse_lost_call(Handle tensor, str action) except -1
cdef object lost(str action)
