"""What a detach remembers for pictures, outside a tape.

Keeping the real subgraph would make `h = h.detach()` in a loop grow for ever. So a cut keeps
ghosts: copies of a few nodes, with the serial numbers of their originals, which refer only
weakly to large arrays and to accounts.
"""

cimport numpy as cnp
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport (
    SMALL_SIZE, Freed, account_behind, copy_site, dtype_of, freed, has_array, has_value, input_of,
    new_node, notes_of, set_inputs, shape_of,
)
from microtape._engine.memory.options cimport bulk_of

cnp.import_array()

cdef enum:
    MAX_GHOSTS = 64     # behind a cut
    MAX_SINCE_CUT = 16  # constants between a cut and where it is used


cdef Node summarise(Node node):
    """Ghosts of the nodes nearest to `node`, found breadth first. Earlier cuts end the search."""
    cdef dict ghosts = {node.serial: ghost_of(node)}
    cdef list originals = [node]
    cdef Node original, source, ghost
    for original in originals:  # grows as it goes
        if original.arity == 0:
            continue
        ghost = ghosts[original.serial]
        is_cut = original.starts_graph or not original.is_tracked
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
        ghost.keywords = original.keywords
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
            ghost.keywords, ghost.since_cut = source.keywords, source.since_cut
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
    constant.second = constant.others = constant.keywords = None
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
    ghost.is_tracked, ghost.starts_graph = node.is_tracked, node.starts_graph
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
    if node.starts_graph and account_behind(node) is not None:
        notes_of(ghost).account = PyWeakref_NewRef(account_behind(node), None)
    if node.notes is not None:
        notes_of(ghost).name = node.notes.name
    return ghost


cdef bint has_bulky_options(Node node) except -1:
    return node.options_aged or bulk_of(node.keywords) > 0
