"""The latest time that each place in the program took a tracked value's numbers out of the graph.

The value's own node may be gone by the time that somebody asks why a gradient is missing.
"""

from cpython.object cimport PyObject

from microtape._engine.core.node cimport input_of
from microtape._engine.record.call_sites cimport Call, current_call
from microtape._engine.record.serials cimport next_serial

cdef enum:
    MAX_PLACES = 64
    MAX_SEARCHED = 500  # nodes

cdef dict latest = {}


def latest_escapes():
    """(call, offset, when, how, the node's serial number, those of the leaves behind it)."""
    return list(latest.values())


cdef int note_escape(Node node, str how) except -1:
    cdef int offset
    cdef Call call = current_call(&offset)
    if call is None or node.is_spent:  # a spent node has no gradient left to lose
        return 0
    # Every training loop logs with `.item()`, so that must not search the graph.
    leaves = () if how == "item()" and not node.is_leaf else leaves_near(node)
    place = (<size_t><PyObject*>call.code, offset, call.offset)
    latest.pop(place, None)
    latest[place] = (call, offset, next_serial(), how, node.serial, leaves)
    if len(latest) > MAX_PLACES:
        del latest[next(iter(latest))]
    return 0


cdef list leaves_near(Node start):
    """Each leaf goes by the serial number of its first version."""
    cdef list nodes = [start], leaves = []
    cdef set seen = set()
    cdef Node node, source
    for node in nodes:  # grows as it goes
        if node.is_leaf:
            leaves.append(node.accumulator.oldest)
            continue
        for position in range(min(node.arity, MAX_SEARCHED - len(nodes))):
            source = input_of(node, position)
            if source.is_tracked and source not in seen:
                seen.add(source)
                nodes.append(source)
    return leaves
