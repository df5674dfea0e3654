"""One counter for nodes, calls and scopes, so that any two can tell which is older."""

cdef long long last_serial = 0


cdef long long next_serial() noexcept:
    global last_serial
    last_serial += 1
    return last_serial
