"""Shortcuts for small float64 values, where NumPy's dispatch costs more than the arithmetic.

Each returns None (or False) when it does not apply, and the caller takes the general path.
That includes every floating-point error, even one left over from earlier, so NumPy's warnings
stay as they are.
"""

cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.math cimport fabs, isfinite
from numpy cimport npy_intp

from microtape._engine.core.mode cimport current_mode
from microtape._engine.core.node cimport array_node, number_node
from microtape._engine.core.primitive cimport ELEMENTWISE, MATMUL
from microtape._engine.fast.buffers cimport STEP, dims, empty, flat_size, is_float64, ndim, start
from microtape._engine.fast.switch cimport shortcuts_on

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    MAX_ELEMENTS = 32_768         # above these, dispatch is negligible and NumPy frees the GIL
    MAX_MULTIPLICATIONS = 2_000_000


cdef Node shortcut(Primitive op, Node a, Node b):
    """The value of `op(a)` or `op(a, b)`."""
    cdef double number
    if not shortcuts_on:
        return None
    if op.kind == MATMUL:
        return multiply_matrices(op, a, b)
    if op.kind < ELEMENTWISE:
        return None
    if a.is_number and (b is None or b.is_number):
        if a.is_literal and (b is None or b.is_literal):  # the result may be an int
            return None
        number = on_numbers(op, a.number, 0 if b is None else b.number)
        # Plain arithmetic can only have underflowed if its result is tiny.
        if (op.kind == ELEMENTWISE or fabs(number) < DBL_MIN) and cnp.PyUFunc_getfperr():
            if op.kind == ELEMENTWISE or not current_mode().in_rule:  # where NumPy is silent
                return None
        return number_node(number) if isfinite(number) else None
    return map_one(op, a) if b is None else map_two(op, a, b)


cdef double loop_on_numbers(Primitive op, double a, double b) except? -1:
    cdef double result
    cdef npy_intp count = 1
    cdef char* args[3]
    cdef npy_intp steps[3]
    if len(op.rules) == 1:
        args[0], args[1] = <char*>&a, <char*>&result
        steps[0] = steps[1] = STEP
    else:
        args[:] = [<char*>&a, <char*>&b, <char*>&result]
        steps[:] = [STEP, 0, STEP]
    op.loop(args, &count, steps, op.loop_data)
    return result


cdef bint ends_with_shape(Node wide, Node row) noexcept:
    """Whether `row` has the shape of the last axes of `wide`, as a bias does."""
    cdef int axis, extra = ndim(wide) - ndim(row)
    if extra < 0:
        return False
    for axis in range(ndim(row)):
        if dims(row)[axis] != dims(wide)[extra + axis]:
            return False
    return True


cdef bint is_column_of(Node wide, Node column) noexcept:
    """Whether `column` is `wide` with a last axis of 1, as keepdims=True leaves it."""
    cdef int axis, last = ndim(wide) - 1
    if ndim(column) != last + 1 or dims(column)[last] != 1:
        return False
    for axis in range(last):
        if dims(column)[axis] != dims(wide)[axis]:
            return False
    return True


cdef Node map_one(Primitive op, Node a):
    cdef npy_intp count = flat_size(a)
    if not 0 < count <= MAX_ELEMENTS:
        return None
    cdef Node out = empty(ndim(a), dims(a))
    cdef char* args[2]
    cdef npy_intp steps[2]
    args[:] = [start(a), start(out)]
    steps[:] = [STEP, STEP]
    op.loop(args, &count, steps, op.loop_data)
    return None if cnp.PyUFunc_getfperr() else out


cdef Node map_two(Primitive op, Node a, Node b):
    """Treat the wider operand as a table, and the other as a table, row, column or number."""
    cdef npy_intp size_a = flat_size(a), size_b = flat_size(b)
    if not (0 < size_a <= MAX_ELEMENTS and 0 < size_b <= MAX_ELEMENTS):
        return None
    cdef bint a_is_wide = size_a > size_b or (size_a == size_b and ndim(a) >= ndim(b))
    cdef Node wide = a if a_is_wide else b
    cdef Node narrow = b if a_is_wide else a
    cdef npy_intp size = max(size_a, size_b), columns, column_step = STEP, row_step = 0
    if narrow.is_number:
        columns, column_step = size, 0
    elif ends_with_shape(wide, narrow):
        columns = min(size_a, size_b)
    elif is_column_of(wide, narrow):
        columns, column_step, row_step = dims(wide)[ndim(wide) - 1], 0, STEP
    else:
        return None

    cdef Node out = empty(ndim(wide), dims(wide))
    cdef int w = 0 if a_is_wide else 1, n = 1 - w
    cdef char* args[3]
    cdef npy_intp steps[3]
    cdef npy_intp row
    steps[w], steps[n], steps[2] = STEP, column_step, STEP
    for row in range(size // columns):
        args[w] = start(wide) + row * columns * STEP
        args[n] = start(narrow) + row * row_step
        args[2] = start(out) + row * columns * STEP
        op.loop(args, &columns, steps, op.loop_data)
    return None if cnp.PyUFunc_getfperr() else out


cdef Node multiply_matrices(Primitive op, Node a, Node b):
    if not (is_float64(a) and is_float64(b) and ndim(a) == ndim(b) == 2):
        return None
    cdef npy_intp rows = dims(a)[0], inner = dims(a)[1], columns = dims(b)[1]
    if inner != dims(b)[0] or not 0 < <double>rows * inner * columns <= <int>MAX_MULTIPLICATIONS:
        return None
    cdef npy_intp* a_steps = cnp.PyArray_STRIDES(<cnp.ndarray>a.data)
    cdef npy_intp* b_steps = cnp.PyArray_STRIDES(<cnp.ndarray>b.data)
    cdef npy_intp shape[2]
    cdef npy_intp lengths[4]
    cdef npy_intp steps[9]
    cdef char* args[3]
    shape[:] = [rows, columns]
    cdef Node out = empty(2, shape)
    # NumPy's layout for a generalised ufunc: a batch (of one) first, then each matrix's axes.
    lengths[:] = [1, rows, inner, columns]
    steps[:] = [0, 0, 0, a_steps[0], a_steps[1], b_steps[0], b_steps[1], columns * STEP, STEP]
    args[:] = [start(a), start(b), start(out)]
    op.loop(args, lengths, steps, op.loop_data)
    return None if cnp.PyUFunc_getfperr() else out


cdef Node shortcut_sum(Node wide, Node like):
    """Sum the leading axes of `wide` away, leaving the shape of `like`."""
    cdef npy_intp size = flat_size(wide), columns = flat_size(like), row
    if not shortcuts_on or size == 0 or columns == 0 or not ends_with_shape(wide, like):
        return None
    cdef double* parts = <double*>start(wide)
    if like.is_number:
        return number_node(sum_by_halves(parts, size))
    cdef Node out = array_node(cnp.PyArray_ZEROS(ndim(like), dims(like), cnp.NPY_DOUBLE, 0))
    for row in range(size // columns):
        add_row(<double*>start(out), parts + row * columns, columns)
    return out


cdef double sum_by_halves(double* parts, npy_intp count) noexcept:
    """Adding halves keeps the rounding error as small as NumPy's."""
    cdef double total = 0
    cdef npy_intp i, half = count // 2
    if count > 16:
        return sum_by_halves(parts, half) + sum_by_halves(parts + half, count - half)
    for i in range(count):
        total += parts[i]
    return total


cdef bint shortcut_add_into(cnp.ndarray total, Node part) noexcept:
    """Add `part` to a buffer that the caller owns."""
    if not (is_float64(part) and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>part.data)):
        return False
    if not (cnp.PyArray_IS_C_CONTIGUOUS(total) and cnp.PyArray_TYPE(total) == cnp.NPY_DOUBLE):
        return False
    if cnp.PyArray_SIZE(total) != flat_size(part):
        return False
    add_row(<double*>cnp.PyArray_DATA(total), <double*>start(part), cnp.PyArray_SIZE(total))
    return True


cdef inline void add_row(double* total, double* part, npy_intp count) noexcept:
    cdef npy_intp i
    for i in range(count):
        total[i] += part[i]
