# cython: boundscheck=False, wraparound=False
"""A real pass, as opposed to a picture's: it calls hooks, spends the graph and has results."""

from microtape._engine.backward.hooks cimport run_hook
from microtape._engine.backward.seeds cimport gradient_of, identity, seed_node
from microtape._engine.backward.ties cimport ops_with_ties, seeds_of_nan
from microtape._engine.core.node cimport describe
from microtape._engine.core.plan cimport GIVEN, KEPT, Entry, Goal, Plan
from microtape._engine.forward.forgetting cimport refuse_forgotten
from microtape._engine.memory.lifetimes cimport age_values, ageing_copy, free_if_large, spend
from microtape._engine.memory.revisits cimport make_revisits
from microtape._engine.memory.segments cimport segment_of
from microtape._engine.record.noting cimport notes_of
from microtape._engine.record.pass_record cimport add_stamp
from microtape._engine.tensor.tensor cimport node_of, wrap


cdef class BackwardPass(QuickWalk):
    cdef int prepare(
        self, list outputs, list seeds, Goal goal, list targets, bint create_graph
    ) except -1:
        QuickWalk.prepare(self, outputs, seeds, goal, targets, create_graph)
        self.results = []
        return refuse_forgotten(self.plan)

    cdef int begin(self, bint retain_graph) except -1:
        if self.plan.spent is not None:
            raise RuntimeError(
                f"This is a second backward pass through {describe(self.plan.spent)}, but the "
                "first one spent the graph. Give the first one retain_graph=True, or compute the "
                "result again. If a value is carried over between training steps, "
                "cut it loose with .detach()."
            )
        if not self.is_dry_run:
            dry_run(self)
        self.spends = not retain_graph
        if self.spends:
            age_values()
        self.record = new_record(self.plan, self.outputs, self.seeds)
        if self.mode.recording:
            self.mode.record_pass(self.record)
        return 0

    cdef int advance(self) except -1:
        self.mode.enter()
        try:
            return self.run()
        finally:
            self.mode.leave()

    cdef int run(self) except -1:
        """When nothing else is ready, a checkpoint may be waiting to be run again."""
        QuickWalk.run(self)
        while not self.is_paused and self.revisits is not None and self.revisits.postponed:
            self.ready = self.revisits.resume(self.plan)
            self.plan.entries[self.ready].link = -1
            QuickWalk.run(self)
        return 0

    cdef int send_seed(self, int index, Node output, Node seed) except -1:
        return self.receive(index, seed_node(output, seed, self.mode))

    cdef int visit(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index]
        if segment_of(node) is None:
            self.visit_and_spend(index)
        else:  # it may have to wait for its values
            if self.revisits is None:
                self.revisits = make_revisits(self.plan)
            if self.revisits.postpones(node, index):
                return 0
            self.visit_and_spend(index)
            self.revisits.count_visit(node)
        if self.mode.meter is not None:
            self.mode.meter.note_visit(node)
        return 0

    cdef int visit_and_spend(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index]
        if node.op.ignores_out and self.spends and self.numbers != NULL:
            if node.lifetime.holders == 1:  # only this pass holds it
                free_if_large(node)
        QuickWalk.visit(self, index)
        if self.spends:
            spend(node)
        return self.plan.let_go(index)

    cdef int receive(self, int target, Node part) except -1:
        cdef bint records_addition = self.mode.recording and self.sum_of(target) is not None
        QuickWalk.receive(self, target, part)
        if records_addition:
            add_stamp(&self.record.sum_log, self.plan.serial_of(target), self.sum_of(target).serial)
        return 0

    cdef int complete(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index], gradient
        cdef Entry* entry = &self.plan.entries[index]
        cdef bint is_hooked = node.accumulator is not None and node.accumulator.hooks
        if is_hooked and entry.is_wanted and entry.on_path and not self.skips_hooks:
            self.run_hooks(index)
        if entry.is_target:
            gradient = self.unshared(index, gradient_of(self, index))
            self.results.append((index, wrap(gradient)))
        elif self.mode.recording:
            gradient = self.sum_of(index)
        else:
            return 0
        if self.mode.recording and gradient is not None:
            gradient.is_gradient = True
            add_stamp(&self.record.gradient_log, self.plan.serial_of(index), gradient.serial)
        return 0

    cdef int run_hooks(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index], replacement
        for hook in list(node.accumulator.hooks.values()):
            replacement = run_hook(hook, node, gradient_of(self, index), self.mode, self.outputs)
            if replacement is not None:
                self.set_sum(index, replacement)
                self.record.replaced[self.plan.serial_of(index)] = ageing_copy(replacement)
        return 0

    cdef Node unshared(self, int index, Node gradient):
        """A recorded gradient can be hooked or differentiated by, so nothing else may be it."""
        cdef Node node = <Node>self.plan.nodes[index]
        if not self.mode.recording:
            return gradient
        cdef bint is_taken = gradient.is_gradient or gradient.made_in is not self.record
        cdef bint is_retained = self.plan.goal == KEPT and not node.is_leaf
        if not (is_taken or is_retained or self.plan.entries[index].passes_on):
            return gradient
        gradient.is_gradient, self.mode.origin = True, node
        return identity(gradient)

    cdef int remember(self) except -1:
        """Leave the record on the outputs. Pictures must agree with `.grad`, so that one wins."""
        cdef Node output
        cdef PassRecord earlier
        for output in self.outputs:
            earlier = notes_of(output).last_pass
            if earlier is None or self.record.filled_grad or not earlier.filled_grad:
                output.notes.last_pass = self.record
        return 0


cdef int dry_run(BackwardPass walk) except -1:
    """Let each op with ties see which parts of its result are used, so that its rule can refuse."""
    cdef list targets = [(<Node>node).first for node in ops_with_ties(walk.plan)]
    if not targets:
        return 0
    cdef BackwardPass trial = BackwardPass.__new__(BackwardPass)
    trial.is_dry_run = trial.skips_hooks = True
    trial.prepare(walk.outputs, seeds_of_nan(walk.seeds), GIVEN, targets, False)
    trial.begin(True)
    return trial.advance()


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
