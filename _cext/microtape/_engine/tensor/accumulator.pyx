"""Where a tensor's `.grad` and hooks live. Every version of a leaf shares one accumulator."""

cimport cython

# Raising the generation forgets every stored gradient at once, without visiting any.
cdef long long generation = 0
cdef bint collecting = False


def forget_gradients():
    """Make every gradient stored so far stale."""
    global generation
    generation += 1


def set_collecting(bint on):
    """While on, passes add up even in accumulators that would overwrite."""
    global collecting
    collecting = on


@cython.final
cdef class Accumulator:
    @property
    def grad(self):
        return None if self.is_stale() else self.stored

    @property
    def grad_node(self):
        """The node behind `.grad`, or None. Its value may be freed if the tensor is gone."""
        if self.is_stale():
            return None
        return self.remains if self.stored is None else self.stored._node

    cdef bint is_stale(self) noexcept:
        if self.stored is None and self.remains is None:
            return False
        return self.generation != generation

    cdef bint starts_afresh(self) noexcept:
        """Whether the next pass replaces the gradient, rather than adds to it."""
        if self.stored is None and self.remains is None:
            return True
        return self.is_stale() or (self.overwrites and not collecting)

    cdef object holder(self):
        """The user's Tensor, or None if it is gone."""
        return None if self.handle is None else self.handle()

    cdef void become(self, Accumulator other) noexcept:
        """Take all that an update, a hook or an assignment to `.grad` can change."""
        self.stored, self.remains, self.passes = other.stored, other.remains, other.passes
        self.generation, self.is_applied = other.generation, other.is_applied
        self.keeps, self.stays_null = other.keeps, other.stays_null
        self.overwrites, self.attached = other.overwrites, other.attached
        self.hooks, self.handle = other.hooks, other.handle
        self.newest, self.first_update = other.newest, other.first_update

    cdef void store(self, object gradient, Py_ssize_t passes) noexcept:
        self.generation = generation
        self.passes = passes
        self.remains = None
        self.stored = gradient
