"""The Tensor: a user's handle on a node. The layers above add most of its methods."""

cimport cython
cimport numpy as cnp
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, Py_NE, PyObject, PyTypeObject
from cpython.ref cimport Py_REFCNT
from cpython.type cimport PyType_Modified
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.account cimport Account
from microtape._engine.apply cimport apply_simple, cut
from microtape._engine.convert cimport copy_data
from microtape._engine.mode cimport Mode, current_mode
from microtape._engine.node cimport (
    array_node, array_of, describe, dtype_of, has_array, hold, literal_node, notes_of,
    number_node, release, same_dtype, same_shape, same_value, shape_of,
)
from microtape._engine.versions cimport (
    account_of, as_constant, as_leaf, conformed, continued, overwritten
)

import warnings

import numpy as np

cnp.import_array()

cdef object Float64 = np.float64
cdef dict COMPARISONS = {
    Py_LT: "less", Py_LE: "less_equal", Py_EQ: "equal",
    Py_NE: "not_equal", Py_GT: "greater", Py_GE: "greater_equal",
}

# The layers above fill these tables. The busiest ops also get a variable, to save a lookup.
services = {}
cdef Primitive SUBTRACT_OP, MULTIPLY_OP, DIVIDE_OP, POWER_OP, MATMUL_OP, NEGATIVE_OP


def provide(**functions):
    """Give the engine the ops and functions that it calls by name."""
    global ADD_OP, SUBTRACT_OP, MULTIPLY_OP, DIVIDE_OP, POWER_OP, MATMUL_OP, NEGATIVE_OP
    services.update(functions)
    ADD_OP, SUBTRACT_OP = services.get("add"), services.get("subtract")
    MULTIPLY_OP, DIVIDE_OP = services.get("multiply"), services.get("divide")
    POWER_OP, MATMUL_OP = services.get("power"), services.get("matmul")
    NEGATIVE_OP = services.get("negative")


def add_method(str name not None, member):
    """Give Tensor a method or a property. A compiled class refuses plain assignment."""
    (<dict>(<PyTypeObject*>Tensor).tp_dict)[name] = member
    PyType_Modified(Tensor)


@cython.freelist(64)
@cython.no_gc_clear
@cython.auto_pickle(False)
cdef class Tensor:
    """An array of numbers that remembers how it was computed. Make one with `mt.tensor`."""

    __pandas_priority__ = 5000  # so that `series * tensor` comes here and keeps its gradient

    def __init__(self, data, requires_grad=False, name=None, dtype=None):
        cdef Node node
        check_flag(requires_grad)
        if dtype is None and (type(data) is float or type(data) is Float64):
            node = number_node(data)
        else:
            node = array_node(copy_data(data, dtype, requires_grad))
        point_at(self, node)
        if name is not None:
            self.name = name
        if requires_grad:
            self.requires_grad = True

    def __dealloc__(self):
        if self.node is None:
            return
        if Py_REFCNT(self.node) > 1:  # else the node dies with us
            release(self.node)

    # What it is

    @property
    def _node(self):
        return node_in(self)

    @property
    def shape(self):
        """The length of each axis."""
        return shape_of(node_in(self))

    @property
    def ndim(self):
        """The number of axes."""
        cdef Node node = node_in(self)
        return cnp.PyArray_NDIM(<cnp.ndarray>node.data) if has_array(node) else len(shape_of(node))

    @property
    def size(self):
        """The number of elements."""
        return 1 if node_in(self).is_number else array_of(self.node).size

    @property
    def dtype(self):
        """The NumPy type of the elements."""
        return dtype_of(node_in(self))

    @property
    def name(self):
        """The label in pictures and messages, or None."""
        return node_in(self).name

    @name.setter
    def name(self, name):
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A tensor's name must be text, not {type(name).__name__}. Use str().")
        notes_of(node_in(self)).name = None if name is None else str(name)

    @property
    def is_leaf(self):
        """False for the result of a recorded op, True for every other tensor."""
        return bool(node_in(self).starts_graph or not self.node.is_tracked)

    def __len__(self):
        if not self.shape:
            raise TypeError(
                "A 0-d tensor is one number: it has no length and no items. Read it with .item()."
            )
        return self.shape[0]

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __hash__(self):
        return <Py_ssize_t>(<size_t><PyObject*>self >> 4)

    def __repr__(self):
        return services["repr"](self)

    def __getattr__(self, name):
        raise services["missing_attribute"](self, name)

    # Gradients

    @property
    def requires_grad(self):
        """Whether gradients are computed for this tensor, and for what is made from it."""
        return node_in(self).is_tracked != 0

    @requires_grad.setter
    def requires_grad(self, wanted):
        cdef Node node = node_in(self)
        check_flag(wanted)
        if wanted and not node.is_tracked:
            point_at(self, as_leaf(node))
            self.owner = None
            self.node.account.handle = PyWeakref_NewRef(self, None)
        elif not wanted and node.is_tracked:
            if not node.starts_graph:
                raise RuntimeError(
                    f"Only a leaf can stop requiring grad, and {describe(node)} is not one. "
                    "Use .detach() for a copy that is cut from the graph."
                )
            point_at(self, as_constant(node))
            node.account.stays_null, node.account.keeps = not node.account.keeps, False

    @property
    def grad(self):
        """The gradient that `backward` stored: a Tensor, or None."""
        cdef Node node = node_in(self)
        cdef Account account = node.account
        if account is not None:
            if account.is_stale():
                account.store(wrap(zeros_like(node)) if account.attached else None, 0)
            if account.keeps or account.stored is not None:
                return account.stored
        if node.is_tracked and not node.starts_graph:
            warnings.warn(
                f".grad is None because {describe(node)} is an intermediate result, and only "
                "leaves keep their gradients. Call .retain_grad() on it before backward()."
            )
        return None

    @grad.setter
    def grad(self, value):
        cdef Node node = node_in(self)
        if value is None:
            if node.account is not None:
                node.account.store(None, 0)
        elif node.account is None or value is not node.account.grad:  # `t.grad *= 2` is done
            account_of(node).store(wrap(conformed(node_of(value), node, "The gradient")), 0)

    def _account(self):
        """The account behind `.grad`, opened if need be."""
        cdef Account account = account_of(node_in(self))
        account.handle = PyWeakref_NewRef(self, None)
        return account

    def detach(self):
        """The same numbers, cut from the graph: no gradient flows back through the result."""
        note_read(self, None)
        return wrap(cut(self.node))

    # Leaving the graph

    def item(self):
        """The one element, as a Python number."""
        note_read(self, "item()")
        return only_element(self.node, "item()")

    def numpy(self):
        """The numbers as a read-only ndarray. No gradient flows back through it."""
        note_read(self, "numpy()")
        return array_of(self.node).view()

    def __array__(self, dtype=None, copy=None):
        warn_of_escape(self, "np.asarray()")
        return np.array(array_of(self.node).view(), dtype=dtype, copy=copy)

    def __float__(self):
        warn_of_escape(self, "float()")
        return float(only_element(self.node, "float()"))

    def __int__(self):
        note_read(self, None, False)
        return int(only_element(self.node, "int()"))

    def __index__(self):
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(
                f"Only a 0-d integer tensor can count or index, not {describe(self.node)} "
                f"with dtype {self.dtype}. Use int(t), or .astype(int)."
            )
        return self.item()

    def __bool__(self):
        note_read(self, None, False)
        if self.size != 1:
            raise ValueError(
                f"The truth of {describe(self.node)} is ambiguous. Use .any() or .all(), "
                "or choose element by element with mt.where(condition, a, b)."
            )
        return bool(only_element(self.node, "bool()"))

    # Arithmetic

    def __add__(self, other):
        return binary(ADD_OP, self, other)

    def __radd__(self, other):
        return binary(ADD_OP, other, self)

    def __sub__(self, other):
        return binary(SUBTRACT_OP, self, other)

    def __rsub__(self, other):
        return binary(SUBTRACT_OP, other, self)

    def __mul__(self, other):
        return binary(MULTIPLY_OP, self, other)

    def __rmul__(self, other):
        return binary(MULTIPLY_OP, other, self)

    def __truediv__(self, other):
        return binary(DIVIDE_OP, self, other)

    def __rtruediv__(self, other):
        return binary(DIVIDE_OP, other, self)

    def __pow__(self, other, modulus):
        return binary(POWER_OP, self, other) if modulus is None else NotImplemented

    def __rpow__(self, other, modulus):
        return binary(POWER_OP, other, self) if modulus is None else NotImplemented

    def __matmul__(self, other):
        return binary(MATMUL_OP, self, other)

    def __rmatmul__(self, other):
        return binary(MATMUL_OP, other, self)

    def __floordiv__(self, other):
        return binary(services["floor_divide"], self, other)

    def __rfloordiv__(self, other):
        return binary(services["floor_divide"], other, self)

    def __mod__(self, other):
        return binary(services["mod"], self, other)

    def __rmod__(self, other):
        return binary(services["mod"], other, self)

    def __and__(self, other):
        return binary(services["bitwise_and"], self, other)

    def __rand__(self, other):
        return binary(services["bitwise_and"], other, self)

    def __or__(self, other):
        return binary(services["bitwise_or"], self, other)

    def __ror__(self, other):
        return binary(services["bitwise_or"], other, self)

    def __xor__(self, other):
        return binary(services["bitwise_xor"], self, other)

    def __rxor__(self, other):
        return binary(services["bitwise_xor"], other, self)

    def __richcmp__(self, other, int comparison):
        if isinstance(other, str):
            return NotImplemented
        return binary(services[COMPARISONS[comparison]], self, other)

    def __neg__(self):
        return wrap(apply_simple(NEGATIVE_OP, node_in(self), None))

    def __pos__(self):
        return services["positive"](self)

    def __abs__(self):
        return services["abs"](self)

    def __invert__(self):
        return services["invert"](self)

    def __getitem__(self, index):
        return services["getitem"](self, index)

    # Updates

    @property
    def data(self):
        """An untracked tensor of the same numbers. Changing it changes this one, unrecorded."""
        cdef Tensor data = self.detach()
        data.node.is_view = self.node.is_view
        data.owner = PyWeakref_NewRef(self, None) if self.owner is None else self.owner
        return data

    @data.setter
    def data(self, value):
        overwrite(self, conformed(node_of(value), node_in(self), "The data"))

    def zero_(self):
        """Set every element to zero, in place, and return this tensor."""
        begin_update(self, "zero_()")
        return finish_update(self, services["assign"](self, ..., 0), "zero_()")

    def __setitem__(self, index, value):
        if node_in(self).is_view:
            raise RuntimeError(
                "This tensor came from indexing, reshaping or transposing another. NumPy would "
                "change that one too, but tensors have no views. Assign to it directly, as in "
                "t[0, 1] = v instead of t[0][1] = v, or work on a .copy()."
            )
        begin_update(self, "Item assignment")
        finish_update(self, services["assign"](self, index, value), "Item assignment")

    def __iadd__(self, other):
        return in_place(ADD_OP, self, other, "+=")

    def __isub__(self, other):
        return in_place(SUBTRACT_OP, self, other, "-=")

    def __imul__(self, other):
        return in_place(MULTIPLY_OP, self, other, "*=")

    def __itruediv__(self, other):
        return in_place(DIVIDE_OP, self, other, "/=")

    def __ipow__(self, other):
        return in_place(POWER_OP, self, other, "**=")

    def __imatmul__(self, other):
        return in_place(MATMUL_OP, self, other, "@=")

    def __ifloordiv__(self, other):
        return in_place(services["floor_divide"], self, other, "//=")

    def __imod__(self, other):
        return in_place(services["mod"], self, other, "%=")


# Between handles and nodes

cpdef Tensor wrap(Node node):
    """A new handle on `node`, which keeps its value alive."""
    if node is None:
        raise TypeError("Only a node can be wrapped.")
    cdef Tensor tensor = Tensor.__new__(Tensor)
    hold(node)
    tensor.node = node
    return tensor


cdef int point_at(Tensor tensor, Node node) except -1:
    cdef Node old = tensor.node
    hold(node)
    tensor.node = node
    if old is not None:
        release(old)
    return 0


cdef inline Node node_in(Tensor tensor):
    if tensor.node is None:
        raise RuntimeError(
            "This tensor has no value, because Tensor.__init__ never ran. Make tensors with "
            "mt.tensor(data); a subclass must call super().__init__(data)."
        )
    return tensor.node


cdef Node node_of(object operand):
    """The node for an op's operand. Arrays are copied, so the caller may change them later."""
    if isinstance(operand, Tensor):
        return node_in(<Tensor>operand)
    if type(operand) is float or type(operand) is int:
        return literal_node(operand)
    if type(operand) is Float64:
        return number_node(operand)
    return array_node(copy_data(operand, None, False))


cdef Node zeros_like(Node node):
    return array_node(np.zeros(shape_of(node), dtype_of(node)))


cdef inline bint is_operand(object value) except -1:
    if isinstance(value, (Tensor, float, int, list, tuple, range, complex, str)):
        return True
    return cnp.PyArray_Check(value) or hasattr(value, "__array__")


cdef inline object binary(Primitive op, object a, object b):
    if not (is_operand(a) and is_operand(b)):
        return NotImplemented
    return wrap(apply_simple(op, node_of(a), node_of(b)))


cdef int check_flag(object flag) except -1:
    if flag is not True and flag is not False and not isinstance(flag, (int, np.bool_)):
        raise TypeError(
            f"requires_grad must be True or False, not {type(flag).__name__}. "
            "Several numbers go in one list, as in mt.tensor([1.0, 2.0])."
        )
    return 0


# Reading values

cdef object only_element(Node node, str reader):
    if node.is_number:
        return node.data if node.is_literal else node.number
    array = array_of(node)
    if array.size != 1:
        raise ValueError(
            f"{reader} needs a tensor of one element, not {describe(node)}. "
            "Reduce it first, with .sum() or .mean(), or read it all with .numpy()."
        )
    return array.item()


cdef int note_read(Tensor tensor, str how, bint loses_gradient=True) except -1:
    """Count the read for whoever is watching a rule, and tell the tapes `how` it left."""
    cdef Mode mode = current_mode()
    mode.reads += 1
    if node_in(tensor).is_tracked and mode.recording and loses_gradient:
        mode.escapes += 1
        if how is not None and not mode.in_rule:
            tensor.node.has_escaped = True
            for tape in mode.tapes or ():
                tape._note_escape(tensor.node, how)
    return 0


cdef int warn_of_escape(Tensor tensor, str how) except -1:
    cdef Mode mode = current_mode()
    note_read(tensor, how)
    if tensor.node.is_tracked and mode.recording and not mode.in_rule:
        services["warn_of_escape"](tensor, how)
    return 0


# Updating

cdef object in_place(Primitive op, Tensor tensor, object other, str symbol):
    begin_update(tensor, symbol)
    result = binary(op, tensor, other)
    return result if result is NotImplemented else finish_update(tensor, result, symbol)


cdef int begin_update(Tensor tensor, str action) except -1:
    if node_in(tensor).starts_graph and current_mode().recording:
        raise RuntimeError(
            f"{action} would change {describe(tensor.node)}, a leaf that requires grad, while "
            "its uses are being recorded. To update a parameter, do so inside "
            "`with mt.no_grad():` or through `.data`. To compute with it, make a new tensor: "
            "write `y = x + ...`, or change `x.copy()`."
        )
    cdef Tensor owner = None if tensor.owner is None else tensor.owner()
    if owner is not None:  # it may have moved on since `.data` was taken
        point_at(tensor, same_value(owner.node))
    return 0


cdef Tensor finish_update(Tensor tensor, Tensor result, str action):
    cdef Node old = tensor.node
    if not same_shape(result.node, old):
        raise ValueError(
            f"{action} cannot give {describe(old)} the new shape {shape_of(result.node)}. "
            "Make a new tensor instead, as in `t = t + u`."
        )
    if not same_dtype(result.node, old):
        if not np.can_cast(result.dtype, tensor.dtype, "same_kind"):
            raise TypeError(
                f"{action} cannot store {result.dtype} in {describe(old)}, which has dtype "
                f"{tensor.dtype}. Start from floats, as in mt.tensor(0.0), or write `t = t + u`."
            )
        result = services["astype"](result, tensor.dtype)
    if tensor.owner is None and current_mode().recording:
        point_at(tensor, continued(old, result.node))
    else:
        overwrite(tensor, result.node)
    return tensor


cdef int overwrite(Tensor tensor, Node value) except -1:
    cdef Tensor owner = None if tensor.owner is None else tensor.owner()
    if owner is not None:
        point_at(owner, overwritten(owner.node, value))
    point_at(tensor, overwritten(tensor.node, value))
    return 0
