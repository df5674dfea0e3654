# cython: boundscheck=False, wraparound=False
"""The backward walk. Every gradient, and every picture of one, comes from this loop.

A node is known here by its index in the plan, which has counted the consumers of each.
"""

from cpython.exc cimport PyErr_CheckSignals

from microtape._engine.core.apply cimport identity
from microtape._engine.core.hooks cimport run_hook
from microtape._engine.core.mode cimport rule_mode
from microtape._engine.core.node cimport describe, notes_of, same_shape, same_value
from microtape._engine.core.pass_record cimport add_stamp
from microtape._engine.core.plan cimport KEPT, Entry, make_plan
from microtape._engine.core.primitive cimport rule_for
from microtape._engine.core.rules cimport fit, run_rule
from microtape._engine.core.seeds cimport linked_constant, seed_node
from microtape._engine.core.sums cimport make_sums
from microtape._engine.fast.quick_step cimport quick_step
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.forward.forgetting cimport refuse_forgotten
from microtape._engine.memory.lifetimes cimport age_values, ageing_copy, spend
from microtape._engine.memory.revisits cimport make_revisits
from microtape._engine.memory.segments cimport segment_of
from microtape._engine.tensor.tensor cimport node_of, wrap, zeros_like


cdef class Walk:
    cdef int run(self) except -1:
        """Visit each node once all its consumers have sent their contributions."""
        cdef int index
        cdef unsigned int visits = 0
        if self.seeds is not None:
            self.send_seeds()
        while not (self.pauses and self.results) and (self.ready >= 0 or self.resume()):
            index = self.ready
            self.ready = self.plan.entries[index].link
            if (<Node>self.plan.nodes[index]).notes is None and self.mode.meter is None:
                self.visit(index)
            else:
                self.visit_with_care(index)
            visits += 1
            if visits % 256 == 0 or not (<Node>self.plan.nodes[index]).is_number:
                PyErr_CheckSignals()
        return 0

    cdef int visit(self, int index) except -1:
        """Send a contribution to each input. Then this node is done with."""
        cdef Node node = <Node>self.plan.nodes[index]
        cdef int* inputs = &self.plan.edges[self.plan.entries[index].first_edge]
        cdef int position
        for position in range(node.arity):
            if inputs[position] >= 0 and self.plan.entries[inputs[position]].on_path:
                self.contribute(index, position, inputs[position])
                self.count_down(inputs[position])
        if self.handles:
            self.handles.clear()
        self.sums.set(index, None)
        if self.spends:
            spend(node)
        self.plan.let_go(index)
        return 0

    cdef int contribute(self, int index, int position, int target) except -1:
        """The chain rule: the op's rule turns the node's gradient into a part of its input's."""
        if not self.plan.entries[target].is_wanted:
            return 0
        if quick_step(self.sums, index, position, target, self.spends):
            return 0
        cdef Node node = <Node>self.plan.nodes[index], gradient = self.sums.get(index)
        if gradient is None or rule_for(node.op, position) is None:  # exactly zero
            return 0
        self.mode.origin = node
        part = run_rule(node, position, gradient, self.mode, self.handles)
        return self.receive(target, fit(part, node, position, self.mode))

    cdef int receive(self, int target, Node part) except -1:
        """The parts from all of a node's consumers add up."""
        cdef bint records_addition = self.mode.recording and self.sums.get(target) is not None
        self.sums.add(target, part)
        if records_addition:
            add_stamp(
                &self.record.sum_log, self.plan.serial_of(target), self.sums.get(target).serial
            )
        return 0

    cdef int count_down(self, int index) except -1:
        cdef Entry* entry = &self.plan.entries[index]
        entry.waiting -= 1
        if entry.waiting == 0:
            self.complete(index)
            if entry.passes_on:
                entry.link, self.ready = self.ready, index
            else:
                self.sums.set(index, None)
        return 0

    cdef int complete(self, int index) except -1:
        """The last contribution is in, so the sum is this node's gradient."""
        cdef Node node = <Node>self.plan.nodes[index], gradient
        cdef Entry* entry = &self.plan.entries[index]
        cdef bint is_hooked = node.own_account is not None and node.own_account.hooks
        if is_hooked and entry.is_wanted and entry.on_path:
            self.run_hooks(index)
        if entry.is_target:
            gradient = self.unshared(index, self.gradient_of(index))
            self.results.append((index, wrap(gradient)))
        elif self.mode.recording:
            gradient = self.sums.get(index)
        else:
            return 0
        if self.mode.recording and gradient is not None:
            gradient.is_gradient = True
            add_stamp(&self.record.gradient_log, self.plan.serial_of(index), gradient.serial)
        return 0

    cdef int run_hooks(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index], replacement
        for hook in list(node.own_account.hooks.values()) if self.uses_hooks else ():
            replacement = run_hook(hook, node, self.gradient_of(index), self.mode, self.outputs)
            if replacement is not None:
                self.sums.set(index, replacement)
                self.record.replaced[self.plan.serial_of(index)] = ageing_copy(replacement)
        return 0

    cdef Node gradient_of(self, int index):
        """The sum as a node for the caller to keep."""
        cdef Node gradient = self.sums.get(index)
        if gradient is None:
            gradient = zeros_like(<Node>self.plan.nodes[index])
        if not self.mode.recording:
            return same_value(gradient)
        if not gradient.is_tracked:
            self.mode.origin = <Node>self.plan.nodes[index]
            gradient = linked_constant(gradient, self.outputs)
        gradient.is_view = False  # whatever its rule did, it is the caller's own
        return gradient

    cdef Node unshared(self, int index, Node gradient):
        """A recorded gradient can be hooked or differentiated by, so nothing else may be it."""
        cdef Node node = <Node>self.plan.nodes[index]
        if not self.mode.recording:
            return gradient
        cdef bint is_taken = gradient.is_gradient or gradient.made_in is not self.record
        cdef bint is_retained = self.plan.goal == KEPT and not node.starts_graph
        if not (is_taken or is_retained or self.plan.entries[index].passes_on):
            return gradient
        gradient.is_gradient, self.mode.origin = True, node
        return identity(gradient)

    # Checkpoints

    cdef int visit_with_care(self, int index) except -1:
        """The node may have to wait for its values, or somebody may be measuring them."""
        cdef Node node = <Node>self.plan.nodes[index]
        if segment_of(node) is None or self.record is None:  # a picture has borrowed the values
            self.visit(index)
        else:
            if self.revisits is None:
                self.revisits = make_revisits(self.plan)
            if self.revisits.postpones(node, index):
                return 0
            self.visit(index)
            self.revisits.count_visit(node)
        if self.mode.meter is not None:
            self.mode.meter.note_visit(node)
        return 0

    cdef bint resume(self) except -1:
        """Nothing is ready, unless a checkpoint is waiting to be run again."""
        if self.revisits is None or not self.revisits.postponed:
            return False
        self.ready = self.revisits.resume(self.plan)
        self.plan.entries[self.ready].link = -1
        return True

    # Setting out

    cdef int prepare(
        self, list outputs, list seeds, Goal goal, list targets, bint create_graph, bint watched
    ) except -1:
        cdef Node output
        if len(outputs) != len(seeds):
            raise ValueError("Each output needs one seed.")
        self.outputs = outputs
        self.seeds = [wrap(node_of(seed)) for seed in seeds]
        self.results, self.handles, self.ready = [], [], -1
        self.mode, self.uses_hooks = rule_mode(create_graph), True
        for output, seed in zip(outputs, self.seeds):
            if not output.is_tracked or not same_shape(output, node_of(seed)):
                raise ValueError("Each output must be tracked, and have its seed's shape.")
            self.mode.order = max(self.mode.order, output.order + 1)
        self.plan = make_plan(outputs, goal, targets)
        refuse_forgotten(self.plan)
        self.sums = make_sums(self.plan, shortcuts_on and not watched, create_graph)
        return 0

    cdef int begin(self, bint retain_graph) except -1:
        """Start a real pass, as opposed to a picture's."""
        if self.plan.spent is not None:
            raise RuntimeError(
                f"This is a second backward pass through {describe(self.plan.spent)}, but the "
                "first one spent the graph. Give the first one retain_graph=True, or compute the "
                "result again. If a value is carried over between training steps, "
                "cut it loose with .detach()."
            )
        self.spends = not retain_graph
        if self.spends:
            age_values()
        self.record = new_record(self.plan, self.outputs, self.seeds)
        if self.mode.recording:
            self.mode.record_pass(self.record)
            self.sums.mode = self.mode
        return 0

    cdef int advance(self) except -1:
        self.mode.enter()
        try:
            return self.run()
        finally:
            self.mode.leave()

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

    cdef int send_seed(self, int index, Node output, Node given) except -1:
        return self.receive(index, seed_node(output, given, self.mode))

    cdef int remember(self) except -1:
        """Leave the record on the outputs. Pictures must agree with `.grad`, so that one wins."""
        cdef Node output
        cdef PassRecord earlier
        for output in self.outputs:
            earlier = notes_of(output).last_pass
            if earlier is None or self.record.filled_grad or not earlier.filled_grad:
                output.notes.last_pass = self.record
        return 0


cdef PassRecord new_record(Plan plan, list outputs, list seeds):
    cdef PassRecord record = PassRecord.__new__(PassRecord)
    cdef Node output
    record.kind, record.filled_grad = "reverse", plan.goal == KEPT
    record.targets = [plan.serial_of(index) for index in plan.targets]
    record.outputs, record.seeds, record.replaced = [], {}, {}
    for output, seed in zip(outputs, seeds):
        record.outputs.append(output.serial)
        record.seeds[output.serial] = ageing_copy(node_of(seed))
    return record
