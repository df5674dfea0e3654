"""Values that a pass freed or a checkpoint forgot, worked out again for a picture.

A node's inputs are the versions that its op saw, so the op gives the same numbers again, even if
the weights were updated since. The new node is its twin. It only borrows the twin's value, so it
stays freed and spent, and keeps nothing when the picture is gone.
"""

from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport Node, dtype_of, has_value, same_value, shape_of
from microtape._engine.fast.shortcuts cimport quick_apply
from microtape._engine.memory.digests cimport digest_of
from microtape._engine.memory.freed cimport Freed, freed
from microtape._engine.memory.options cimport options_of
from microtape._engine.memory.segments cimport Segment, are_twins, follows_from_inputs, segment_of
from microtape._engine.tensor.mode cimport Mode, rule_mode

from microtape._engine.memory.freed import FreedValueError


def recall(list nodes not None):
    """Give `nodes`, which come oldest first, their values for as long as the result lives.

    Only built-in ops run again. A checkpoint's function, which may have effects, runs for what no
    op computed, such as a dropout mask. Any other value that is gone stays unknown.
    """
    cdef list twins = []
    cdef dict known = {}  # by serial, which a ghost shares with its original
    cdef set tried = set()
    cdef Node node, twin
    for node in nodes:
        if node is None:
            continue
        if has_value(node):
            known[node.serial] = node
            continue
        twin = twin_in_use(node) or recomputed(node, known)
        if twin is None and segment_of(node) is not None and not follows_from_inputs(node):
            ask_function(segment_of(node), tried, twins)
            twin = twin_in_use(node)
        if twin is not None:
            known[node.serial] = twin
            twins.append(twin)
    return twins


cdef Node twin_in_use(Node node):
    """Another picture may have the value, and a ghost's may still be held elsewhere."""
    elsewhere = (<Freed>node.data).elsewhere
    if isinstance(elsewhere, BorrowedValue):
        return (<BorrowedValue>elsewhere).twin()
    return None if node.value is None else same_value(node)


cdef Node recomputed(Node node, dict known):
    if node.op is None or node.is_truncated or not node.arity:
        return None
    if not (node.lifetime.is_expendable or node.is_ghost or segment_of(node) is not None):
        return None  # nothing has freed it: its op raised, so it never had a value
    cdef tuple inputs = tuple([known.get(source.serial, source) for source in node.inputs])
    cdef Mode mode = rule_mode(True)  # recorded, so that a loop's versions are stored as edits
    mode.enter()
    try:
        if node.op.role in ("detach", "identity"):
            return lend(node, same_value(inputs[0]))
        if node.op.pure and node.op.forward is not None:
            return lend(node, quick_apply(node.op, inputs, options_of(node)))
    except FreedValueError:  # an input is gone for good
        pass
    finally:
        mode.leave()
    return None


cdef int ask_function(Segment segment, set tried, list twins) except -1:
    """What a second run gets wrong, or never reaches, stays unknown."""
    cdef Node node, twin
    if segment is None or segment in tried or segment.again is None:
        return 0
    tried.add(segment)
    ask_function(segment.parent, tried, twins)
    try:
        made = segment.rerun()
    except Exception:
        return 0
    for reference, twin in zip(segment.members, made):
        node = None if reference is None else reference()
        if node is not None and node.value is None and has_value(twin):
            if are_twins(node, twin) and digest_of(twin) == node.notes.digest:
                twins.append(lend(node, same_value(twin)))
    return 0


cdef class BorrowedValue:
    """Like a weak reference to the twin's array, which the twin may only have as edits."""

    cdef object twin

    def __call__(self):
        twin = self.twin()
        return None if twin is None else twin.value


cdef Node lend(Node node, Node twin):
    cdef BorrowedValue borrowed = BorrowedValue()
    cdef Freed remains = freed(shape_of(node), dtype_of(node))
    borrowed.twin = PyWeakref_NewRef(twin, None)
    remains.elsewhere = borrowed
    node.data = remains
    return twin
