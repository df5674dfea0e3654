from microtape._engine.core.node cimport Node
from microtape._engine.core.walk cimport Walk

cdef bint recorded_step(Walk walk, int index, int position, int target) except -1


cdef inline bint has_number_inputs(Node node) noexcept:
    return node.first.is_number and (node.arity == 1 or node.second.is_number)
