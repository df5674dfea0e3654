"""The part of a node that the chain rule never reads: where it came from, and what befell it."""

cimport cython


@cython.final
cdef class Notes:
    """Facts that few nodes have, kept apart so that the others stay small."""


@cython.no_gc  # nothing in it leads back to a graph
cdef class Provenance:
    """The base class of Node. A separate object would cost each op a second allocation."""
