"""The forward pass of one op: compute its value, and keep in a node how it was made."""

cimport numpy as cnp

from microtape._engine.core.node cimport input_of, is_complex, is_float, set_inputs
from microtape._engine.forward.perturbation cimport OPEN, carry_tangents
from microtape._engine.memory.lifetimes cimport hold_inputs
from microtape._engine.record.noting cimport note_op
from microtape._engine.tensor.evaluate cimport evaluate
from microtape._engine.tensor.mode cimport Mode, current_mode

cnp.import_array()


cdef Node apply(Primitive op, tuple inputs, dict options):
    op = op_for(op, inputs)
    cdef Node out = evaluate(op, inputs, options)  # op.forward(*values, **options), checked
    out.op, out.options = op, options
    set_inputs(out, inputs)
    join_graph(out)
    return out


cdef int join_graph(Node out) except -1:
    """A result is tracked if one of its inputs is, unless it has no slope or recording is off."""
    cdef Mode mode = current_mode()
    cdef Py_ssize_t position
    if mode.recording and is_float(out):
        for position in range(out.arity):
            out.is_tracked |= input_of(out, position).is_tracked
    if out.is_tracked:
        hold_inputs(out)  # its rules will need their values
    note_op(out, mode)  # for pictures; a constant keeps its inputs only if one would show them
    if out.is_tracked and OPEN:  # forward mode is running
        carry_tangents(out, mode)
    return 0


cdef Node attach(Node out, Primitive op, tuple inputs):
    """Put a value that the engine made itself into the graph, as if `op` had computed it."""
    out.op, out.is_tracked = op, True
    set_inputs(out, inputs)
    join_graph(out)
    return out


cdef inline Primitive op_for(Primitive op, tuple inputs):
    """`op`, or the op that it names to take its place for complex inputs."""
    for node in inputs:
        if is_complex(<Node>node) and isinstance(op.on_complex, Primitive):
            return <Primitive>op.on_complex
    return op
