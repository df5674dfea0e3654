from microtape._engine.core.node cimport Node
from microtape._engine.fast.quick_walk cimport QuickWalk
from microtape._engine.memory.revisits cimport Revisits
from microtape._engine.record.pass_record cimport PassRecord


cdef class BackwardPass(QuickWalk):
    cdef list results       # (entry, gradient) for each complete target
    cdef bint spends
    cdef bint skips_hooks
    cdef bint is_dry_run
    cdef PassRecord record
    cdef Revisits revisits  # None until the pass meets a checkpoint

    cdef int begin(self, bint retain_graph) except -1
    cdef int advance(self) except -1
    cdef int visit_and_spend(self, int index) except -1
    cdef int run_hooks(self, int index) except -1
    cdef Node unshared(self, int index, Node gradient)
    cdef int remember(self) except -1
