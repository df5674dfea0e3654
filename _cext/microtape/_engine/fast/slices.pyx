"""Indices such as `[3]` and `[:, 8:16]`, which need no copy and name no element twice."""

cimport numpy as cnp
from cython cimport floating
from numpy cimport npy_intp

from microtape._engine.fast.buffers cimport (
    SINGLE, dims, float_bytes, itemsize_of, ndim, start, strides,
)

cnp.import_array()

cdef enum:
    MAX_ELEMENTS = 262_144  # above these, other threads should run


cpdef bint is_basic(object index) except -1:
    """Whether it holds only Python's own ints, slices of them, None and `...`."""
    if type(index) is not tuple:
        return is_basic_part(index)
    for part in <tuple>index:
        if not is_basic_part(part):
            return False
    return True


cdef inline bint is_basic_part(object part) except -1:
    if type(part) is not slice:
        return is_bound(part) or part is Ellipsis
    cdef slice span = <slice>part
    return is_bound(span.start) and is_bound(span.stop) and is_bound(span.step)


cdef inline bint is_bound(object value) noexcept:
    return value is None or type(value) is int


cdef bint add_to_slice(cnp.ndarray total, object index, Node part) except -1:
    """`total[index] += part`, in a buffer that the caller owns. False leaves that to the op."""
    cdef int itemsize = float_bytes(total)
    if itemsize == 0 or itemsize_of(part) != itemsize or not is_basic(index):
        return False
    picked = total[index]
    if not cnp.PyArray_CheckExact(picked):  # one element, which NumPy has copied out
        picked = total[(*index, ...) if type(index) is tuple else (index, ...)]
    cdef cnp.ndarray view = <cnp.ndarray>picked
    if view.ndim != ndim(part) or cnp.PyArray_SIZE(view) > MAX_ELEMENTS:
        return False
    if not cnp.PyArray_CompareLists(view.shape, dims(part), view.ndim):
        return False
    if itemsize == SINGLE:
        add_strided(
            <float*>view.data, view.strides, <float*>start(part), strides(part),
            view.shape, view.ndim,
        )
    else:
        add_strided(
            <double*>view.data, view.strides, <double*>start(part), strides(part),
            view.shape, view.ndim,
        )
    return True


cdef void add_strided(
    floating* total, npy_intp* total_strides, floating* part, npy_intp* part_strides,
    npy_intp* lengths, int axes,
) noexcept nogil:
    if axes == 0:
        total[0] += part[0]
        return
    cdef npy_intp i, itemsize = sizeof(floating)
    cdef npy_intp total_step = total_strides[0] // itemsize, part_step = part_strides[0] // itemsize
    if axes > 1:
        for i in range(lengths[0]):
            add_strided(
                total + i * total_step, total_strides + 1, part + i * part_step, part_strides + 1,
                lengths + 1, axes - 1,
            )
    elif total_step == part_step == 1:  # the compiler turns this into vector instructions
        for i in range(lengths[0]):
            total[i] += part[i]
    else:
        for i in range(lengths[0]):
            total[i * total_step] += part[i * part_step]
