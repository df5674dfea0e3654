"""The values that checkpoints forgot, for a picture. The nodes borrow them, and keep nothing."""

from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport Node, array_of, has_value
from microtape._engine.fast.shortcuts cimport quick_apply
from microtape._engine.memory.digests cimport digest_of
from microtape._engine.memory.freed cimport Freed, freed
from microtape._engine.memory.options cimport options_of
from microtape._engine.memory.segments cimport Segment, are_twins, follows_from_inputs, segment_of
from microtape._engine.tensor.mode cimport Mode, rule_mode

from microtape._engine.memory.freed import FreedValueError


def recall(list nodes not None):
    """Arrays that stand in for the forgotten ones of `nodes`, oldest first, while the list lives.

    Built-in ops are computed again from their inputs. The user's function, which may have effects,
    only runs for what no op computed, such as a dropout mask.
    """
    cdef list arrays = []
    cdef set tried = set()
    cdef Node node
    for node in nodes:
        if node is None or segment_of(node) is None or has_value(node):
            continue
        if node.value is not None:  # another picture has it
            arrays.append(node.value)
        elif not recompute(node, arrays):
            ask_function(segment_of(node), tried, arrays)
    return arrays


cdef bint recompute(Node node, list arrays) except -1:
    if not follows_from_inputs(node):
        return False
    cdef Mode mode = rule_mode(False)
    mode.enter()
    try:
        twin = quick_apply(node.op, node.inputs, options_of(node))
    except FreedValueError:  # an input is gone for good, as it would be without a checkpoint
        return True
    finally:
        mode.leave()
    lend(node, array_of(twin), arrays)
    return True


cdef int ask_function(Segment segment, set tried, list arrays) except -1:
    """What a second run gets wrong, or never reaches, stays unknown."""
    cdef Node node, twin
    if segment is None or segment in tried or segment.again is None:
        return 0
    tried.add(segment)
    ask_function(segment.parent, tried, arrays)
    try:
        twins = segment.rerun()
    except Exception:
        return 0
    for reference, twin in zip(segment.members, twins):
        node = None if reference is None else reference()
        if node is not None and node.value is None and has_value(twin):
            if are_twins(node, twin) and digest_of(twin) == node.notes.digest:
                lend(node, array_of(twin), arrays)
    return 0


cdef int lend(Node node, object array, list arrays) except -1:
    cdef Freed remains = freed(array.shape, array.dtype)
    remains.elsewhere = PyWeakref_NewRef(array, None)
    node.data = remains
    arrays.append(array)
    return 0
