"""What the engine knows about an op: its forward function and one rule per input."""

cimport numpy as cnp

import numpy as np

cnp.import_array()

# In place of a rule: the input is remembered, but no gradient is ever sent to it.
LINK = object()

cdef dict KINDS = {
    np.add: ADD, np.subtract: SUBTRACT, np.multiply: MULTIPLY, np.divide: DIVIDE,
    np.negative: NEGATE, np.matmul: MATMUL,
}


cdef class Primitive:
    def __cinit__(self, str name not None, forward, tuple rules not None, bint variadic=False):
        if not rules:
            raise TypeError(
                f"The op {name!r} has no rules. Give one for each input, "
                "or None for an input with zero gradient."
            )
        self.name = name
        self.forward = forward
        self.rules = rules
        self.variadic = variadic
        self.all_carry = all([callable(rule) for rule in rules])
        self.is_ufunc = isinstance(forward, np.ufunc)
        if self.is_ufunc and not variadic:
            find_float64_loop(self, forward)

    def use_kernel(self, cnp.ufunc kernel not None):
        """Compute with this ufunc in place of `forward`, while shortcuts are on."""
        self.kernel, self.is_ufunc = kernel, True
        find_float64_loop(self, kernel)

    def __repr__(self):
        return f"<op {self.name}>"


cdef Primitive own_primitive(str role, object forward, tuple rules, bint variadic=False):
    """The op of nodes that the engine itself puts into a graph."""
    cdef Primitive op = Primitive(role, forward, rules, variadic)
    op.role, op.on_complex = role, "direct"
    return op


cdef Primitive refusing(str name, str message):
    """The op of a gradient that was computed outside the graph, and so has no derivative."""
    def refuse(*_):
        raise RuntimeError(message)

    cdef Primitive op = Primitive(name, None, (refuse,), True)
    op.role = "refused"
    return op


cdef int find_float64_loop(Primitive op, cnp.ufunc forward) except -1:
    """Note the ufunc's own float loops, so that small inputs can skip NumPy's dispatch."""
    cdef Py_ssize_t arity = len(op.rules)
    signature = "d" * arity + "->d"
    signatures = (<object>forward).types
    if arity > 2 or signature not in signatures:
        return 0
    if (<object>forward).signature is not None and forward is not np.matmul:
        return 0
    cdef Py_ssize_t index = signatures.index(signature)
    if forward.functions == NULL or forward.functions[index] == NULL:
        return 0
    op.loop = <Loop>forward.functions[index]
    op.loop_data = NULL if forward.data == NULL else forward.data[index]
    op.kind = KINDS.get(forward, ELEMENTWISE)
    if (single := signature.replace("d", "f")) in signatures:
        index = signatures.index(single)
        op.single_loop = <Loop>forward.functions[index]
        op.single_data = NULL if forward.data == NULL else forward.data[index]
    return 0
