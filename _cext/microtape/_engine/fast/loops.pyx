"""The part of an op that only shortcuts read: NumPy's inner loops for it, and a few hints."""

cimport numpy as cnp

import numpy as np

cnp.import_array()

cdef dict KINDS = {
    np.add: ADD, np.subtract: SUBTRACT, np.multiply: MULTIPLY, np.divide: DIVIDE,
    np.negative: NEGATE, np.matmul: MATMUL,
}


cdef class Loops:
    def __cinit__(self, _name, forward, tuple rules not None, bint variadic=False):
        self.is_ufunc = isinstance(forward, np.ufunc)
        if self.is_ufunc and not variadic:
            find_loops(self, forward, len(rules))

    def use_kernel(self, cnp.ufunc kernel not None):
        """Compute with this ufunc in place of `forward`, while shortcuts are on."""
        self.kernel, self.is_ufunc = kernel, True
        find_loops(self, kernel, len(self.rules))


cdef int find_loops(Loops op, cnp.ufunc forward, Py_ssize_t arity) except -1:
    """Note the ufunc's own float loops, so that small inputs can skip NumPy's dispatch."""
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
