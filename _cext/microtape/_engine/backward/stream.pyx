"""Gradients one at a time, while the pass runs."""

from microtape._engine.backward.backward_pass cimport BackwardPass
from microtape._engine.core.node cimport Node, same_value
from microtape._engine.core.plan cimport STREAMED
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap


cdef class Stream(BackwardPass):
    """A walk that pauses at each gradient, or at each contribution if it is `partial`."""

    cdef bint partial
    cdef bint running
    cdef set reached
    cdef dict tensors

    def __cinit__(self, Tensor output not None, seed, bint partial):
        self.prepare([node_of(output)], [seed], STREAMED, [], False)
        if not partial:
            self.take_shortcuts()
        self.begin(False)
        self.remember()
        self.partial, self.reached, self.tensors = partial, set(), {}

    def __iter__(self):
        return self

    def __next__(self):
        if self.running:
            raise RuntimeError("A gradient stream cannot be read from its own hook or two threads.")
        self.running = True
        try:
            if not self.results:
                self.is_paused = False
                self.advance()
                self.results.reverse()
        except BaseException:  # its sums are incomplete, so it must not go on
            self.ready, self.results, self.seeds, self.revisits = -1, [], None, None
            raise
        finally:
            self.running = False
        if not self.results:
            raise StopIteration
        index, gradient = self.results.pop()
        return self.tensors[index], gradient

    cdef int receive(self, int target, Node part) except -1:
        if self.partial and self.plan.entries[target].is_target:
            self.results.append((target, wrap(same_value(part))))
            self.reached.add(target)
            self.is_paused = True
            self.find_tensor(target)
        return BackwardPass.receive(self, target, part)

    cdef int complete(self, int index) except -1:
        BackwardPass.complete(self, index)
        if self.plan.entries[index].is_target:
            self.find_tensor(index)
            if index in self.reached:  # its parts are out already
                self.results.pop()
        self.is_paused = bool(self.results)
        return 0

    cdef int find_tensor(self, int index) except -1:
        """Yield the user's own tensor if it still exists, so that it works as a key."""
        cdef Node node = <Node>self.plan.nodes[index]
        if index not in self.tensors:
            tensor = node.accumulator.holder()
            self.tensors[index] = wrap(node) if tensor is None else tensor
        return 0
