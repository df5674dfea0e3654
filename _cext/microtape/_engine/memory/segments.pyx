"""What `mt.checkpoint` does in the engine: forget a function's values, and get them back.

The function is recorded like any other, so its nodes, rules and hooks are the plain program's.
Only their arrays go. To get those back it runs again, and each node takes the array of its twin
from the second run, if a digest shows that the numbers are the same.
"""

cimport cython
cimport numpy as cnp
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.node cimport (
    describe, dtype_of, has_array, has_value, input_of, shape_of,
)
from microtape._engine.memory.digests cimport digest_of
from microtape._engine.memory.freed cimport SMALL_SIZE
from microtape._engine.memory.lifetimes cimport age_segment, free_value
from microtape._engine.memory.undo cimport Change, rewind
from microtape._engine.record.noting cimport notes_of
from microtape._engine.record.serials cimport next_serial
from microtape._engine.tensor.handle cimport node_in
from microtape._engine.tensor.mode cimport current_mode
from microtape._engine.tensor.tensor cimport wrap

import threading
from collections import Counter

cnp.import_array()

cdef object rerun_lock = threading.RLock()  # a second run borrows generators and tensors


def run_segment(str name not None, function, again, list arguments not None, list nearby not None):
    """Call `function()`, and keep of its values only `arguments` and those in use outside it.

    `nearby` lists the tensors that it might read.
    """
    cdef Mode mode = current_mode()
    cdef Segment segment = new_segment(is_rerun(mode))
    segment.name, segment.again, segment.parent = name, again, <Segment>mode.segment
    segment.held = [wrap(<Node?>node) for node in arguments]
    for tensor in nearby:
        segment.note_version(<Handle?>tensor, node_in(<Handle>tensor))
    result = segment.run(mode, function)
    segment.close()
    return result


cdef Segment new_segment(bint is_rerun):
    cdef Segment segment = Segment.__new__(Segment)
    segment.start, segment.is_rerun = next_serial(), is_rerun
    segment.made, segment.changes, segment.members = [], [], []
    segment.versions, segment.held = {}, []
    return segment


@cython.final
cdef class Segment:
    """One checkpointed call. Its nodes keep it alive, so it refers to them weakly."""

    # The first run

    cdef object run(self, Mode mode, object function):
        cdef Segment outer = <Segment>mode.segment
        mode.segment, mode.made = self, self.made
        try:
            return function()
        finally:
            mode.segment, mode.made = outer, None if outer is None else outer.made
            if outer is not None:
                outer.made += self.made
                outer.changes += [c for c in self.changes if (<Change>c).node.serial < outer.start]

    cdef int close(self) except -1:
        cdef list nodes = members_of(self.made)
        cdef Node node
        cdef Change change
        for change in self.changes:
            self.note_version(change.tensor(), change.version.node)
        for node in nodes:
            if node.serial < self.start or node.is_leaf:
                self.members.append(None)
                continue
            self.members.append(PyWeakref_NewRef(node, None))
            if not notes_of(node).digest:
                node.notes.digest = digest_of(node)
            if node.is_tracked and node.notes.segment is None:
                node.notes.segment = self
        self.made = self.changes = None
        return self.forget()

    cdef int note_version(self, Handle tensor, Node node) except -1:
        """The second run must read what the first did, even if a weight is updated meanwhile."""
        if tensor is None or node is None or id(tensor) in self.versions:
            return 0
        self.versions[id(tensor)] = PyWeakref_NewRef(tensor, None), PyWeakref_NewRef(node, None)
        if node.is_leaf or not node.is_tracked:  # any other would keep its whole graph alive
            self.held.append(wrap(node))
        return 0

    # Forgetting

    cdef list live_members(self):
        cdef list found = [reference() for reference in self.members if reference is not None]
        return [node for node in dict.fromkeys(found) if node is not None]

    cdef int forget(self) except -1:
        """Drop the arrays that nothing needs but its own nodes, and checkpoints inside it."""
        cdef list nodes = self.live_members()
        cdef set inside = set()
        cdef Segment inner
        cdef Node node
        cdef bint is_spent = True
        own_holds = Counter()
        for node in nodes:
            if node.lifetime.holds_inputs:
                own_holds.update(node.inputs)
                is_spent &= node.is_overwrite
            inner = segment_of(node)
            while inner is not None and inner is not self and inner not in inside:
                inside.add(inner)
                own_holds.update([(<Handle>handle).node for handle in inner.held])
                inner = inner.parent
        if is_spent:  # no pass can come here again, though a picture can
            self.held = []
            return age_segment(self)
        for node in nodes:
            node.notes.edits = None  # they would keep an earlier array alive
            if is_worth_dropping(node) and node.lifetime.holders == own_holds[node]:
                free_value(node)
                if node.notes.segment is None:
                    node.notes.segment = self
        return 0

    def expire(self):
        """Some passes after it is spent, its function may no longer keep anything alive."""
        self.again, self.versions = None, {}

    # The second run

    cdef list rerun(self):
        """The members of a second run, which leaves every older tensor as it found it."""
        cdef Segment second = new_segment(True)
        cdef Mode mode = Mode.__new__(Mode)
        cdef Change change
        mode.recording = True
        with rerun_lock:
            mode.enter()
            try:
                for tensor, node in self.versions.values():
                    rewind(tensor(), node(), second.changes)
                second.run(mode, self.again)
            finally:
                for change in reversed(second.changes):
                    change.undo()
                mode.leave()
        cdef list twins = members_of(second.made)
        second.made = second.changes = None  # checkpoints inside it refer to it
        return twins

    cdef int restore(self) except -1:
        """Give its nodes their arrays back, for a backward pass."""
        cdef Node node, twin
        if self.again is None:
            return 0
        try:
            twins = self.rerun()
        except Exception as error:
            error.add_note(
                f"This happened in the backward pass, when mt.checkpoint ran {self.name} again."
            )
            raise
        if len(twins) != len(self.members):
            raise differs(self.name, "it ran other ops")
        cdef list pairs = [
            (reference(), twin) for reference, twin in zip(self.members, twins)
            if reference is not None and reference() is not None
        ]
        for node, twin in pairs:
            if not are_twins(node, twin):
                raise differs(self.name, f"{describe(node)} came out differently")
        for node, twin in pairs:
            if node.lifetime.holders and not has_value(node) and has_value(twin):
                node.data = twin.data
        return 0


cdef list members_of(list made):
    """Each node after the constant arrays that it read, such as a dropout mask."""
    cdef list members = []
    cdef Node node, source
    for node in made:
        for position in range(node.arity):
            source = input_of(node, position)
            if not (source.is_tracked or source.is_number):
                members.append(source)
        members.append(node)
    return members


cdef bint are_twins(Node node, Node twin) except -1:
    if node.is_tracked != twin.is_tracked or (node.is_tracked and node.op.name != twin.op.name):
        return False
    if shape_of(node) != shape_of(twin) or dtype_of(node) != dtype_of(twin):
        return False
    if not node.notes.digest:  # a pass inside the function had freed it, so it is not needed
        return not node.lifetime.holders or not has_value(twin)
    return digest_of(twin) in (node.notes.digest, 0)


cdef bint is_worth_dropping(Node node) noexcept:
    """A small array stays if a picture would have to run the function to get it back."""
    if not has_array(node):
        return has_value(node) and not node.is_number
    return follows_from_inputs(node) or cnp.PyArray_SIZE(<cnp.ndarray>node.data) > SMALL_SIZE


cdef object differs(str name, str how):
    return RuntimeError(
        f"mt.checkpoint ran {name} again in the backward pass, and {how}. It must do the same both "
        "times. Pass it as an argument whatever has changed since: a loop's variable that it "
        "captures, a tensor that was updated, or a random generator of your own. Do not change its "
        "NumPy arrays, or switch a model between train() and eval(), before the backward pass."
    )
