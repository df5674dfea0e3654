from microtape._engine.core.mode cimport Mode
from microtape._engine.core.node cimport Node
from microtape._engine.core.pass_record cimport PassRecord
from microtape._engine.core.plan cimport Goal, Plan
from microtape._engine.core.sums cimport Sums
from microtape._engine.memory.revisits cimport Revisits


cdef class Walk:
    cdef Plan plan
    cdef Sums sums
    cdef Mode mode
    cdef list outputs
    cdef list seeds        # None once they are sent
    cdef list results      # (entry, gradient) for each complete target
    cdef list handles
    cdef int ready         # the top of the stack of entries whose sums are complete, or -1
    cdef bint spends
    cdef bint pauses       # stop whenever there is a result
    cdef bint uses_hooks
    cdef PassRecord record
    cdef Revisits revisits  # None until a real pass meets a checkpoint

    cdef int run(self) except -1
    cdef int visit_with_care(self, int index) except -1
    cdef bint resume(self) except -1
    cdef int visit(self, int index) except -1
    cdef int contribute(self, int index, int position, int target) except -1
    cdef int receive(self, int target, Node part) except -1
    cdef int count_down(self, int index) except -1
    cdef int complete(self, int index) except -1
    cdef int run_hooks(self, int index) except -1
    cdef Node gradient_of(self, int index)
    cdef Node unshared(self, int index, Node gradient)

    cdef int prepare(
        self, list outputs, list seeds, Goal goal, list targets, bint create_graph, bint watched
    ) except -1
    cdef int begin(self, bint retain_graph) except -1
    cdef int advance(self) except -1
    cdef int send_seeds(self) except -1
    cdef int send_seed(self, int index, Node output, Node given) except -1
    cdef int remember(self) except -1
