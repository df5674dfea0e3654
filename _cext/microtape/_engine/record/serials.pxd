cdef long long next_serial() noexcept
