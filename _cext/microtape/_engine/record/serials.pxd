cdef long long last_serial


cdef inline long long next_serial() noexcept:
    global last_serial
    last_serial += 1
    return last_serial
