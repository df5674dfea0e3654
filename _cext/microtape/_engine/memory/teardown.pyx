"""Free a long chain a few nodes at a time, or it would overflow the C stack.

Python's own "trashcan" does this too, but since 3.13 only after thousands of levels.
"""

from cpython.ref cimport Py_REFCNT

from microtape._engine.core.node cimport input_of
from microtape._engine.memory.cycles cimport unlist
from microtape._engine.memory.lifetimes cimport release

cdef extern from *:
    """
    #define clear_neighbours(node) do { \\
        Py_CLEAR((node)->first); Py_CLEAR((node)->second); Py_CLEAR((node)->origin); \\
        Py_CLEAR((node)->notes); \\
    } while (0)
    """
    # It leaves NULL, which nothing may read. None would have its count go up and down, four times.
    void clear_neighbours(Node node)

cdef enum:
    MAX_DEPTH = 50  # of nodes that are freeing one another

cdef int depth = 0
cdef list postponed = []


cdef int drop_references(Node dying) except -1:
    """Let go of everything through which a dying node could reach another."""
    global depth
    unlist(dying)
    if dying.lifetime.holds_inputs:
        release_inputs(dying)
    if depth >= MAX_DEPTH:
        postpone(dying)
    depth += 1
    clear_neighbours(dying)
    if dying.op is not None and not dying.op.pure:  # a user's, whose functions may hold tensors
        dying.op = None
    if dying.others is not None or dying.options is not None or dying.accumulator is not None:
        dying.others = dying.options = dying.accumulator = None
    while depth == 1 and postponed:
        postponed.pop()
    depth -= 1
    return 0


cdef int postpone(Node dying) except -1:
    """One by one, since a tuple for each node would keep starting the cycle collector."""
    keep(dying.first)
    keep(dying.second)
    keep(dying.origin)
    keep(dying.op)
    keep(dying.others)
    keep(dying.options)
    keep(dying.accumulator)
    keep(dying.notes)
    return 0


cdef inline int keep(object reference) except -1:
    if reference is not None:
        postponed.append(reference)
    return 0


cdef inline int release_inputs(Node dying) except -1:
    """A function of its own, so that `source` is gone before the inputs are dropped."""
    cdef Node source
    cdef Py_ssize_t position
    for position in range(dying.arity):
        source = input_of(dying, position)
        source.lifetime.is_expendable |= dying.lifetime.is_expendable
        if Py_REFCNT(source) > 2:  # else it dies with us, and does this in its turn
            release(source)
    return 0
