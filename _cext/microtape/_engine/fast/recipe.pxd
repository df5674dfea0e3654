cimport cython
from cpython.object cimport PyObject

from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive
from microtape._engine.fast.loops cimport ELEMENTWISE
from microtape._engine.tensor.mode cimport Mode

cdef enum:
    MAX_REGISTERS = 24

cdef enum:
    GRADIENT, OUT, FIRST, SECOND, GIVEN  # the registers that start full, and their count

cdef struct Step:
    PyObject* op   # NULL for a constant
    int first      # the registers that hold the op's inputs
    int second     # -1 if it has only one
    double number  # the constant


@cython.final
cdef class Recipe:
    cdef Step steps[MAX_REGISTERS]    # step i fills register i
    cdef bint is_read[MAX_REGISTERS]  # of the rule's arguments, only these need a simple layout
    cdef list traced                  # the node that each step was read from
    cdef int length
    cdef int result

    cdef double follow_numbers(self, double gradient, Node node) except? -1
    cdef Node follow_blocks(self, Node gradient, Node node)
    cdef Node follow_nodes(self, Node gradient, Node node)


cdef Node quick_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles)
cdef list trace_rules(Primitive op)


cdef inline Recipe recipe_for(Primitive op, Py_ssize_t position):
    if not op.pure or op.kind < ELEMENTWISE:
        return None
    if op.recipes is None:
        op.recipes = trace_rules(op)
    return <Recipe>op.recipes[position]


cdef inline Node given_node(int register, Node gradient, Node node):
    if register == GRADIENT:
        return gradient
    if register == OUT:
        return node
    return node.first if register == FIRST else node.second
