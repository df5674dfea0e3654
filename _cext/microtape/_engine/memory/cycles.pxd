from microtape._engine.core.node cimport Node

cdef void enrol(Node node) noexcept
cdef void hide(Node node) noexcept
cdef void show(Node node) noexcept


cdef inline void unlist(Node node) noexcept:
    if node.lifetime.hidden_at != NULL:
        node.lifetime.hidden_at[0] = node.lifetime.next_hidden
        if node.lifetime.next_hidden != NULL:
            (<Node>node.lifetime.next_hidden).lifetime.hidden_at = node.lifetime.hidden_at
        node.lifetime.hidden_at = NULL
