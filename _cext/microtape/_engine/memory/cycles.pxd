from microtape._engine.core.node cimport Node

cdef void enrol(Node node) noexcept
cdef void hide(Node node) noexcept
cdef void show(Node node) noexcept


cdef inline void unlist(Node node) noexcept:
    if node.hidden_at != NULL:
        node.hidden_at[0] = node.next_hidden
        if node.next_hidden != NULL:
            (<Node>node.next_hidden).hidden_at = node.hidden_at
        node.hidden_at = NULL
