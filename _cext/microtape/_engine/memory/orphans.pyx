"""The `.grad` of a tensor that is gone, while graphs that were made from it live on."""

from microtape._engine.memory.lifetimes cimport ageing_copy


cdef int age_if_orphaned(Accumulator accumulator) except -1:
    """Only pictures can still show this gradient, so it needs no history, and may be freed."""
    if accumulator.stored is not None and accumulator.holder() is None:
        accumulator.remains = ageing_copy(accumulator.stored._node)
        accumulator.stored = None
    return 0
