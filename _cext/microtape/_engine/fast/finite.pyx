# cython: boundscheck=False, wraparound=False
"""Look for a NaN or an infinity, quickly enough to do so in every step of a training loop."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from microtape._engine.core.node cimport array_of, has_value

import numpy as np

cnp.import_array()

ctypedef fused Bits:
    uint32_t
    uint64_t


cdef bint is_finite(Node node) except -1:
    if node.is_number:
        return isfinite(node.number) != 0
    if not has_value(node):  # it was freed
        return True
    cdef cnp.ndarray array = array_of(node)
    cdef char* start = <char*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(array)
    if cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ISNOTSWAPPED(array):
        if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE:
            return not has_full_exponent[uint64_t](start, size, 0x7FFULL << 52, 1ULL << 52)
        if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT:
            return not has_full_exponent[uint32_t](start, size, 0xFFU << 23, 1U << 23)
    return np.isfinite(array).all()


cdef bint has_full_exponent(char* start, Py_ssize_t size, Bits exponent, Bits one) noexcept:
    """NaN and inf have an exponent of all ones, so adding one to it carries into the sign bit.

    With no branch in it, the compiler runs this loop on several numbers at once.
    """
    cdef Bits bits = 0, carries = 0
    cdef Py_ssize_t index
    for index in range(size):
        memcpy(&bits, start + index * sizeof(Bits), sizeof(Bits))
        carries |= (bits & exponent) + one
    return carries >> (8 * sizeof(Bits) - 1)
