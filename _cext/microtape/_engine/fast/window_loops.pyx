"""Convolution and max pooling straight from a view of the windows, which NumPy would first copy.

`windows` is shaped (window height, window width, channels, down, across, batch), as in
ops/networks/windows.py. Each function returns None (or False) when it does not apply, or NumPy
would warn. The caller then takes the general path.
"""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY
from numpy cimport npy_intp

from microtape._engine.fast.buffers cimport (
    SINGLE, float_bytes, forget_float_errors, had_float_error, new_floats, packed_bytes,
)
from microtape._engine.fast.small_products cimport multiply
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.fast.tiles cimport Matrix, Product
from microtape._engine.fast.vectors cimport HAS_WIDE_VECTORS, choose, vectorised

import numpy as np

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    ROW, COLUMN, CHANNEL, DOWN, ACROSS, BATCH  # the axes of `windows`

cdef enum:
    MAX_FILTERS = 32  # with more, the copy is a small part of the work, and BLAS has its threads
    MIN_RUN = 16      # numbers side by side, to fill the vectors
    GROUP = 64        # samples that are pooled together

cdef struct Group:  # one window of several samples
    char* window
    char* winners
    npy_intp* offsets
    npy_intp cells, samples
    bint is_plain


# Convolution. The windows are a matrix with a row for each cell of each channel.

def convolve(cnp.ndarray filters not None, cnp.ndarray windows not None):
    """`filters @ windows`, with a row for each filter."""
    cdef int itemsize = common_itemsize(windows, filters)
    if not suits_tiles(filters, windows, itemsize) or cnp.PyArray_DIM(filters, 1) != cells(windows):
        return None
    cdef Product p
    cdef npy_intp[2] shape = [cnp.PyArray_DIM(filters, 0), places(windows)]
    cdef cnp.ndarray offsets = row_offsets(windows), out = new_floats(2, shape, itemsize)
    cdef npy_intp run = run_length(windows), index
    p.rows, p.inner, p.columns, p.out_columns = shape[0], cells(windows), run, shape[1]
    p.a = Matrix(cnp.PyArray_BYTES(filters), p.inner * itemsize, itemsize, NULL)
    p.b = Matrix(NULL, 0, itemsize, <npy_intp*>cnp.PyArray_DATA(offsets))
    p.adds = False
    forget_float_errors()
    with nogil:
        for index in range(shape[1] // run):
            p.b.start = start_of(windows, index * run)
            multiply(&p, cnp.PyArray_BYTES(out) + index * run * itemsize, itemsize)
    return None if had_float_error() else out


def correlate(cnp.ndarray channels not None, cnp.ndarray windows not None):
    """`channels @ windows.T`, with a row for each of the channels."""
    cdef int itemsize = common_itemsize(windows, channels)
    if not suits_tiles(channels, windows, itemsize):
        return None
    cdef npy_intp count = places(windows), run = run_length(windows), index
    if cnp.PyArray_DIM(channels, 1) != count:
        return None
    cdef Product p
    p.rows, p.inner, p.adds = cells(windows), run, True
    p.columns = p.out_columns = cnp.PyArray_DIM(channels, 0)
    cdef cnp.ndarray offsets = row_offsets(windows)
    cdef cnp.ndarray out = np.zeros((p.rows, p.columns), channels.dtype)
    p.a = Matrix(NULL, 0, itemsize, <npy_intp*>cnp.PyArray_DATA(offsets))
    p.b = Matrix(NULL, itemsize, count * itemsize, NULL)
    forget_float_errors()
    with nogil:
        for index in range(count // run):
            p.a.start = start_of(windows, index * run)
            p.b.start = cnp.PyArray_BYTES(channels) + index * run * itemsize
            multiply(&p, cnp.PyArray_BYTES(out), itemsize)
    return None if had_float_error() else out.T


cdef bint suits_tiles(cnp.ndarray matrix, cnp.ndarray windows, int itemsize) noexcept:
    if not (HAS_WIDE_VECTORS and itemsize and cnp.PyArray_NDIM(matrix) == 2):
        return False
    return cnp.PyArray_DIM(matrix, 0) <= MAX_FILTERS and run_length(windows) >= MIN_RUN


cdef npy_intp run_length(cnp.ndarray windows) noexcept:
    """With a stride of 1, a cell's numbers for a whole row of the image lie side by side."""
    cdef npy_intp batch = cnp.PyArray_DIM(windows, BATCH)
    if cnp.PyArray_STRIDE(windows, ACROSS) == batch * cnp.PyArray_ITEMSIZE(windows):
        return batch * cnp.PyArray_DIM(windows, ACROSS)
    return batch


cdef cnp.ndarray row_offsets(cnp.ndarray windows):
    cdef npy_intp count = cells(windows), channels = cnp.PyArray_DIM(windows, CHANNEL), row
    cdef npy_intp width = cnp.PyArray_DIM(windows, COLUMN)
    cdef cnp.ndarray offsets = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_INTP)
    for row in range(count):
        (<npy_intp*>cnp.PyArray_DATA(offsets))[row] = (
            row // channels // width * cnp.PyArray_STRIDE(windows, ROW)
            + row // channels % width * cnp.PyArray_STRIDE(windows, COLUMN)
            + row % channels * cnp.PyArray_STRIDE(windows, CHANNEL)
        )
    return offsets


# Max pooling. A window whose maximum is NaN or -inf is left to the general path.

def largest(cnp.ndarray windows not None):
    """`windows.max((0, 1))`."""
    cdef int itemsize = window_itemsize(windows)
    if itemsize == 0:
        return None
    cdef cnp.ndarray out = new_floats(4, cnp.PyArray_DIMS(windows) + <int>CHANNEL, itemsize)
    return out if pool(windows, out, None) else None


def add_to_winners(cnp.ndarray windows not None, cnp.ndarray g not None, cnp.ndarray out not None):
    """Share each number of `g` among its window's winners, in `out`: a view like `windows`."""
    cdef int itemsize = common_itemsize(windows, g), axis
    if itemsize == 0 or window_itemsize(out) != itemsize or not cnp.PyArray_ISWRITEABLE(out):
        return False
    for axis in range(6):
        if cnp.PyArray_DIM(out, axis) != cnp.PyArray_DIM(windows, axis):
            return False
        if cnp.PyArray_STRIDE(out, axis) != cnp.PyArray_STRIDE(windows, axis):
            return False
    if cnp.PyArray_SIZE(g) != cnp.PyArray_DIM(windows, CHANNEL) * places(windows):
        return False
    return pool(windows, g, out)


cdef bint pool(cnp.ndarray windows, cnp.ndarray pooled, cnp.ndarray winners) except -1:
    """Fill `pooled` with the maxima; or, given `winners`, share `pooled` out over them."""
    cdef npy_intp* shape = cnp.PyArray_DIMS(windows)
    cdef npy_intp* steps = cnp.PyArray_STRIDES(windows)
    cdef npy_intp itemsize = cnp.PyArray_ITEMSIZE(windows), channel, down, across, left, place
    cdef cnp.ndarray offsets = row_offsets(windows[:, :, :1])
    cdef char* numbers = cnp.PyArray_BYTES(pooled)
    cdef Group group
    group.offsets, group.cells = <npy_intp*>cnp.PyArray_DATA(offsets), cnp.PyArray_SIZE(offsets)
    group.winners, group.is_plain = NULL, True
    for channel in range(shape[<int>CHANNEL]):
        for down in range(shape[<int>DOWN]):
            for across in range(shape[<int>ACROSS]):
                place = channel * steps[<int>CHANNEL] + down * steps[<int>DOWN]
                place, left = place + across * steps[<int>ACROSS], shape[<int>BATCH]
                while left > 0:
                    group.samples = min(<npy_intp>GROUP, left)
                    group.window = cnp.PyArray_BYTES(windows) + place
                    if winners is not None:
                        group.winners = cnp.PyArray_BYTES(winners) + place
                    if itemsize == SINGLE:
                        pool_group(&group, <float*>numbers)
                    else:
                        pool_group(&group, <double*>numbers)
                    numbers += group.samples * itemsize
                    place, left = place + group.samples * itemsize, left - group.samples
    return not had_float_error() and group.is_plain


cdef vectorised pool_group(Group* group, floating* pooled) noexcept nogil:
    cdef floating maxima[GROUP]
    cdef floating shares[GROUP]
    cdef floating* best = pooled if group.winners == NULL else &maxima[0]
    cdef floating* values
    cdef floating* target
    cdef npy_intp samples = group.samples, cell, i
    cdef int is_plain = True
    for i in range(samples):
        best[i] = <floating>-INFINITY
    for cell in range(group.cells):
        values = <floating*>(group.window + group.offsets[cell])
        for i in range(samples):
            is_plain &= values[i] == values[i]
            best[i] = max(best[i], values[i])
    for i in range(samples):
        is_plain &= best[i] > <floating>-INFINITY
    group.is_plain &= is_plain
    if group.winners == NULL:
        return

    values = <floating*>group.window
    for i in range(samples):  # count the winners
        shares[i] = choose(values[i] == best[i], <floating>1, <floating>0)
    for cell in range(1, group.cells):
        values = <floating*>(group.window + group.offsets[cell])
        for i in range(samples):
            shares[i] += choose(values[i] == best[i], <floating>1, <floating>0)
    for i in range(samples):
        shares[i] = pooled[i] / shares[i]
    for cell in range(group.cells):
        values = <floating*>(group.window + group.offsets[cell])
        target = <floating*>(group.winners + group.offsets[cell])
        for i in range(samples):
            target[i] += choose(values[i] == best[i], shares[i], <floating>0)


# The view

cdef int window_itemsize(cnp.ndarray windows) noexcept:
    """That of its floats, if the samples lie side by side; otherwise 0."""
    if not shortcuts_on or cnp.PyArray_NDIM(windows) != 6 or cnp.PyArray_SIZE(windows) == 0:
        return 0
    cdef int itemsize = float_bytes(windows)
    cdef bint is_packed = cnp.PyArray_STRIDE(windows, BATCH) == itemsize
    return itemsize if is_packed or cnp.PyArray_DIM(windows, BATCH) == 1 else 0


cdef int common_itemsize(cnp.ndarray windows, cnp.ndarray other) noexcept:
    return packed_bytes(other) if packed_bytes(other) == window_itemsize(windows) else 0


cdef inline npy_intp cells(cnp.ndarray windows) noexcept:
    return cnp.PyArray_MultiplyList(cnp.PyArray_DIMS(windows), 3)


cdef inline npy_intp places(cnp.ndarray windows) noexcept:
    return cnp.PyArray_MultiplyList(cnp.PyArray_DIMS(windows) + <int>DOWN, 3)


cdef inline char* start_of(cnp.ndarray windows, npy_intp place) noexcept nogil:
    """Where a window begins, for a `place` that is the first sample of one."""
    cdef npy_intp pixel = place // cnp.PyArray_DIM(windows, BATCH)
    cdef npy_intp across = cnp.PyArray_DIM(windows, ACROSS)
    cdef npy_intp down = pixel // across * cnp.PyArray_STRIDE(windows, DOWN)
    return cnp.PyArray_BYTES(windows) + down + pixel % across * cnp.PyArray_STRIDE(windows, ACROSS)
