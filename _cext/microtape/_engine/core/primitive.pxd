from numpy cimport npy_intp

# The signature of a NumPy ufunc's inner loop: pointers, lengths, strides, private data.
ctypedef void (*Loop)(char**, const npy_intp*, const npy_intp*, void*) except *

cdef enum Kind:
    GENERAL      # no shortcut: call `forward`
    MATMUL
    ELEMENTWISE  # this and every kind below: float64 in, float64 out, element by element
    NEGATE       # this and every kind below: one operator of C
    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE


cdef class Primitive:
    cdef readonly str name
    cdef readonly object forward
    cdef readonly tuple rules
    cdef readonly bint variadic   # any number of inputs, which share one rule
    cdef public object add_into   # adds a sparse contribution straight into a buffer
    cdef public str advice        # the remedy to offer when `forward` refuses its inputs
    cdef public str role          # what kind of op it is, for those who draw or explain it
    cdef public object notation   # how they write it
    cdef public object on_complex  # "holomorphic", "direct", an op in its place, or None to refuse
    cdef public bint is_elementwise
    cdef public str linear        # in its inputs "jointly", in each "separately", or None
    cdef public bint pure         # the rules are plain formulas, so they can become recipes
    cdef public bint ignores_out  # no rule reads the result, so a pass may free it before them
    cdef public bint edits        # it often changes few elements of an input, or of zeros
    cdef object kernel            # a compiled ufunc that is a shortcut for `forward`
    cdef list recipes
    cdef bint is_ufunc
    cdef bint all_carry           # every rule is a function: none is None or LINK
    cdef Kind kind
    cdef Loop loop
    cdef void* loop_data
    cdef Loop single_loop         # the same for float32, or NULL
    cdef void* single_data


cdef object LINK

cdef Primitive own_primitive(str role, object forward, tuple rules, bint variadic=*)
cdef Primitive refusing(str name, str message)


cdef inline object rule_for(Primitive op, Py_ssize_t position):
    return op.rules[0 if op.variadic else position]
