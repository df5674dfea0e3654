"""How much of its graph a function keeps while forward mode runs it.

Tangents need none. But the function may start a backward pass of its own, and nothing says so in
advance. So the first ops keep their inputs, and later ones forget theirs at once. If a backward
pass then needs what was forgotten, the function is run again, keeping everything.
"""

cimport cython
cimport numpy as cnp

from microtape._engine.core.mode cimport current_mode
from microtape._engine.core.node cimport has_array, input_of
from microtape._engine.core.plan cimport GIVEN
from microtape._engine.core.primitive cimport LINK
from microtape._engine.memory.digests cimport digest_of
from microtape._engine.memory.lifetimes cimport release

from contextvars import ContextVar

cnp.import_array()

cdef enum:
    KEPT_BYTES = 1 << 20
    KEPT_OPS = 100

RUNNING = ContextVar("history", default=None)  # that of the outermost forward transform


class HistoryNeeded(BaseException):
    """Unwinds the user's function, past its `except Exception`. Its argument is a History."""


cdef class Forgotten(Primitive):
    cdef History history


@cython.final
cdef class History:
    def __cinit__(self, bint is_wanted, bint keeps_all):
        self.is_wanted, self.keeps_all, self.is_open = is_wanted, keeps_all, True
        self.allowance = KEPT_BYTES

    def close(self):
        self.is_open, self.latest = False, None

    def again(self):
        """The history for a second run, which keeps everything."""
        cdef History second = History(self.is_wanted, True)
        second.unmatched = self if self.digest else None
        return second

    cdef int trim(self, list fresh) except -1:
        """`fresh` is the result of one of the user's ops, and the nodes of its tangents."""
        cdef Node node = <Node>fresh[0]
        self.ops, self.latest = self.ops + 1, node
        if self.unmatched is not None and self.ops == self.unmatched.ops:
            if digest_of(node) == self.unmatched.digest:
                self.unmatched = None
        if self.keeps_all or self.suspensions:
            return 0
        if self.allowance >= 0:
            size = cnp.PyArray_NBYTES(<cnp.ndarray>node.data) if has_array(node) else 0
            self.allowance -= max(size, <int>KEPT_BYTES // <int>KEPT_OPS)
            if self.allowance >= 0:
                return 0
            self.forgotten = Forgotten("computed", None, (LINK,), True)
            self.forgotten.role, (<Forgotten>self.forgotten).history = "forgotten", self
        for node in fresh:
            if node.is_private or not self.is_wanted:
                forget(node, self.forgotten)
        return 0


cdef int forget(Node node, Primitive op) except -1:
    if node.holds_inputs:
        node.holds_inputs = False
        for position in range(node.arity):
            release(input_of(node, position))
    node.op, node.arity, node.is_truncated = op, 0, True
    node.first = node.second = node.origin = None
    node.others = node.keywords = None
    return 0


cdef int expect_passes() except -1:
    """A function that has started one backward pass of its own is likely to start more."""
    cdef History history = RUNNING.get()
    if history is not None and not history.suspensions and current_mode().muted is None:
        history.keeps_all = True
    return 0


cdef int check_history(Plan plan) except -1:
    """Before a backward pass: see that all it needs is still there."""
    cdef History history
    cdef Node node
    for node in plan.nodes:
        if not isinstance(node.op, Forgotten) or not hides_path(node, plan):
            continue
        history = (<Forgotten>node.op).history
        if history.is_open:
            history.digest = digest_of(history.latest)
            raise HistoryNeeded(history)
        raise RuntimeError(
            "This backward pass goes through a value that was computed inside jvp or jacobian, "
            "whose forward mode keeps no graph. Compute that value again outside the transform."
        )
    return 0


cdef bint hides_path(Node node, Plan plan) except -1:
    """Whether a gradient that is asked for may lie behind this forgotten node."""
    if plan.goal != GIVEN:
        return (<Forgotten>node.op).history.is_open or not node.is_private
    cdef Node target
    for index in plan.targets:
        target = <Node>plan.nodes[index]
        if target.starts_graph or target.serial < node.serial:
            if target.is_private or not node.is_private:
                return node.serial > plan.oldest
    return False
