from microtape._engine.core.node cimport Node
from microtape._engine.core.plan cimport Goal, Plan
from microtape._engine.tensor.mode cimport Mode


cdef class Walk:
    cdef Plan plan
    cdef Mode mode       # it says whether the ops in rules are recorded
    cdef list outputs
    cdef list seeds      # their gradients; None once they are sent
    cdef list sums       # each entry's partial sum, or None while that is exactly zero
    cdef int ready       # the top of the stack of entries whose sums are complete, or -1
    cdef bint is_paused
    cdef list handles    # see `run_rule`

    cdef int run(self) except -1
    cdef int visit(self, int index) except -1
    cdef int contribute(self, int index, int position, int target) except -1
    cdef Node pull_back(self, Node node, int position, Node gradient)
    cdef int receive(self, int target, Node part) except -1
    cdef int count_down(self, int index) except -1
    cdef int complete(self, int index) except -1
    cdef Node sum_of(self, int index)
    cdef int set_sum(self, int index, Node total) except -1

    cdef int prepare(
        self, list outputs, list seeds, Goal goal, list targets, bint create_graph
    ) except -1
    cdef int send_seeds(self) except -1
    cdef int send_seed(self, int index, Node output, Node seed) except -1
