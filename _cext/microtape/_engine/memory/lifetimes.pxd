from microtape._engine.core.node cimport Node

cdef void hold_all(tuple nodes) noexcept
cdef int spend(Node node) except -1
cdef int free_value(Node node) except -1
cdef int free_if_large(Node node) except -1
cdef int retire(Node node) except -1
cdef Node ageing_copy(Node node)
cdef int age_segment(object segment) except -1
cdef int age_values() except -1


cdef inline void hold(Node node) noexcept:
    node.lifetime.holders += 1


cdef inline void hold_inputs(Node node) noexcept:
    node.lifetime.holds_inputs = True
    hold(node.first)
    if node.arity > 1:
        hold(node.second)
    if node.arity > 2:
        hold_all(node.others)


cdef inline int release(Node node) except -1:
    node.lifetime.holders -= 1
    if node.lifetime.holders == 0 and node.lifetime.is_expendable:
        if node.lifetime.holds_inputs or not node.is_number:
            retire(node)
    return 0
