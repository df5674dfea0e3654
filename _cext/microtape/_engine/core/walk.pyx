# cython: boundscheck=False, wraparound=False
"""The backward walk. Every gradient, and every picture of one, comes from this loop.

A node is known here by its index in the plan, which has counted the consumers of each.
Subclasses say what becomes of a complete gradient, and take shortcuts to the same sums.
"""

from cpython.exc cimport PyErr_CheckSignals

from microtape._engine.core.apply cimport apply
from microtape._engine.core.node cimport same_shape
from microtape._engine.core.op cimport rule_for
from microtape._engine.core.plan cimport Entry, make_plan
from microtape._engine.core.rules cimport fit, run_rule
from microtape._engine.tensor.mode cimport rule_mode
from microtape._engine.tensor.tensor cimport ADD_OP, node_of, wrap


cdef class Walk:
    cdef int run(self) except -1:
        """Visit each node once all its consumers have sent their contributions."""
        cdef int index
        if self.seeds is not None:
            self.send_seeds()
        while self.ready >= 0 and not self.is_paused:
            index = self.ready
            self.ready = self.plan.entries[index].link
            self.visit(index)
            if index % 256 == 0 or not (<Node>self.plan.nodes[index]).is_number:
                PyErr_CheckSignals()  # so that the user can interrupt
        return 0

    cdef int visit(self, int index) except -1:
        """Send a contribution to each input. Then this node's gradient is needed no longer."""
        cdef int* inputs = &self.plan.edges[self.plan.entries[index].first_edge]
        cdef int position
        for position in range((<Node>self.plan.nodes[index]).arity):
            if inputs[position] >= 0 and self.plan.entries[inputs[position]].on_path:
                self.contribute(index, position, inputs[position])
                self.count_down(inputs[position])
        if self.handles:
            self.handles.clear()
        return self.set_sum(index, None)

    cdef int contribute(self, int index, int position, int target) except -1:
        cdef Node node = <Node>self.plan.nodes[index], gradient = self.sum_of(index)
        if gradient is None or rule_for(node.op, position) is None:  # exactly zero
            return 0
        if self.plan.entries[target].is_wanted:
            self.mode.origin = node
            self.receive(target, self.pull_back(node, position, gradient))
        return 0

    cdef Node pull_back(self, Node node, int position, Node gradient):
        """The chain rule: the op's rule turns the node's gradient into a part of its input's."""
        return fit(run_rule(node, position, gradient, self.mode, self.handles), node, position)

    cdef int receive(self, int target, Node part) except -1:
        """The parts from all of a node's consumers add up."""
        cdef Node total = self.sum_of(target)
        return self.set_sum(target, part if total is None else apply(ADD_OP, (total, part), None))

    cdef int count_down(self, int index) except -1:
        """One more consumer has reported. After the last, the node is ready for its own visit."""
        cdef Entry* entry = &self.plan.entries[index]
        entry.waiting -= 1
        if entry.waiting == 0:
            self.complete(index)
            if entry.passes_on:
                entry.link, self.ready = self.ready, index
            else:
                self.set_sum(index, None)
        return 0

    cdef int complete(self, int index) except -1:
        """The last contribution is in, so the sum is this node's gradient."""
        raise NotImplementedError

    cdef Node sum_of(self, int index):
        return <Node>self.sums[index]

    cdef int set_sum(self, int index, Node total) except -1:
        self.sums[index] = total
        return 0

    # Setting out

    cdef int prepare(
        self, list outputs, list seeds, Goal goal, list targets, bint create_graph
    ) except -1:
        cdef Node output
        self.outputs, self.seeds = outputs, [wrap(node_of(seed)) for seed in seeds]
        self.mode, self.handles, self.ready = rule_mode(create_graph), [], -1
        for output, seed in zip(outputs, self.seeds, strict=True):
            if not output.is_tracked or not same_shape(output, node_of(seed)):
                raise ValueError("Each output must be tracked, and have its seed's shape.")
            self.mode.order = max(self.mode.order, output.order + 1)
        self.plan = make_plan(outputs, goal, targets)
        self.sums = [None] * len(self.plan.nodes)
        return 0

    cdef int send_seeds(self) except -1:
        cdef int index
        cdef Entry* entry
        cdef list seeds = self.seeds
        self.seeds = None
        for index, output, seed in zip(self.plan.outputs, self.outputs, seeds):
            self.send_seed(index, output, node_of(seed))
        for index in self.plan.outputs:
            if self.plan.entries[index].on_path:
                self.count_down(index)
        for index in range(len(self.plan.nodes)):
            entry = &self.plan.entries[index]
            if entry.is_target and entry.found and not entry.on_path:  # only a link leads here
                self.complete(index)
        return 0

    cdef int send_seed(self, int index, Node output, Node seed) except -1:
        return self.receive(index, seed)
