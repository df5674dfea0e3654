"""Products of small matrices, where NumPy's dispatch costs as much as the arithmetic.

Each returns None when it does not apply or meets a floating-point error, and the caller takes
the general path.
"""

cimport numpy as cnp
from cython cimport floating
from numpy cimport npy_intp

from microtape._engine.core.node cimport array_node, has_array
from microtape._engine.core.primitive cimport MATMUL
from microtape._engine.fast.buffers cimport (
    SINGLE, Routine, float_bytes, new_floats, packed_bytes, routine_of,
)
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.fast.vectors cimport vectorised

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    MAX_MULTIPLICATIONS = 2_000_000  # above these, other threads should run


cdef Node multiply_matrices(Primitive op, Node a, Node b):
    if not (has_array(a) and has_array(b)):
        return None
    cdef cnp.ndarray out = product(op, <cnp.ndarray>a.data, <cnp.ndarray>b.data, False)
    return None if out is None or cnp.PyUFunc_getfperr() else array_node(out)


def affine(Primitive matmul not None, x, weight, bias):
    """`x @ weight.T + bias`."""
    if not (shortcuts_on and matmul.kind == MATMUL and cnp.PyArray_CheckExact(x)):
        return None
    if not (cnp.PyArray_CheckExact(weight) and cnp.PyArray_CheckExact(bias)):
        return None
    return product_plus(matmul, x, weight, bias)


cdef cnp.ndarray product_plus(
    Primitive matmul, cnp.ndarray x, cnp.ndarray weight, cnp.ndarray bias
):
    cdef int itemsize = packed_bytes(bias)
    if bias.ndim != 1 or itemsize != float_bytes(x):
        return None
    cdef cnp.ndarray out = product(matmul, x, weight, True)
    if out is None or out.shape[1] != bias.shape[0]:
        return None
    if itemsize == SINGLE:
        add_to_rows(<float*>out.data, <float*>bias.data, out.shape[0], out.shape[1])
    else:
        add_to_rows(<double*>out.data, <double*>bias.data, out.shape[0], out.shape[1])
    return None if cnp.PyUFunc_getfperr() else out


cdef cnp.ndarray product(Primitive matmul, cnp.ndarray a, cnp.ndarray b, bint transposes):
    """`a @ b`, or `a @ b.T`."""
    cdef int itemsize = float_bytes(a), down = transposes, across = not transposes  # axes of `b`
    cdef Routine routine = routine_of(matmul, itemsize)
    if not (routine.loop != NULL and float_bytes(b) == itemsize and a.ndim == b.ndim == 2):
        return None
    cdef npy_intp rows = a.shape[0], inner = a.shape[1], columns = b.shape[across]
    if inner != b.shape[down] or not 0 < <double>rows * inner * columns <= <int>MAX_MULTIPLICATIONS:
        return None
    cdef npy_intp shape[2]
    shape[:] = [rows, columns]
    cdef cnp.ndarray out = new_floats(2, shape, itemsize)
    if inner == 1 and a.strides[0] == b.strides[across] == itemsize:  # NumPy has no BLAS for this
        if itemsize == SINGLE:
            outer(<float*>a.data, <float*>b.data, <float*>out.data, rows, columns)
        else:
            outer(<double*>a.data, <double*>b.data, <double*>out.data, rows, columns)
        return out

    # NumPy's layout for a generalised ufunc: a batch (of one) first, then each matrix's axes.
    cdef npy_intp lengths[4]
    cdef npy_intp steps[9]
    cdef char* args[3]
    lengths[:] = [1, rows, inner, columns]
    steps[:] = [
        0, 0, 0,
        a.strides[0], a.strides[1], b.strides[down], b.strides[across], columns * itemsize, itemsize
    ]
    args[:] = [a.data, b.data, out.data]
    routine.loop(args, lengths, steps, routine.data)
    return out


cdef vectorised outer(
    floating* column, floating* row, floating* out, npy_intp rows, npy_intp columns
) noexcept nogil:
    cdef npy_intp i, j
    cdef floating zero = 0  # NumPy's sum starts from it, which turns -0 into 0
    for i in range(rows):
        for j in range(columns):
            out[i * columns + j] = zero + column[i] * row[j]


cdef vectorised add_to_rows(
    floating* table, floating* row, npy_intp rows, npy_intp columns
) noexcept nogil:
    cdef npy_intp i, j
    for i in range(rows):
        for j in range(columns):
            table[i * columns + j] += row[j]
