"""One pass's way through checkpoints: which to run again, and when to forget it again."""

cimport cython

from microtape._engine.memory.segments cimport Segment, segment_of

import heapq


cdef Revisits make_revisits(Plan plan):
    cdef Revisits revisits = Revisits.__new__(Revisits)
    cdef Segment segment
    cdef int index
    revisits.remaining, revisits.restored, revisits.postponed = {}, [], []
    for index in range(len(plan.nodes)):
        if plan.entries[index].passes_on and plan.entries[index].is_held:
            for segment in around(<Node>plan.nodes[index]):
                revisits.remaining[segment] = revisits.remaining.get(segment, 0) + 1
    return revisits


@cython.final
@cython.no_gc_clear
cdef class Revisits:
    def __dealloc__(self):  # an error ended the pass, or its stream was dropped
        for segment in self.restored or ():
            (<Segment>segment).passes -= 1

    cdef bint postpones(self, Node node, int index) except -1:
        """A checkpoint waits until nothing else is ready, so that few have values at one time."""
        if all([segment in self.restored for segment in around(node)]):
            return False
        heapq.heappush(self.postponed, (-node.serial, index))
        return True

    cdef int resume(self, Plan plan) except -1:
        """The newest of the postponed entries, with its values back."""
        cdef int index = heapq.heappop(self.postponed)[1]
        cdef Segment segment
        for segment in reversed(around(<Node>plan.nodes[index])):
            if segment not in self.restored:
                self.restored.append(segment)
                enter(segment)
        return index

    cdef int count_visit(self, Node node) except -1:
        cdef Segment segment
        for segment in around(node):
            self.remaining[segment] -= 1
            if self.remaining[segment] == 0:
                self.restored.remove(segment)
                leave(segment)
        return 0


def with_values(list nodes not None):
    """For a forward pass: the nodes, oldest first, each while its checkpoints have their values."""
    cdef list restored = [], needed  # outermost first
    cdef Segment segment
    try:
        for node in nodes:
            needed = around(<Node?>node)
            while restored and restored[-1] not in needed:
                leave(restored.pop())
            for segment in reversed(needed):
                if segment not in restored:
                    restored.append(segment)
                    enter(segment)
            yield node
    finally:
        while restored:
            leave(restored.pop())


cdef int enter(Segment segment) except -1:
    segment.passes += 1
    return segment.restore()


cdef int leave(Segment segment) except -1:
    segment.passes -= 1
    return segment.forget() if segment.passes == 0 else 0


cdef list around(Node node):
    """The segments that a node lies in, innermost first. One that is still running has all."""
    cdef list found = []
    cdef Segment segment = segment_of(node)
    while segment is not None and segment.made is None:
        found.append(segment)
        segment = segment.parent
    return found
