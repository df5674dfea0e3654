cimport cython
from libc.stdint cimport uint64_t

from microtape._engine.record.call_sites cimport Call
from microtape._engine.record.pass_record cimport PassRecord
from microtape._engine.record.why_constant cimport WhyConstant


@cython.final
cdef class Notes:
    cdef str name
    cdef object last_pass
    cdef object replaces       # see `note_implied` in tensor/views
    cdef object accumulator    # for a ghost: a weak reference to its original's
    cdef object saved_options  # a weak reference to what keeps its bulky options
    cdef object segment        # the checkpoint that can bring its value back
    cdef uint64_t digest       # of that value
    cdef object edits          # the same value as an `Edited`, to replace its array with


@cython.no_gc
cdef class Provenance:
    cdef readonly Call call           # the run of a Python function that made the node
    cdef readonly object scope
    cdef readonly PassRecord made_in  # the recorded pass that made it
    cdef readonly WhyConstant why_constant  # for a constant that stems from tracked values
    cdef readonly int offset          # the `f_lasti` of `call` when it made the node
    cdef readonly int order           # 0 in the forward pass, n in an n-th derivative

    cdef unsigned char is_view        # NumPy would have returned a view
    cdef unsigned char is_overwrite   # it stands in for its input, whose `.data` was changed
    cdef unsigned char is_gradient    # a recorded pass found it to be some node's gradient
    cdef unsigned char from_no_grad
    cdef unsigned char has_escaped    # its value left the graph, for NumPy or `float`
    cdef unsigned char since_cut      # for a constant made from a detach: its history's size
    cdef unsigned char is_ghost       # a copy kept behind a cut
    cdef unsigned char is_truncated   # its inputs were dropped


cdef inline void copy_site(Provenance node, Provenance original) noexcept:
    node.call, node.offset, node.scope = original.call, original.offset, original.scope
