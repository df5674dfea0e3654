"""An op that raised, so that a picture of its tape can end with it."""

from microtape._engine.core.node cimport Node, new_node, set_inputs
from microtape._engine.memory.cycles cimport show
from microtape._engine.memory.freed cimport freed
from microtape._engine.record.noting cimport locate, place
from microtape._engine.tensor.mode cimport Mode, current_mode

import numpy as np


cdef int note_failure(Primitive op, tuple inputs, dict options) except -1:
    cdef Mode mode = current_mode()
    if mode.tapes is not None and not mode.in_rule:
        node = failed_node(op, inputs, options)
        for tape in mode.tapes:
            tape._note_attempt(node)
    return 0


def failed_node(Primitive op, tuple inputs not None, dict options):
    """What a picture shows for an op that raised: a node with inputs and a place, but no value."""
    cdef Node out = new_node()
    out.data = freed((), np.dtype(float))
    out.op, out.options = op, options
    locate(out, current_mode())
    if inputs:
        set_inputs(out, inputs)
        place(out, current_mode())
        show(out)
    return out
