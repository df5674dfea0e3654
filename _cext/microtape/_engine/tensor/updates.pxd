from microtape._engine.core.node cimport Node
from microtape._engine.tensor.handle cimport Handle

cdef int refuse_view(Handle tensor) except -1
cdef int begin_update(Handle tensor, str action) except -1
cdef int finish_update(Handle tensor, Handle result, str action) except -1
cdef int store(Handle tensor, Node value) except -1
cdef int overwrite(Handle tensor, Node value) except -1
cdef int forget_if_gradient(Handle tensor) except -1
cdef int set_tracked(Handle tensor, object wanted) except -1
cdef Handle written_to(Handle tensor)
cdef Node conformed(Node value, Node like, str what)
