"""A value's numbers in 64 bits, to recognise them once the value itself is gone."""

cimport numpy as cnp
from libc.string cimport memcpy

from microtape._engine.core.node cimport array_of, has_value

cnp.import_array()


cdef uint64_t digest_of(Node node) except? 0:
    """Zero if the value is gone, and no digest was noted before it went."""
    cdef cnp.ndarray array
    if node.is_number:
        return digest(<char*>&node.number, sizeof(double))
    if not has_value(node):
        return 0 if node.notes is None else node.notes.digest
    array = cnp.PyArray_GETCONTIGUOUS(array_of(node))
    return digest(<char*>cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))


cdef uint64_t digest(const char* start, size_t size) noexcept:
    """Four words at a time, which the processor mixes side by side."""
    cdef uint64_t[4] lanes = [1, 2, 3, 4], words
    cdef uint64_t[4] rest = [0, 0, 0, 0]
    cdef uint64_t total = size
    cdef size_t done = 0, lane
    while done + sizeof(words) <= size:
        memcpy(words, start + done, sizeof(words))
        for lane in range(4):
            lanes[lane] = mixed(lanes[lane], words[lane])
        done += sizeof(words)
    memcpy(rest, start + done, size - done)
    for lane in range(4):
        total = mixed(total, mixed(lanes[lane], rest[lane]))
    return total or 1


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept:
    """Multiplying carries each bit upwards, and rotating brings the top ones down again."""
    state += word * 0xC2B2AE3D27D4EB4FULL
    return ((state << 31) | (state >> 33)) * 0x9E3779B185EBCA87ULL
