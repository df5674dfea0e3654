"""Listing and numbering the nodes behind some results. A Trace may hold a million of them."""

from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from microtape._engine.core.node cimport Node, dtype_of, input_of, shape_of
from microtape._engine.core.op cimport LINK, rule_for
from microtape._engine.record.by_serial cimport BySerial

from microtape._engine.record.replay import Completion, Contribution


def history_of(roots, BySerial known=None, double limit=float("inf")):
    """The roots and what they were made from, oldest first, without `known` serials.

    Plain constants are left for `number_nodes` to add. It gives up soon after `limit` nodes.
    """
    cdef BySerial found = BySerial()
    cdef list stack = [<Node?>root for root in roots if root is not None]
    cdef Node node, twin
    cdef Py_ssize_t position, count = 0
    while stack and count <= limit:
        node = <Node>stack.pop()
        if node.op is None and not node.is_tracked:
            continue
        twin = found.find(node.serial)
        if twin is None and known is not None and known.find(node.serial) is not None:
            continue
        if twin is None or is_fuller(node, twin):
            found.put(node.serial, node)
            count += twin is None
            for position in range(node.arity):
                stack.append(input_of(node, position))
    return [node for node in found.values() if node.op is None or node.op.role != "links"]


cdef bint is_fuller(Node node, Node twin) noexcept:
    """A node shares its serial number with its ghosts, which know less."""
    return twin.is_ghost and (not node.is_ghost or (twin.is_truncated and not node.is_truncated))


def number_nodes(list history not None, list nodes not None, BySerial ids not None):
    """Append a history to `nodes`, with `ids` by serial. Returns each one's inputs and order.

    A plain constant comes just before its first consumer, and takes that one's order.
    """
    cdef list inputs = [], orders = []
    cdef tuple sources
    cdef Node node, source
    cdef Py_ssize_t position
    for node in history:
        if node is None:
            raise TypeError("A history holds nodes only.")
        sources = PyTuple_New(arity_without_links(node))
        for position in range(len(sources)):
            source = input_of(node, position)
            id = None if source.is_literal else ids.find(source.serial)
            if id is None:
                id = len(nodes)
                nodes.append(source)
                inputs.append(())
                orders.append(node.order)
                if not source.is_literal:  # a Python number is written anew at each use
                    ids.put(source.serial, id)
            set_item(sources, position, id)
        ids.put(node.serial, len(nodes))
        nodes.append(node)
        inputs.append(sources)
        orders.append(node.order)
    return inputs, orders


cdef inline int arity_without_links(Node node) except -1:
    """The engine links a recorded gradient to its output, but no value flows that way."""
    cdef int arity = node.arity
    while arity and node.op is not None and rule_for(node.op, arity - 1) is LINK:
        arity -= 1
    return arity


def columns_of(list nodes not None, Py_ssize_t start, BySerial ids not None):
    """The facts of the nodes from `start` on. One visit to each is far quicker than one a fact."""
    cdef list ops = [], shapes = [], dtypes = [], tracked = [], serials = [], origins = []
    cdef list literals = [], notable = []
    cdef Node node
    for id in range(start, len(nodes)):
        node = nodes[id]
        ops.append(node.op)
        shapes.append(shape_of(node))
        dtypes.append(dtype_of(node))
        tracked.append(node.is_tracked != 0)
        serials.append(node.serial)
        origins.append(None if node.origin is None else ids.find(node.origin.serial))
        if node.is_literal:
            literals.append(id)
        if is_notable(node):
            notable.append(id)
    return ops, shapes, dtypes, tracked, serials, origins, literals, notable


cdef bint is_notable(Node node) noexcept:
    """Whether there is more to know of it than of most nodes in a graph of single numbers."""
    return (
        not node.is_number or node.is_leaf or node.is_ghost or node.is_truncated
        or node.from_no_grad or node.has_escaped or node.options is not None
        or node.accumulator is not None or node.notes is not None
    )


def with_ids(list events not None, BySerial ids not None, type kind not None, missing):
    """A replay's events with ids in the place of nodes. `missing(node, event)` makes an id.

    Returns the contributions, each as a named tuple of that `kind`, and the completions, each
    followed by the last contribution before it.
    """
    cdef list contributions = [], completions = []
    cdef Py_ssize_t position
    cdef tuple fields
    from_fields, sent = tuple.__new__, None
    for event in events:
        if type(event) is Completion:
            node, total, gradient = <tuple>event
            completions.append((
                id_of(node, ids, missing, event), id_of(total, ids, missing, event),
                id_of(gradient, ids, missing, event), sent,
            ))
        elif type(event) is Contribution:
            fields = PyTuple_New(len(<tuple>event))
            for position in range(len(fields)):
                set_item(fields, position, id_of((<tuple>event)[position], ids, missing, event))
            sent = from_fields(kind, fields)
            contributions.append(sent)
        else:
            raise TypeError("An event is a Contribution or a Completion.")
    return contributions, completions


cdef inline object id_of(object item, BySerial ids, object missing, object event):
    if type(item) is not Node:
        return item
    id = ids.find((<Node>item).serial)
    return missing(item, event) if id is None else id


cdef inline void set_item(tuple fresh, Py_ssize_t position, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, position, item)
