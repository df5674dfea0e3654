"""One forward pass: it gives each new value its tangent, as soon as the value is computed.

A tangent is computed with ops like any others, so an older pass gives it a tangent in turn, and a
backward pass can go through it. Each pass keeps its own tangents, so none is taken for another's.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.backward.seeds cimport seed_node
from microtape._engine.core.apply cimport attach
from microtape._engine.core.node cimport input_of, number_node, same_value
from microtape._engine.core.op cimport LINK, own_primitive
from microtape._engine.forward.forgetting cimport forget_inputs
from microtape._engine.forward.tangent cimport Slopes, carries, slopes_of
from microtape._engine.record.pass_record cimport add_stamp
from microtape._engine.tensor.mode cimport current_mode, rule_mode
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap, zeros_like

from microtape._engine.memory.revisits import with_values

OPEN = ()  # in every thread, oldest first

cdef Primitive LINKS = own_primitive("links", None, (LINK,), True)
cdef Primitive LINKED = own_primitive("identity", None, (lambda g, *_: g, LINK))
LINKED.role = "linked"


cdef int carry_tangents(Node out, Mode mode) except -1:
    """Give a new tracked node its tangent in each open pass."""
    cdef Perturbation each
    cdef bint forgets = mode.forgets and mode.tapes is None and not out.is_overwrite
    if forgets:
        mode.to_forget = []
    if mode.to_forget is not None:
        mode.to_forget.append(out)
    try:
        for each in OPEN:  # oldest first, since a rule may read `out`
            if not (each.is_sweep or each in (mode.muted or ())):
                each.visit(out, mode)
        for node in mode.to_forget if forgets else ():
            forget_inputs(node)
    finally:
        if forgets:
            mode.to_forget = None
    return 0


cdef class Recorded(list):
    """Tangents that were computed with recording on."""


@cython.final
cdef class Perturbation:
    """A nudge to some variables, in one or more directions at once.

    An op whose tangent cannot be found leaves its error in the tangent's place, and so do those
    that use its result. That matters only if a result of the function is among them.
    """

    def __cinit__(self, Py_ssize_t directions, bint may_record, bint is_sweep=False):
        self.directions, self.may_record, self.is_sweep = directions, may_record, is_sweep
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
        if len(tangents) != self.directions or not node.is_tracked:
            raise ValueError("A variable must be tracked, and have one tangent for each direction.")
        self.record.targets.append(node.serial)
        self.record.seeds[node.serial] = number_node(1)  # only its age is read
        cdef bint is_tracked = any([isinstance(t, Tensor) and t.requires_grad for t in tangents])
        cdef bint recording = self.may_record and (is_tracked or self.must_record(node))
        cdef Mode mode = self.enter_mode(node, recording, current_mode())
        try:
            seeds = [None if t is None else seed_node(node, node_of(t), mode) for t in tangents]
            self.store(node, self.kept(node, seeds, mode))
        finally:
            mode.leave()

    def sweep(self, list nodes not None, list ends not None):
        """Carry the tangents through nodes that exist already, oldest first, to `ends`."""
        cdef Node node, source
        last_readers = {source: node for node in nodes for source in node.inputs}
        last_readers.update(dict.fromkeys(ends))
        for node in with_values(nodes):
            if not node.is_leaf:
                self.visit(node, current_mode())
                for source in node.inputs:
                    if last_readers[source] is node and not source.is_leaf:
                        self.discard(PyWeakref_NewRef(source, None), None)

    def error_in(self, Tensor output not None):
        """The error that stands in for the output's tangents, or None."""
        found = self.find(node_of(output))
        return found if isinstance(found, Exception) else None

    def results(self, list outputs not None, list variables not None, bint tracked):
        """Each output's tangent for each direction. `error_in` must have found none."""
        cdef Node links = None
        if tracked and outputs:  # so that a tangent's gradient is at least zero for all of these
            ends = tuple([node_of(<Tensor?>each) for each in (*variables, *outputs)])
            links = self.attached(number_node(0), LINKS, ends, node_of(outputs[0]))
        return [self.results_for(node_of(<Tensor?>output), links) for output in outputs]

    cdef list results_for(self, Node node, Node links):
        cdef list results = []
        cdef Node tangent, result
        for entry in self.find(node) or [None] * self.directions:
            tangent = zeros_like(node) if entry is None else node_of(entry)
            if tangent.dtype.kind not in "fc":
                tangent = node_of(wrap(tangent) * 1.0)
            result = same_value(tangent)
            if links is not None:
                self.attached(result, LINKED, (tangent, links), node)
                add_stamp(&self.record.gradient_log, node.serial, result.serial)
            results.append(wrap(result))
        self.record.outputs.append(node.serial)
        return results

    cdef Node attached(self, Node out, Primitive op, tuple inputs, Node origin):
        cdef Mode mode = self.enter_mode(origin, True, current_mode())
        try:
            return attach(out, op, inputs)
        finally:
            mode.leave()

    cdef object find(self, Node node):
        if not node.is_tracked:
            return None
        return self.tangents.get(PyWeakref_NewRef(owner_of(node), None))

    cdef int store(self, Node node, object tangents) except -1:
        self.tangents[PyWeakref_NewRef(owner_of(node), self.discard)] = tangents
        return 0

    cdef int visit(self, Node node, Mode outer) except -1:
        """Find the node's tangents, unless this pass moves none of its inputs."""
        cdef list entries = []  # for each input
        cdef bint moves = False
        cdef Py_ssize_t position
        for position in range(node.arity):
            entry = self.find(input_of(node, position)) if carries(node, position) else None
            if isinstance(entry, Exception):
                return self.store(node, entry)
            moves = moves or (entry is not None and any([t is not None for t in <list>entry]))
            entries.append(entry)
        if not moves:
            return 0
        cdef Mode mode = self.enter_mode(node, self.may_record and self.must_record(node), outer)
        try:
            return self.store(node, self.push(node, entries, mode))
        except Exception as error:
            return self.store(node, error.with_traceback(None))
        finally:
            mode.leave()

    cdef object push(self, Node node, list entries, Mode mode):
        cdef Slopes slopes = slopes_of(node, mode)
        cdef list tangents = [], incoming
        cdef Py_ssize_t direction
        for direction in range(self.directions):
            incoming = [
                None if entry is None or entry[direction] is None else node_of(entry[direction])
                for entry in entries
            ]
            tangents.append(slopes.times(incoming) if any(incoming) else None)
        return self.kept(node, tangents, mode)

    cdef bint must_record(self, Node node) except -1:
        """Nobody can differentiate a tangent that depends only on this pass's own leaves."""
        if self.is_sweep or current_mode().tapes is not None:
            return True
        if node.op is not None and not node.op.pure:  # a user's rule may capture anything
            return True
        for position in range(node.arity):
            source = input_of(node, position)
            if source.is_tracked and type(self.find(source)) is not list:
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

    cdef object kept(self, Node node, list tangents, Mode mode):
        """Handles on finished tangents. A graph that others may see notes whose they are."""
        handles = [None if tangent is None else wrap(tangent) for tangent in tangents]
        if not mode.recording:
            return handles
        for tangent in tangents if mode.to_forget is None else ():
            if tangent is not None:
                add_stamp(&self.record.gradient_log, node.serial, (<Node>tangent).serial)
        return Recorded(handles)


cdef inline object owner_of(Node node):
    """All versions of a leaf are one variable, as they are to a backward pass."""
    return node.accumulator if node.is_leaf and node.accumulator is not None else node
