from cpython.object cimport PyObject

cdef enum:
    SMALL_SIZE = 64  # values of up to this many elements are never freed

# What `memory/` keeps in each node.
cdef struct Lifetime:
    int holders                     # how many still need the value
    unsigned char holds_inputs
    unsigned char is_expendable     # the value may go when its last holder does
    unsigned char options_aged      # it has let go of its bulky options
    unsigned char is_scalar_graph   # it and all its history are single numbers
    PyObject* next_hidden           # its place in the list of nodes that `cycles` has hidden
    PyObject** hidden_at


cdef class Freed:
    cdef readonly tuple shape
    cdef readonly object dtype
    cdef object elsewhere  # a weak reference to the array, if something else has it

    cdef object array(self)


cdef Freed freed(tuple shape, object dtype)
cdef object freed_error(str subject)
