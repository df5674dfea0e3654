"""One forward pass: it gives each new value its tangent, as soon as the value is computed.

A tangent is computed with ops like any others, so an older pass gives it a tangent in turn, and a
backward pass can go through it. Each pass keeps its own tangents, so none is taken for another's.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.apply cimport attach
from microtape._engine.core.mode cimport current_mode, rule_mode
from microtape._engine.core.node cimport input_of, number_node, same_value
from microtape._engine.core.pass_record cimport add_stamp
from microtape._engine.core.primitive cimport LINK, own_primitive
from microtape._engine.core.seeds cimport seed_node
from microtape._engine.forward.tangent cimport Slopes, carries, slopes_of
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap, zeros_like

from microtape._engine.memory.revisits import with_values

OPEN = ()  # in every thread, oldest first


cdef int carry_tangents(Node out, Mode mode, bint may_forget) except -1:
    """`out` is new and tracked, and one of its inputs moves."""
    cdef Perturbation each
    cdef History history = None
    cdef Node source
    if not OPEN:
        return 0
    out.is_moving = out.is_private = True
    for position in range(out.arity):
        source = input_of(out, position)
        out.is_private &= source.is_private or not source.is_tracked
    if mode.fresh is not None:
        mode.fresh.append(out)
    cdef bint is_users = not mode.in_rule
    if is_users:
        mode.fresh = [out]
    try:
        for each in OPEN:  # oldest first, since a rule may read `out`
            if (mode.muted is None or each not in mode.muted) and each.visit(out, mode):
                history = history or each.history
        if is_users and may_forget and history is not None and mode.tapes is None:
            history.trim(mode.fresh)
    finally:
        if is_users:
            mode.fresh = None
    return 0


@cython.final
cdef class Perturbation:
    """A nudge to some variables, in one or more directions at once.

    An op whose tangent cannot be found leaves its error in the tangent's place, and so do those
    that use its result. That matters only if a result of the function is among them.
    """

    def __cinit__(self, Py_ssize_t directions, bint may_record, History history):
        self.directions, self.may_record, self.history = directions, may_record, history
        self.tangents = {}
        self.discard = self.tangents.pop
        self.record = PassRecord.__new__(PassRecord)
        self.record.kind, self.record.outputs, self.record.targets = "tangent", [], []
        self.record.seeds, self.record.replaced = {}, {}

    def __enter__(self):
        """From now on, tangents travel with the values."""
        global OPEN
        OPEN += (self,)
        return self

    def __exit__(self, *_):
        global OPEN
        OPEN = tuple([each for each in OPEN if each is not self])
        self.tangents.clear()

    def seed(self, Tensor variable not None, list tangents not None):
        """Give a variable its tangent for each direction."""
        cdef Node node = node_of(variable)
        cdef Mode outer = current_mode()
        if len(tangents) != self.directions or not node.is_tracked:
            raise ValueError("A variable must be tracked, and have one tangent for each direction.")
        if self.history is not None:
            node.is_moving = True
        self.record.targets.append(node.serial)
        self.record.seeds[node.serial] = number_node(1)  # only its age is read
        cdef Mode mode = self.enter_mode(node, self.must_record(node, [tangents], outer), outer)
        try:
            seeds = [None if t is None else seed_node(node, node_of(t), mode) for t in tangents]
            self.store(node, [None if t is None else self.kept(node, t, mode) for t in seeds])
        finally:
            mode.leave()

    def sweep(self, list nodes not None, list ends not None):
        """Carry the tangents through nodes that exist already, oldest first, to `ends`."""
        cdef Node node, source
        last_readers = {source: node for node in nodes for source in node.inputs}
        last_readers.update(dict.fromkeys(ends))
        for node in with_values(nodes):
            if not node.starts_graph:
                self.visit(node, current_mode())
                for source in node.inputs:
                    if last_readers[source] is node and not source.starts_graph:
                        self.discard(PyWeakref_NewRef(source, None), None)

    def reaches(self, Node node not None):
        """Whether the node was computed from the variables."""
        return self.find(node) is not None

    def results(self, Tensor output not None, list linked):
        """The output's tangent for each direction, or the error that stands in for them.

        Unless `linked` is None they are tracked, with a gradient of at least zero for those.
        """
        cdef Node node = node_of(output), tangent
        cdef Mode mode
        cdef list results = []
        found = self.find(node)
        if isinstance(found, Exception):
            return found
        for entry in found or [None] * self.directions:
            tangent = zeros_like(node) if entry is None else node_of(entry)
            if tangent.dtype.kind not in "fc":
                tangent = node_of(wrap(tangent) * 1.0)
            if linked is None:
                results.append(wrap(same_value(tangent)))
                continue
            op = own_primitive("identity", None, (lambda g, *_: g, *[LINK] * len(linked)))
            op.role = "linked"
            mode = self.enter_mode(node, True, current_mode())
            try:
                tangent = attach(same_value(tangent), op, (tangent, *[t._node for t in linked]))
                results.append(wrap(tangent))
            finally:
                mode.leave()
            add_stamp(&self.record.gradient_log, node.serial, tangent.serial)
        self.record.outputs.append(node.serial)
        return results

    cdef object find(self, Node node):
        if not node.is_tracked:
            return None
        return self.tangents.get(PyWeakref_NewRef(owner_of(node), None))

    cdef int store(self, Node node, object tangents) except -1:
        self.tangents[PyWeakref_NewRef(owner_of(node), self.discard)] = tangents
        return 0

    cdef bint visit(self, Node node, Mode outer) except -1:
        """Find the node's tangents, unless this pass moves none of its inputs."""
        cdef list entries = []  # for each input
        cdef bint is_reached = False, moves = False
        cdef Py_ssize_t position
        for position in range(node.arity):
            entry = self.find(input_of(node, position))
            is_reached |= entry is not None
            if entry is not None and not carries(node, position):
                entry = None
            if isinstance(entry, Exception):
                self.store(node, entry)
                return True
            moves = moves or (entry is not None and any([t is not None for t in <list>entry]))
            entries.append(entry)
        if not moves:
            if is_reached:
                self.store(node, [None] * self.directions)
            return is_reached
        cdef Mode mode = self.enter_mode(node, self.must_record(node, entries, outer), outer)
        try:
            self.store(node, self.push(node, entries, mode))
        except Exception as error:
            self.store(node, error.with_traceback(None))
        finally:
            mode.leave()
        return True

    cdef object push(self, Node node, list entries, Mode mode):
        cdef Slopes slopes = slopes_of(node, mode)
        cdef list tangents = [], incoming
        cdef Py_ssize_t direction
        cdef Node tangent
        for direction in range(self.directions):
            incoming = [
                None if entry is None or entry[direction] is None else node_of(entry[direction])
                for entry in entries
            ]
            tangent = slopes.times(incoming) if any(incoming) else None
            tangents.append(None if tangent is None else self.kept(node, tangent, mode))
        return tangents

    cdef bint must_record(self, Node node, list entries, Mode outer) except -1:
        """A tangent needs no graph if no older pass and no tracked value has a stake in it."""
        if not self.may_record:
            return False
        if self.history is None or OPEN[0] is not self or outer.tapes is not None:
            return True
        if not node.is_private or not (node.op is None or node.op.pure):  # it may capture anything
            return True
        for entry in entries:
            for tangent in entry or ():
                if isinstance(tangent, Tensor) and node_of(tangent).is_tracked:
                    return True
        return False

    cdef Mode enter_mode(self, Node node, bint recording, Mode outer):
        """The ops that compute a tangent are none of this pass's business, nor a newer one's."""
        cdef tuple newer = OPEN[OPEN.index(self):]
        cdef Mode mode = rule_mode(recording)
        mode.origin, mode.order = node, node.order + 1
        if recording:
            mode.record, mode.tapes = self.record, outer.tapes
            mode.call, mode.offset = node.call, node.offset
        mode.enter()
        mode.muted = (outer.muted or ()) + newer
        return mode

    cdef object kept(self, Node node, Node tangent, Mode mode):
        """A handle on a finished tangent. A graph that others will see notes whose it is."""
        if not mode.recording:
            return wrap(tangent)
        cdef bint is_unseen = self.history is not None and mode.tapes is None and (
            tangent.is_private or not tangent.is_tracked or not self.history.is_wanted
        )
        if is_unseen:
            return wrap(same_value(tangent) if OPEN[0] is self else tangent)
        add_stamp(&self.record.gradient_log, node.serial, tangent.serial)
        return wrap(tangent)


cdef inline object owner_of(Node node):
    """All versions of a leaf are one variable, as they are to a backward pass."""
    return node.own_account if node.starts_graph and node.own_account is not None else node


def make_private(Tensor variable not None):
    """Mark a leaf that a transform made for itself, in forward mode or inside it."""
    cdef Node node = node_of(variable)
    if node.starts_graph:
        node.is_moving = node.is_private = node.own_account.is_private = True
