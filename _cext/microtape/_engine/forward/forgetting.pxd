from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive
from microtape._engine.core.plan cimport Plan

cdef Primitive FORGOTTEN

cdef int forget_inputs(Node node) except -1
cdef int refuse_forgotten(Plan plan) except -1
