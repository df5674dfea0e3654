# A matrix product in tiles of 4 rows by 2 vectors, whose sums stay in the processor's registers.
#
# BLAS works in the same way, but first copies both matrices into an order that suits it. For
# small or flat matrices, that takes as long as the multiplications.

from cython cimport floating
from libc.string cimport memcpy, memset
from numpy cimport npy_intp

from microtape._engine.fast.vectors cimport Doubles, Singles, Vector

cdef enum:
    TILE_ROWS = 4
    TILE_BYTES = 64
    DEPTH = 256  # rows of a panel, which must fit the processor's first cache

cdef struct Matrix:
    char* start
    npy_intp row_step, column_step  # in bytes
    npy_intp* row_offsets           # if not NULL, where each row starts, in place of `row_step`

cdef struct Product:  # out = a @ b, or out += a @ b
    Matrix a, b
    npy_intp rows, inner, columns
    npy_intp out_columns  # how long the rows of `out` are in memory
    bint adds


cdef inline char* row_of(Matrix* matrix, npy_intp row) noexcept nogil:
    if matrix.row_offsets == NULL:
        return matrix.start + row * matrix.row_step
    return matrix.start + matrix.row_offsets[row]


cdef inline void fill_panel(
    floating* panel, Matrix* b, npy_intp first, npy_intp depth, npy_intp left, npy_intp width
) noexcept nogil:
    """Copy a tile's width of `b`, so that it lies side by side. Zeros fill what is missing."""
    cdef npy_intp wide = TILE_BYTES // sizeof(floating), step = b.column_step, k, j
    cdef char* row
    if width == wide and step == sizeof(floating):
        for k in range(depth):
            memcpy(panel + k * wide, row_of(b, first + k) + left * step, TILE_BYTES)
        return
    if width < wide:
        memset(panel, 0, depth * TILE_BYTES)
    for k in range(depth):
        row = row_of(b, first + k) + left * step
        if width == wide:  # apart, because a loop of a known length is unrolled
            for j in range(wide):
                panel[k * wide + j] = (<floating*>(row + j * step))[0]
        else:
            for j in range(width):
                panel[k * wide + j] = (<floating*>(row + j * step))[0]


cdef inline void sum_tile(
    char** rows, npy_intp step, Vector* panel, npy_intp depth, char* out, npy_intp out_step
) noexcept nogil:
    cdef Vector sums[TILE_ROWS * 16]
    cdef npy_intp wide = TILE_BYTES // sizeof(Vector), i, j, k
    memset(sums, 0, TILE_ROWS * TILE_BYTES)
    for k in range(depth):
        for i in range(TILE_ROWS):
            for j in range(wide):
                if Vector is Singles:
                    sums[i * wide + j] += (<float*>(rows[i] + k * step))[0] * panel[k * wide + j]
                else:
                    sums[i * wide + j] += (<double*>(rows[i] + k * step))[0] * panel[k * wide + j]
    for i in range(TILE_ROWS):
        for j in range(wide):
            (<Vector*>(out + i * out_step))[j] = sums[i * wide + j]


cdef inline void multiply_tile(
    Product* p, floating* panel, npy_intp first, npy_intp depth, npy_intp top, npy_intp width,
    floating* out,
) noexcept nogil:
    cdef floating sums[TILE_ROWS * 16]
    cdef char* rows[TILE_ROWS]
    cdef floating* target
    cdef npy_intp wide = TILE_BYTES // sizeof(floating), step = p.a.column_step, i, j
    for i in range(TILE_ROWS):
        rows[i] = row_of(&p.a, min(top + i, p.rows - 1)) + first * step  # the last may repeat
    # A whole tile with nothing to add to goes straight to its place.
    cdef bint is_direct = width == wide and top + TILE_ROWS <= p.rows and not (p.adds or first > 0)
    cdef char* place = <char*>(out + top * p.out_columns) if is_direct else <char*>sums
    cdef npy_intp out_step = (p.out_columns if is_direct else wide) * sizeof(floating)
    if floating is float:
        sum_tile[Singles](rows, step, <Singles*>panel, depth, place, out_step)
    else:
        sum_tile[Doubles](rows, step, <Doubles*>panel, depth, place, out_step)
    for i in range(0 if is_direct else min(<npy_intp>TILE_ROWS, p.rows - top)):
        target = out + (top + i) * p.out_columns
        if p.adds or first > 0:
            for j in range(width):
                target[j] += sums[i * wide + j]
        else:
            memcpy(target, &sums[i * wide], width * sizeof(floating))


cdef inline void multiply_in_tiles(Product* p, floating* out) noexcept nogil:
    cdef floating panel[DEPTH * 16]
    cdef npy_intp wide = TILE_BYTES // sizeof(floating), top, left, first, depth, width
    first = 0
    while first < p.inner:
        depth, left = min(<npy_intp>DEPTH, p.inner - first), 0
        while left < p.columns:
            width, top = min(wide, p.columns - left), 0
            fill_panel(&panel[0], &p.b, first, depth, left, width)
            while top < p.rows:
                multiply_tile(p, &panel[0], first, depth, top, width, out + left)
                top += TILE_ROWS
            left += wide
        first += DEPTH
