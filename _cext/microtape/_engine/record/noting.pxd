from microtape._engine.core.node cimport Node
from microtape._engine.record.provenance cimport Notes
from microtape._engine.tensor.mode cimport Mode

cdef int note_op(Node out, Mode mode) except -1
cdef int note_history(Node out, Mode mode) except -1
cdef int locate(Node out, Mode mode) except -1
cdef int place(Node out, Mode mode) except -1


cdef inline Notes notes_of(Node node):
    if node.notes is None:
        node.notes = Notes.__new__(Notes)
    return node.notes


cdef inline void inherit_why_constant(Node out, Node source) noexcept:
    if source.why_constant is not None:
        if out.why_constant is None or source.why_constant.rank > out.why_constant.rank:
            out.why_constant = source.why_constant
