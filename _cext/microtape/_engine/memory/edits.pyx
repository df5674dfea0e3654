# cython: boundscheck=False, wraparound=False
"""Keep an array as its difference from the one before it, so that a loop over elements is linear.

Each `y[i] = v` makes a new version of `y`, and each `x[i]` adds a new partial sum to a recorded
gradient. Such a node notes the bytes in which it differs from its input. Once the next one has
been made from it, it lets go of its array, and rebuilds that whenever somebody asks. Nothing here
knows what an op does, so a rebuilt array is the old one, bit for bit.
"""

cimport numpy as cnp
from cpython.ref cimport Py_REFCNT
from cpython.weakref cimport PyWeakref_NewRef
from libc.string cimport memcmp, memcpy

from microtape._engine.core.node cimport array_of, has_array, input_of, same_dtype, same_shape
from microtape._engine.memory.freed cimport SMALL_SIZE
from microtape._engine.record.noting cimport notes_of

import numpy as np

cnp.import_array()

cdef enum:
    BLOCK = 1024    # bytes that are compared at once
    PIECE = 8       # bytes in a patch
    PIECES = BLOCK // PIECE
    OVERHEAD = 128  # of one edit, in bytes

cdef struct Patch:
    Py_ssize_t offset
    char piece[PIECE]

cdef char ZEROS[BLOCK]


cdef class Edited(Freed):
    """A value that is not stored, but can be rebuilt."""

    def __dealloc__(self):  # one edit at a time, or a long chain would overflow the C stack
        cdef Edited edit = self.previous
        self.previous = None
        while edit is not None and Py_REFCNT(edit) == 1:
            earlier, edit.previous = edit.previous, None
            edit, earlier = earlier, None

    cdef object array(self):
        """A view, so that no pass takes it for its own and adds to it in place."""
        array = Freed.array(self)
        if array is None:
            array = rebuilt(self)
            self.elsewhere = PyWeakref_NewRef(array, None)
        return array.view()


cdef class Viewed(Freed):
    """A view of such a value, which is taken again."""

    cdef object array(self):
        return self.forward(self.whole.array(), **self.options)


cdef cnp.ndarray rebuilt(Edited last):
    cdef cnp.ndarray array
    array = np.zeros(last.shape, last.dtype) if last.base is None else last.base.copy()
    cdef char* start = cnp.PyArray_BYTES(array)
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(array), at
    cdef list chain = []
    cdef Edited edit = last
    cdef Patch patch
    while edit is not None:
        chain.append(edit)
        edit = edit.previous
    for edit in reversed(chain):
        for at in range(0, len(edit.patches), sizeof(Patch)):
            memcpy(&patch, <char*>edit.patches + at, sizeof(Patch))
            memcpy(start + patch.offset, patch.piece, min(<Py_ssize_t>PIECE, size - patch.offset))
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef int note_edit(Node out) except -1:
    """`out` is new, and probably differs in few elements from one of its inputs, or from zeros."""
    if not (out.lifetime.holds_inputs and has_array(out)):
        return 0
    if out.op.edits and same_shape(out.first, out) and not is_in_a_run(out.first):
        return 0
    cdef cnp.ndarray array = <cnp.ndarray>out.data
    if cnp.PyArray_SIZE(array) <= SMALL_SIZE or not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return 0
    cdef list sources = [input_of(out, position) for position in range(out.arity)]
    sources = [each for each in sources if same_shape(each, out) and same_dtype(each, out)]
    cdef Py_ssize_t limit = cnp.PyArray_NBYTES(array) // 2
    cdef Node source, nearest = None
    cdef bytes patches = None, found
    for source in sources or [None]:
        found = differences(array, None if source is None else array_of(source), limit)
        if found is not None:
            nearest, patches, limit = source, found, len(found)
    if patches is None:
        return 0
    cdef Edited edit = edited(nearest, patches, array)
    if edit.weight <= cnp.PyArray_NBYTES(array):  # or else start afresh, so rebuilding stays quick
        notes_of(out).edits = edit
    for source in sources or [out.first]:
        if edits_of(source) is not None:
            source.data = edits_of(source)
    return 0


cdef int note_reading(Node out) except -1:
    """`out` may be the item in `table[i][j]`, whose row would be a copy, or keep a version."""
    cdef Node view = out.first
    if not (out.lifetime.holds_inputs and is_of_a_version(view)):
        return 0
    if not (has_array(view) and view.options):
        return 0
    cdef Py_ssize_t size = cnp.PyArray_SIZE(<cnp.ndarray>view.data)
    if size <= SMALL_SIZE or (has_array(out) and 2 * out.data.size > size):
        return 0
    cdef Viewed viewed = Viewed.__new__(Viewed)
    viewed.shape, viewed.dtype = view.data.shape, view.data.dtype
    viewed.whole = edits_of(view.first)
    viewed.forward, viewed.options = view.op.forward, view.options
    view.data = viewed
    return 0


cdef bint is_of_a_version(Node node) noexcept:
    """Whether a node is a view, by a built-in op, of an array that can be rebuilt."""
    if not (node.is_view and node.arity == 1 and node.op.pure):
        return False
    return edits_of(node.first) is not None


cdef bint is_in_a_run(Node node) noexcept:
    """Two assignments, as to the ends of a grid, are no loop yet, and not worth comparing."""
    if edits_of(node) is not None:
        return True
    return was_edit(node) and was_edit(node.first)


cdef inline bint was_edit(Node node) noexcept:
    return node is not None and node.op is not None and node.op.edits


cdef Edited edited(Node source, bytes patches, cnp.ndarray result):
    cdef Edited edit = Edited.__new__(Edited)
    edit.shape, edit.dtype = (<object>result).shape, result.dtype
    edit.patches, edit.weight = patches, len(patches) + OVERHEAD
    if source is not None and edits_of(source) is not None:
        edit.previous = edits_of(source)
        edit.base, edit.weight = edit.previous.base, edit.weight + edit.previous.weight
    elif source is not None:
        edit.base = array_of(source)
    return edit


cdef bytes differences(cnp.ndarray new, cnp.ndarray old, Py_ssize_t limit):
    """The patches that turn `old` into `new`, or None if they take more than `limit` bytes."""
    if old is not None:
        old = cnp.PyArray_GETCONTIGUOUS(old)
    cdef char* now = cnp.PyArray_BYTES(new)
    cdef char* was
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(new), block, length, at, count
    cdef Patch[PIECES] batch
    cdef Patch* patch
    cdef bytearray patches = bytearray()
    for block in range(0, size, BLOCK):
        length = min(<Py_ssize_t>BLOCK, size - block)
        was = &ZEROS[0] if old is None else cnp.PyArray_BYTES(old) + block
        if memcmp(now + block, was, length) == 0:
            continue
        patch = batch
        for at in range(0, length, PIECE):
            count = min(<Py_ssize_t>PIECE, length - at)
            if memcmp(now + block + at, was + at, count) != 0:
                patch.offset = block + at
                memcpy(patch.piece, now + patch.offset, count)
                patch += 1
        patches += (<char*>batch)[:(patch - batch) * sizeof(Patch)]
        if len(patches) > limit:
            return None
    return bytes(patches)
