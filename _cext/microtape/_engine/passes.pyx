"""Three uses of the walk: fill `.grad`, return gradients, or stream them."""

from microtape._engine.account cimport Account
from microtape._engine.apply cimport apply_simple
from microtape._engine.cycles cimport expose
from microtape._engine.node cimport Node, same_value
from microtape._engine.plan cimport GIVEN, KEPT, STREAMED
from microtape._engine.tensor cimport ADD_OP, Tensor, node_of, wrap
from microtape._engine.walk cimport Walk

import threading

cdef object commit_lock = threading.RLock()


def fill_grads(list outputs not None, list seeds not None, bint retain_graph, bint create_graph):
    """Walk back from `outputs`, then store every gradient, or none."""
    cdef Walk walk = Walk.__new__(Walk)
    walk.prepare([node_of(output) for output in outputs], seeds, KEPT, [], create_graph, False)
    walk.begin(retain_graph)
    walk.mode.enter()
    try:
        walk.run()
        with commit_lock:
            commit(walk)
    finally:
        walk.mode.leave()
    walk.remember()


cdef int commit(Walk walk) except -1:
    cdef list updates = []
    cdef Account account
    cdef Tensor gradient
    cdef Node node
    cdef Py_ssize_t index, passes
    for index, gradient in walk.results:
        node = <Node>walk.plan.nodes[index]
        account = node.account
        if not account.keeps:  # a hook has dropped it meanwhile
            continue
        earlier, passes = account.to_add_to(), 1
        if earlier is not None:
            walk.mode.origin = node
            gradient = wrap(apply_simple(ADD_OP, node_of(earlier), gradient.node))
            passes += account.passes
        if gradient.node.is_tracked:
            expose([gradient.node])
        updates.append((account, gradient, passes))
    for account, gradient, passes in updates:  # nothing in this loop can fail or be interrupted
        account.store(gradient, passes)
    return 0


def find_grads(
    list outputs not None, list seeds not None, list inputs not None,
    bint retain_graph, bint create_graph, on_unreached,
):
    """The gradient for each input. For one that is not reached, `on_unreached(position)`."""
    cdef Walk walk = Walk.__new__(Walk)
    cdef list targets = [node_of(tensor) for tensor in inputs]
    cdef Tensor gradient
    walk.prepare([node_of(item) for item in outputs], seeds, GIVEN, targets, create_graph, False)
    cdef list found = [  # asked first, so that a refusal spends nothing
        None if walk.plan.entries[<int>index].found else on_unreached(position)
        for position, index in enumerate(walk.plan.targets)
    ]
    walk.begin(retain_graph)
    walk.advance()
    walk.remember()
    cdef dict gradients = dict(walk.results)
    for position, index in enumerate(walk.plan.targets):
        if index in gradients:
            gradient = gradients[index]
            found[position] = wrap(gradient.node if create_graph else same_value(gradient.node))
    return found


cdef class Stream(Walk):
    """A walk that pauses at each gradient, or at each contribution if it is `partial`."""

    cdef bint partial
    cdef bint running
    cdef set reached
    cdef dict tensors

    def __cinit__(self, Tensor output not None, seed, bint partial):
        self.prepare([node_of(output)], [seed], STREAMED, [], False, partial)
        self.begin(False)
        self.remember()
        self.pauses, self.partial = True, partial
        self.reached, self.tensors = set(), {}

    def __iter__(self):
        return self

    def __next__(self):
        if self.running:
            raise RuntimeError("A gradient stream cannot be read from its own hook or two threads.")
        self.running = True
        try:
            if not self.results:
                self.advance()
                self.results.reverse()
        except BaseException:  # its sums are incomplete, so it must not go on
            self.ready, self.results, self.seeds = -1, [], None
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
            self.find_tensor(target)
        return Walk.receive(self, target, part)

    cdef int complete(self, int index) except -1:
        Walk.complete(self, index)
        if self.plan.entries[index].is_target:
            self.find_tensor(index)
            if index in self.reached:  # its parts are out already
                self.results.pop()
        return 0

    cdef int find_tensor(self, int index) except -1:
        """Yield the user's own tensor if it still exists, so that it works as a key."""
        cdef Node node = <Node>self.plan.nodes[index]
        if index not in self.tensors:
            tensor = None if node.account.handle is None else node.account.handle()
            self.tensors[index] = wrap(node) if tensor is None else tensor
        return 0
