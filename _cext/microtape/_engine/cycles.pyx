"""Show nodes to Python's cycle collector, but only those that can be part of a cycle.

Scanning every node would cost more than the whole backward pass, so `new_node` hides them.
Nodes point only to older nodes, so a cycle has to pass through an account: either its `.grad`
is a recorded gradient, or one of its hooks refers to a tensor.
"""

from microtape._engine.node cimport input_of

cdef extern from "Python.h":
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_Track(void*)


cdef void give_account(Node node, Account account) noexcept:
    node.account = account
    show(node)


cdef int expose(list nodes) except -1:
    """Show these nodes and all that they were made from. Empties the list."""
    cdef Node node
    cdef Py_ssize_t position
    while nodes:
        node = nodes.pop()
        if node is not None and not node.is_exposed:
            node.is_exposed = True
            show(node)
            nodes.append(node.origin)
            for position in range(node.arity):
                nodes.append(input_of(node, position))
    return 0


cdef inline void show(Node node) noexcept:
    if not PyObject_GC_IsTracked(node):
        PyObject_GC_Track(<void*>node)
