cimport cython

from microtape._engine.core.node cimport Node

cdef enum Goal:
    GIVEN     # the tensors that the caller lists
    KEPT      # those with a `.grad` to fill
    STREAMED  # leaves and retained tensors
    EVERY     # every tracked node, for a picture

cdef struct Entry:
    int first_edge   # where the entries of its inputs start in `Plan.edges`
    int waiting      # consumers that have not sent their contribution yet
    int link         # the entry below this one on whichever stack it is on
    int cursor       # the next input to search
    unsigned char found      # the outputs depend on it
    unsigned char is_target  # the caller wants its gradient
    unsigned char is_wanted  # its gradient can affect a target's
    unsigned char on_path    # the walk visits it
    unsigned char passes_on  # it has an input that the walk visits
    unsigned char is_held    # the plan still keeps its value alive


@cython.final
cdef class Plan:
    cdef list nodes
    cdef Entry* entries
    cdef int* edges   # for each input of each entry: the input's entry, or -1
    cdef int entry_room
    cdef int edge_room
    cdef int edge_count
    cdef Goal goal
    cdef list outputs  # entries
    cdef list targets  # entries, for the goal GIVEN
    cdef long long oldest  # no node with a lower serial number can depend on a target
    cdef dict versions     # by entry: the version of a target leaf that the outputs were made from
    cdef Node spent    # a node whose rules the walk needs, though an earlier pass spent it
    cdef list linked   # nodes that a derivative was taken of, which get no gradient from it

    cdef int entry_for(self, Node node) except -1
    cdef int search(self, int root) except -1
    cdef int open(self, int index) except -1
    cdef int close(self, int index) except -1
    cdef int follow_links(self) except -1
    cdef long long serial_of(self, int index) except -1
    cdef int let_go(self, int index) except -1


cdef Plan make_plan(list outputs, Goal goal, list targets)
