"""What a backward pass did, so that a picture can show it as it was."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc


@cython.final
cdef class PassRecord:
    """It names nodes by their serial numbers, so it keeps no graph alive."""

    def __dealloc__(self):
        PyMem_Free(self.gradient_log.stamps)
        PyMem_Free(self.sum_log.stamps)

    @property
    def gradients(self):
        """(owner, its gradient) in order of completion. Only a recorded pass has any."""
        return pairs_in(&self.gradient_log)

    @property
    def sums(self):
        """(owner, an addition that made a partial sum of its gradient), likewise."""
        return pairs_in(&self.sum_log)


cdef int add_stamp(Log* log, long long owner, long long made) except -1:
    cdef Stamp* larger
    if log.count == log.room:
        larger = <Stamp*>PyMem_Realloc(log.stamps, (2 * log.room + 8) * sizeof(Stamp))
        if larger == NULL:
            raise MemoryError("The graph is too large to record a backward pass.")
        log.stamps, log.room = larger, 2 * log.room + 8
    log.stamps[log.count] = Stamp(owner, made)
    log.count += 1
    return 0


cdef list pairs_in(Log* log):
    return [(log.stamps[i].owner, log.stamps[i].made) for i in range(log.count)]
