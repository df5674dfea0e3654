cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from microtape._engine.core.call_sites cimport Call
from microtape._engine.core.pass_record cimport PassRecord
from microtape._engine.core.past cimport Past
from microtape._engine.core.primitive cimport Primitive
from microtape._engine.tensor.account cimport Account

cdef enum:
    SMALL_SIZE = 64  # values of up to this many elements are never freed


cdef class Freed:
    cdef readonly tuple shape
    cdef readonly object dtype
    cdef object elsewhere  # a weak reference to the array, if something else has it

    cdef object array(self)


@cython.final
cdef class Notes:
    cdef str name
    cdef object last_pass
    cdef object account   # for a ghost: a weak reference to its original's
    cdef object keepsake  # a weak reference to what keeps its bulky options
    cdef object segment   # the checkpoint that can bring its value back
    cdef uint64_t digest  # of that value
    cdef object edits     # the same value as an `Edited`, to replace its array with


@cython.final
cdef class Node:
    # The value.
    cdef double number               # valid if `is_number`
    cdef object data                 # an ndarray, a Freed, a literal's Python number, or None

    # How it was made. Two inputs are stored inline because a tuple would double the cost.
    cdef readonly Primitive op
    cdef Node first
    cdef Node second
    cdef Account own_account         # where its `.grad` and hooks live, if it has any
    cdef int arity
    cdef int slot                    # scratch space for `Plan`
    cdef int holders                 # how many still need the value
    cdef readonly int order          # 0 in the forward pass, n in an n-th derivative
    cdef readonly int offset         # the `f_lasti` of `call` when it made this node

    # Flags, side by side so that they pack.
    cdef unsigned char is_number     # 0-d float64, or a real literal
    cdef unsigned char is_literal    # a Python number, which adopts the dtype of its partner
    cdef unsigned char is_view       # NumPy would have returned a view
    cdef unsigned char is_tracked    # it requires grad
    cdef unsigned char starts_graph  # it is a tracked leaf
    cdef unsigned char is_overwrite  # it stands in for its input, whose `.data` was changed
    cdef unsigned char is_spent
    cdef unsigned char options_aged  # it has let go of its bulky options
    cdef unsigned char holds_inputs
    cdef unsigned char is_expendable
    cdef unsigned char is_light      # it and all its history are single numbers
    cdef unsigned char is_gradient   # a recorded pass found it to be some node's gradient
    cdef unsigned char since_cut     # for a constant made from a detach: its history's size
    cdef unsigned char is_ghost      # a copy kept behind a cut
    cdef unsigned char is_truncated  # a ghost whose inputs were dropped
    cdef unsigned char from_no_grad
    cdef unsigned char has_escaped   # its value left the graph, for NumPy or `float`

    # Rarely set.
    cdef tuple others                # inputs after the second
    cdef dict keywords               # the op's options; `options_of` reads them

    # For pictures.
    cdef readonly long long serial   # creation order; a ghost shares its original's
    cdef readonly Call call          # the run of a Python function that made it
    cdef readonly PassRecord made_in  # the recorded pass that made it
    cdef readonly Node origin        # the node whose rule made this one
    cdef readonly object scope
    cdef readonly Past past          # for a constant that stems from tracked values
    cdef Notes notes

    # Its place in the list of nodes that are hidden from the cycle collector.
    cdef PyObject* next_hidden
    cdef PyObject** hidden_at

    cdef object __weakref__


cdef long long next_serial() noexcept
cdef Node new_node()
cdef Node number_node(double number)
cdef Node literal_node(object number)
cdef Node complex_literal(object number)
cdef Node array_node(cnp.ndarray array)
cdef Node same_value(Node node)
cdef Freed freed(tuple shape, object dtype)
cdef int free_value(Node node) except -1
cdef Notes notes_of(Node node)
cdef object array_of(Node node)
cdef object freed_error(str subject)
cdef Account account_behind(Node node)
cdef tuple shape_of(Node node)
cdef object dtype_of(Node node)
cdef bint same_shape(Node a, Node b) except -1
cdef bint same_dtype(Node a, Node b) except -1
cdef str describe(Node node)

cdef void copy_site(Node node, Node original) noexcept
cdef void set_inputs(Node node, tuple inputs) noexcept


cdef inline Node input_of(Node node, Py_ssize_t position):
    if position == 0:
        return node.first
    if position == 1:
        return node.second
    return <Node>node.others[position - 2]


cdef inline Node original_of(Node node):
    """The node at which a tensor's gradient arrives, even after an update of its `.data`."""
    return node.first if node.is_overwrite else node


cdef inline bint has_array(Node node) noexcept:
    return cnp.PyArray_CheckExact(node.data)


cdef inline bint has_value(Node node) noexcept:
    """Whether it has numbers of its own, if only as edits of another array."""
    return type(node.data) is not Freed


cdef inline bint is_complex(Node node) noexcept:
    if node.is_number:
        return False
    if has_array(node):
        return cnp.PyArray_ISCOMPLEX(<cnp.ndarray>node.data)
    return cnp.PyTypeNum_ISCOMPLEX((<cnp.dtype>(<Freed>node.data).dtype).type_num)
