cimport cython


@cython.final
cdef class BySerial:
    cdef dict pages
    cdef list page          # the one that was used last, if any
    cdef long long page_number

    cdef object find(self, long long serial)
    cdef int put(self, long long serial, object value) except -1
    cdef list values(self)
