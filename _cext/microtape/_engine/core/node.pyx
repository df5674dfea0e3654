"""One value in the graph, which never changes, and how it was made."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyTypeObject

from microtape._engine.memory.cycles cimport enrol, hide, unlist
from microtape._engine.memory.free_list cimport use_free_list
from microtape._engine.memory.options cimport keepsake_of, options_of
from microtape._engine.memory.teardown cimport drop_references

import numpy as np

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64)
cdef long long last_serial = 0


class FreedValueError(RuntimeError):
    """A value was needed after a backward pass had freed it."""


cdef class Freed:
    """What is left of an array that is gone."""

    cdef object array(self):
        return None if self.elsewhere is None else self.elsewhere()


@cython.final
cdef class Notes:
    """Facts that few nodes have, kept apart so that the others stay small."""


@cython.final
@cython.no_gc_clear  # nodes only point to older nodes, so a cycle can be broken elsewhere
cdef class Node:
    def __dealloc__(self):
        unlist(self)
        drop_references(self)

    @property
    def inputs(self):
        return tuple([input_of(self, position) for position in range(self.arity)])

    @property
    def value(self):
        """A read-only ndarray, or None if it was freed."""
        return array_of(self) if has_value(self) else (<Freed>self.data).array()

    @property
    def numbers(self):
        """Its value, but a single number as one of Python's."""
        if self.is_number:
            return self.number
        value = self.value
        return value if value is None or value.ndim else value.item()

    @property
    def own_array(self):
        """The array that it stores, or None."""
        return self.data if has_array(self) else None

    @property
    def needed(self):
        """Whether a tensor, a pass or an unspent consumer holds its value."""
        return self.holders > 0

    @property
    def recomputed(self):
        """Whether a checkpointed function made it, and so makes it again for each pass."""
        return self.is_tracked and self.notes is not None and self.notes.segment is not None

    @property
    def options(self):
        return None if self.lost_options else options_of(self)

    @property
    def lost_options(self):
        """Whether its options were freed, as bulky ones are some time after it is spent."""
        return bool(self.options_aged) and keepsake_of(self) is None

    @property
    def keepsake(self):
        """An object that keeps its bulky options for as long as it lives, or None."""
        return keepsake_of(self)

    @property
    def account(self):
        return account_behind(self)

    @property
    def shape(self):
        return shape_of(self)

    @property
    def dtype(self):
        return dtype_of(self)

    @property
    def name(self):
        return None if self.notes is None else self.notes.name

    @property
    def last_pass(self):
        return None if self.notes is None else self.notes.last_pass

    @property
    def tracked(self):
        return self.is_tracked != 0

    @property
    def leaf(self):
        return self.starts_graph != 0

    @property
    def literal(self):
        return self.is_literal != 0

    @property
    def spent(self):
        return self.is_spent != 0

    @property
    def ghost(self):
        return self.is_ghost != 0

    @property
    def truncated(self):
        return self.is_truncated != 0

    @property
    def no_grad(self):
        return self.from_no_grad != 0

    @property
    def escaped(self):
        return self.has_escaped != 0

    def __str__(self):
        return describe(self)


# Making nodes

use_free_list(<PyTypeObject*>Node)


cdef long long next_serial() noexcept:
    global last_serial
    last_serial += 1
    return last_serial


cdef inline Node blank_node():
    cdef Node node = Node.__new__(Node)
    node.serial = next_serial()
    return node


cdef Node new_node():
    cdef Node node = blank_node()
    enrol(node)
    return node


cdef Node number_node(double number):
    cdef Node node = blank_node()
    node.number = number
    node.is_number = True
    hide(node)
    return node


cdef Node literal_node(object number):
    cdef Node node = number_node(number)
    node.data = number
    node.is_literal = True
    return node


cdef Node complex_literal(object number):
    cdef Node node = array_node(np.array(number))
    node.is_literal = True
    return node


cdef Node array_node(cnp.ndarray array):
    """Take over an array that nobody else can write to."""
    if cnp.PyArray_NDIM(array) == 0 and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE:
        return number_node(array.item())
    cdef Node node = new_node()
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    node.data = array
    return node


cdef Node same_value(Node node):
    """A constant with no history. Values never change, so the two can share memory."""
    if node.is_number and not node.is_literal:
        return number_node(node.number)
    return array_node(array_of(node))


cdef Freed freed(tuple shape, object dtype):
    cdef Freed remains = Freed.__new__(Freed)
    remains.shape = shape
    remains.dtype = dtype
    return remains


cdef int free_value(Node node) except -1:
    node.data = freed(shape_of(node), dtype_of(node))
    if node.notes is not None:
        node.notes.edits = None
    return 0


cdef Notes notes_of(Node node):
    if node.notes is None:
        node.notes = Notes.__new__(Notes)
    return node.notes


cdef void copy_site(Node node, Node original) noexcept:
    node.call, node.offset, node.scope = original.call, original.offset, original.scope


cdef void set_inputs(Node node, tuple inputs) noexcept:
    node.arity = len(inputs)
    node.first = <Node>inputs[0]
    if node.arity > 1:
        node.second = <Node>inputs[1]
    if node.arity > 2:
        node.others = inputs[2:]


# Reading values

cdef object array_of(Node node):
    cdef cnp.ndarray array
    if has_array(node):
        return node.data
    if not node.is_number:
        array = (<Freed?>node.data).array()
        if array is not None:
            return array
        raise freed_error(f"The value of {describe(node)}")
    if node.is_literal:
        array = np.array(node.data)
    else:
        array = cnp.PyArray_EMPTY(0, NULL, cnp.NPY_DOUBLE, 0)
        (<double*>cnp.PyArray_DATA(array))[0] = node.number
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef object freed_error(str subject):
    return FreedValueError(
        f"{subject} was freed by an earlier backward pass. "
        "Give that pass retain_graph=True, or compute inside `with mt.record() as tape:`."
    )


cdef Account account_behind(Node node):
    """Its account, or for a ghost its original's, if that still exists."""
    if node.is_ghost and node.notes is not None and node.notes.account is not None:
        return node.notes.account()
    return node.own_account


cdef tuple shape_of(Node node):
    return () if node.is_number else node.data.shape


cdef object dtype_of(Node node):
    if node.is_literal and node.is_number:
        return np.dtype(type(node.data))
    return FLOAT64 if node.is_number else node.data.dtype


cdef bint same_shape(Node a, Node b) except -1:
    if has_array(a) and has_array(b):
        return cnp.PyArray_SAMESHAPE(<cnp.ndarray>a.data, <cnp.ndarray>b.data)
    return (a.is_number and b.is_number) or shape_of(a) == shape_of(b)


cdef bint same_dtype(Node a, Node b) except -1:
    if has_array(a) and has_array(b):
        return cnp.PyArray_EquivArrTypes(<cnp.ndarray>a.data, <cnp.ndarray>b.data)
    first, second = dtype_of(a), dtype_of(b)
    return first is second or first == second


cdef str describe(Node node):
    """Point a node out in an error message."""
    if node.is_literal:
        return f"the number {node.data}"
    if node.name is not None:
        return f"{node.name!r} of shape {shape_of(node)}"
    if node.op is not None:
        return f"the result of {node.op.name} of shape {shape_of(node)}"
    return f"a tensor of shape {shape_of(node)}"
