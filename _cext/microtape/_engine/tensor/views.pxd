from microtape._engine.core.op cimport Primitive
from microtape._engine.tensor.handle cimport Handle

cdef int note_view(Handle result, Handle source, Primitive op, dict options) except -1
cdef int check_view(Handle tensor) except -1
cdef int write_back(Handle tensor, bint may_record) except -1
cdef int take_again(Handle tensor, bint may_record) except -1
