# cython: boundscheck=False, wraparound=False
"""A dict by serial number. A graph's serials come in runs, so it keeps them in short pages."""

cimport cython

cdef enum:
    PAGE = 64


@cython.final
cdef class BySerial:
    def __cinit__(self):
        self.pages, self.page_number = {}, -1

    cdef object find(self, long long serial):
        if serial < 0:
            return None
        if serial // PAGE != self.page_number:
            self.page_number = serial // PAGE
            self.page = self.pages.get(self.page_number)
        return None if self.page is None else self.page[serial % PAGE]

    cdef int put(self, long long serial, object value) except -1:
        if serial < 0:
            raise KeyError(serial)
        if self.find(serial) is None and self.page is None:
            self.page = self.pages[self.page_number] = [None] * PAGE
        self.page[serial % PAGE] = value
        return 0

    cdef list values(self):
        """Oldest first."""
        return [v for n in sorted(self.pages) for v in <list>self.pages[n] if v is not None]

    def get(self, serial, default=None):
        value = None if serial is None else self.find(serial)
        return default if value is None else value

    def __contains__(self, serial):
        return self.get(serial) is not None

    def __getitem__(self, serial):
        if serial not in self:
            raise KeyError(serial)
        return self.find(serial)

    def __setitem__(self, serial, value):
        self.put(serial, value)

    def copy(self):
        cdef BySerial twin = BySerial()
        twin.pages = {number: page.copy() for number, page in self.pages.items()}
        return twin
