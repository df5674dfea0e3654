"""Adding to what an index picks: a slice such as `[:, 8:16]`, or whole rows by their numbers."""

cimport numpy as cnp
from cython cimport floating
from numpy cimport npy_intp

from microtape._engine.fast.buffers cimport (
    SINGLE, dims, float_bytes, itemsize_of, ndim, packed_bytes, start, strides,
)
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.fast.vectors cimport vectorised

import numpy as np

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


def add_to_rows(cnp.ndarray total not None, index, cnp.ndarray parts not None):
    """`np.add.at`, for row numbers such as an embedding's. False leaves that to NumPy."""
    cdef int itemsize = packed_bytes(total)
    if not (shortcuts_on and itemsize and total.ndim > 1 and cnp.PyArray_ISWRITEABLE(total)):
        return False
    if not cnp.PyArray_CheckExact(index) or packed_bytes(parts) != itemsize:
        return False
    if index.dtype != np.intp or (<object>parts).shape != index.shape + (<object>total).shape[1:]:
        return False
    cdef cnp.ndarray numbers = cnp.PyArray_FROM_OF(index, cnp.NPY_ARRAY_CARRAY_RO)
    cdef npy_intp* rows = <npy_intp*>numbers.data
    cdef npy_intp count = total.shape[0], width = cnp.PyArray_SIZE(total) // count, step = itemsize
    cdef npy_intp i
    for i in range(cnp.PyArray_SIZE(numbers)):
        if not -count <= rows[i] < count:
            return False
    cdef char* row
    cdef char* part
    for i in range(cnp.PyArray_SIZE(numbers)):
        row = total.data + (rows[i] + count * (rows[i] < 0)) * width * itemsize
        part = parts.data + i * width * itemsize
        if itemsize == SINGLE:
            add_strided(<float*>row, &step, <float*>part, &step, &width, 1)
        else:
            add_strided(<double*>row, &step, <double*>part, &step, &width, 1)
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
    if axes == 2 and total_strides[1] == part_strides[1] == itemsize:  # no call for each short row
        add_table(total, total_step, part, part_step, lengths[0], lengths[1])
    elif axes > 1:
        for i in range(lengths[0]):
            add_strided(
                total + i * total_step, total_strides + 1, part + i * part_step, part_strides + 1,
                lengths + 1, axes - 1,
            )
    elif total_step == part_step == 1:
        add_table(total, 0, part, 0, 1, lengths[0])
    else:
        for i in range(lengths[0]):
            total[i * total_step] += part[i * part_step]


cdef vectorised add_table(
    floating* total, npy_intp total_step, floating* part, npy_intp part_step, npy_intp rows,
    npy_intp columns,
) noexcept nogil:
    cdef npy_intp row, i
    for row in range(rows):
        for i in range(columns):
            total[row * total_step + i] += part[row * part_step + i]
