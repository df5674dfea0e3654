"""What a detach remembers for pictures, outside a tape.

Keeping the real subgraph would make `h = h.detach()` in a loop grow for ever. So a cut keeps
ghosts: copies of a few nodes, with the serial numbers of their originals, which refer only
weakly to large arrays and to accumulators.
"""

cimport numpy as cnp
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport (
    dtype_of, has_array, has_value, input_of, new_node, same_value, set_inputs, shape_of,
)
from microtape._engine.core.op cimport Primitive, own_primitive
from microtape._engine.memory.freed cimport SMALL_SIZE, Freed, freed
from microtape._engine.memory.lifetimes cimport hold_inputs
from microtape._engine.memory.options cimport bulk_of
from microtape._engine.record.noting cimport locate, note_history, notes_of, place
from microtape._engine.record.provenance cimport copy_site
from microtape._engine.tensor.grads cimport accumulator_behind
from microtape._engine.tensor.mode cimport Mode, current_mode

import numpy as np

cnp.import_array()

cdef enum:
    MAX_GHOSTS = 64     # behind a cut
    MAX_SINCE_CUT = 16  # constants between a cut and where it is used

cdef Primitive DETACH = own_primitive("detach", np.asarray, (None,))


cdef Node cut(Node node):
    """A constant with the value of `node`, which remembers for pictures where it came from."""
    cdef Mode mode = current_mode()
    cdef Node out = same_value(node)
    locate(out, mode)
    if not node.is_tracked:
        out.from_no_grad = node.from_no_grad
        if not node.since_cut and mode.tapes is None:
            return out
    out.op = DETACH
    if mode.tapes is not None:
        set_inputs(out, (node,))
        hold_inputs(out)
        note_history(out, mode)
    elif node.is_tracked:
        set_inputs(out, (summarise(node),))
        out.order = node.order
    else:
        set_inputs(out, (node,))
        place(out, mode)
        remember_cuts(out)
        return out
    out.since_cut = node.is_tracked
    return out


cdef Node summarise(Node node):
    """Ghosts of the nodes nearest to `node`, found breadth first. Earlier cuts end the search."""
    cdef dict ghosts = {node.serial: ghost_of(node)}
    cdef list originals = [node]
    cdef Node original, source, ghost
    for original in originals:  # grows as it goes
        if original.arity == 0:
            continue
        ghost = ghosts[original.serial]
        is_cut = original.is_leaf or not original.is_tracked
        if is_cut or len(originals) + original.arity > MAX_GHOSTS or has_bulky_options(original):
            ghost.is_truncated = True
            continue
        inputs = []
        for position in range(original.arity):
            source = input_of(original, position)
            if source.serial not in ghosts:
                ghosts[source.serial] = ghost_of(source)
                originals.append(source)
            inputs.append(ghosts[source.serial])
        set_inputs(ghost, tuple(inputs))
        ghost.options = original.options
    return ghosts[node.serial]


cdef int remember_cuts(Node constant) except -1:
    """Swap a constant's inputs for ghosts, so that `0.9 * q.detach()` still shows its cut."""
    cdef list inputs = []
    cdef Node source, ghost
    cdef Py_ssize_t size = 1
    for position in range(constant.arity):
        source = input_of(constant, position)
        size += max(source.since_cut, 1)
        if size > MAX_SINCE_CUT or has_bulky_options(constant):
            return skip_to_cut(constant)
        ghost = ghost_of(source)
        if source.since_cut:  # its inputs are ghosts already
            set_inputs(ghost, source.inputs)
            ghost.options, ghost.since_cut = source.options, source.since_cut
        elif source.arity:
            ghost.is_truncated = True
        inputs.append(ghost)
    set_inputs(constant, tuple(inputs))
    constant.since_cut = size
    return 0


cdef int skip_to_cut(Node constant) except -1:
    """The history is too long to keep: link the constant straight to its latest cut."""
    cdef Node source = constant, candidate
    while source.since_cut != 1:
        for candidate in source.inputs:
            if candidate.since_cut:
                source = candidate
    cdef Node cut = ghost_of(source)
    set_inputs(cut, source.inputs)
    cut.since_cut = 1
    constant.second = constant.others = constant.options = None
    set_inputs(constant, (cut,))
    constant.since_cut, constant.is_truncated = 2, True
    return 0


cdef Node ghost_of(Node node):
    cdef Node ghost = new_node()
    ghost.is_ghost = True
    ghost.serial, ghost.order, ghost.op = node.serial, node.order, node.op
    ghost.made_in = node.made_in
    copy_site(ghost, node)
    ghost.number, ghost.is_number, ghost.is_literal = node.number, node.is_number, node.is_literal
    ghost.is_tracked, ghost.is_leaf = node.is_tracked, node.is_leaf
    ghost.from_no_grad, ghost.is_truncated = node.from_no_grad, node.is_truncated
    if not has_array(node):  # edits would keep a large array alive
        is_edited = has_value(node) and not node.is_number
        ghost.data = freed(shape_of(node), dtype_of(node)) if is_edited else node.data
    elif cnp.PyArray_SIZE(<cnp.ndarray>node.data) > SMALL_SIZE:
        ghost.data = freed(shape_of(node), dtype_of(node))
        (<Freed>ghost.data).elsewhere = PyWeakref_NewRef(node.data, None)
    else:
        ghost.data = node.data.copy()  # a small view would pin its large base
        cnp.PyArray_CLEARFLAGS(<cnp.ndarray>ghost.data, cnp.NPY_ARRAY_WRITEABLE)
    if node.is_leaf and accumulator_behind(node) is not None:
        notes_of(ghost).accumulator = PyWeakref_NewRef(accumulator_behind(node), None)
    if node.notes is not None:
        notes_of(ghost).name = node.notes.name
    return ghost


cdef bint has_bulky_options(Node node) except -1:
    return node.lifetime.options_aged or bulk_of(node.options) > 0
