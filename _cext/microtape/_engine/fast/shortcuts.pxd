from microtape._engine.core.node cimport Node
from microtape._engine.core.op cimport Primitive
from microtape._engine.fast.loops cimport ADD, DIVIDE, MULTIPLY, NEGATE, SUBTRACT

cdef Node quick_apply(Primitive op, tuple inputs, dict options)
cdef Node apply_simple(Primitive op, Node a, Node b)
cdef double loop_on_numbers(Primitive op, double a, double b) except? -1


cdef inline double on_numbers(Primitive op, double a, double b) except? -1:
    if op.kind == MULTIPLY:
        return a * b
    if op.kind == ADD:
        return a + b
    if op.kind == SUBTRACT:
        return a - b
    if op.kind == NEGATE:
        return -a
    if op.kind == DIVIDE:
        return a / b
    return loop_on_numbers(op, a, b)
