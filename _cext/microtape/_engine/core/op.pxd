from microtape._engine.fast.loops cimport Loops


cdef class Primitive(Loops):
    cdef readonly str name
    cdef readonly object forward   # a NumPy function
    cdef readonly tuple rules      # one for each input: a function, None for zero, or LINK
    cdef readonly bint variadic    # any number of inputs, which share one rule
    cdef bint has_all_rules        # none of them is None or LINK

    # What its declaration says of it: see ops/registry.py.
    cdef public bint pure          # it is built in, so it reads nothing but its arguments
    cdef public bint is_elementwise
    cdef public str linear         # in its inputs "jointly", in each "separately", or None
    cdef public object on_complex  # "holomorphic", "direct", an op in its place, or None to refuse
    cdef public bint has_ties      # as of eigenvalues, so part of its result has no derivative
    cdef public str role           # what kind of op it is, for those who draw or explain it
    cdef public object notation    # how they write it
    cdef public str advice         # the remedy to offer when `forward` refuses its inputs


cdef object LINK

cdef Primitive own_primitive(str role, object forward, tuple rules, bint variadic=*)
cdef Primitive refusing(str name, str message)


cdef inline object rule_for(Primitive op, Py_ssize_t position):
    return op.rules[0 if op.variadic else position]
