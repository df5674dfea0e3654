# cython: boundscheck=False, wraparound=False
"""The backward walk. Every gradient, and every picture of one, comes from this loop."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from microtape._engine.apply cimport attach
from microtape._engine.cycles cimport expose
from microtape._engine.mode cimport current_mode, rule_mode
from microtape._engine.node cimport (
    age_values, describe, free_if_large, has_array, notes_of, retire, same_shape, same_value,
    shape_of, spend,
)
from microtape._engine.plan cimport KEPT, Entry, make_plan
from microtape._engine.primitive cimport LINK, Primitive, rule_for
from microtape._engine.recipe cimport Recipe, recipe_for
from microtape._engine.rules cimport fit, in_dtype_of, run_rule
from microtape._engine.shortcuts cimport shortcuts_on
from microtape._engine.sums cimport add_number, make_sums
from microtape._engine.tensor cimport Tensor, node_of, wrap, zeros_like

cnp.import_array()

# A recorded gradient is linked to the output that it came from. So it is tracked even when it
# is constant, and its own gradient is zero, not missing, for all that the output depends on.
cdef Primitive SEED = Primitive("seed", None, (LINK,))
cdef Primitive TRACKED_SEED = Primitive("seed", None, (lambda g, out, seed, output: g, LINK))
cdef Primitive CONSTANT = Primitive("constant", None, (LINK,), True)


@cython.final
cdef class PassRecord:
    """What a picture needs in order to show a pass as it was."""


cdef class Walk:
    cdef int advance(self) except -1:
        self.mode.enter()
        try:
            return self.run()
        finally:
            self.mode.leave()

    cdef int run(self) except -1:
        """Visit each node once all its consumers have sent their contributions."""
        cdef int index
        cdef unsigned int visits = 0
        if self.seeds is not None:
            self.send_seeds()
        while self.ready >= 0 and not (self.pauses and self.results):
            index = self.ready
            self.ready = self.plan.entries[index].link
            self.visit(index)
            visits += 1
            if visits % 256 == 0 or not (<Node>self.plan.nodes[index]).is_number:
                PyErr_CheckSignals()
        return 0

    cdef int visit(self, int index) except -1:
        """Send a contribution to each input, by the chain rule."""
        cdef Node node = <Node>self.plan.nodes[index]
        cdef int* inputs = &self.plan.edges[self.plan.entries[index].first_edge]
        cdef int position
        if self.spends and node.op.ignores_out and node.holders == 1:  # only this pass holds it
            free_if_large(node)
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
        cdef Node node = <Node>self.plan.nodes[index], gradient
        cdef Entry* entry = &self.plan.entries[index]
        cdef Recipe recipe
        if not self.plan.entries[target].is_wanted:
            return 0
        if entry.has_number and node.first.is_number and (node.arity == 1 or node.second.is_number):
            recipe = recipe_for(node.op, position)
            if recipe is not None:
                add_number(&self.plan.entries[target], recipe.follow_numbers(entry.number, node))
                return 0
        if rule_for(node.op, position) is None:
            return 0
        gradient = self.sums.get(index)
        if gradient is None:  # exactly zero, whatever the slope
            return 0
        if self.sums.unrecorded and node.op.add_into is not None and has_array(node.first):
            return self.sums.add_sparse(target, node, gradient)
        self.mode.origin = node
        part = run_rule(node, position, gradient, self.mode, self.handles)
        return self.receive(target, fit(part, node, position, self.mode))

    cdef int receive(self, int target, Node part) except -1:
        return self.sums.add(target, part)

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
        cdef Node node = <Node>self.plan.nodes[index]
        cdef Entry* entry = &self.plan.entries[index]
        if node.account is not None and node.account.hooks and entry.is_wanted and entry.on_path:
            self.run_hooks(index)
        if entry.is_target:
            self.results.append((index, wrap(self.gradient_of(index))))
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
            gradient = attach(same_value(gradient), CONSTANT, tuple(self.outputs))
        gradient.is_view = False  # whatever its rule did, it is the caller's own
        return gradient

    cdef int run_hooks(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index], replacement
        cdef Tensor gradient
        expose(self.outputs.copy())
        for hook in list(node.account.hooks.values()):
            gradient = wrap(self.gradient_of(index))
            seen = gradient.node
            try:
                result = hook(gradient)
                replacement = gradient.node if result is None else node_of(result)
            except Exception as error:
                error.add_note(
                    f"This happened in a hook on {describe(node)}. "
                    "A hook takes the gradient, and returns a new one or None."
                )
                raise
            if replacement is seen:
                continue
            if not same_shape(replacement, node):
                raise ValueError(
                    f"A hook on {describe(node)} returned shape {shape_of(replacement)}. "
                    "Return a gradient of the same shape, or None to leave it as it is."
                )
            if not (replacement.is_tracked and self.mode.recording):
                replacement = same_value(replacement)
            replacement = in_dtype_of(replacement, node)
            self.sums.set(index, replacement)
            self.record.replaced[node.serial] = for_pictures(replacement)
        return 0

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
        self.mode = rule_mode(create_graph)
        for output, seed in zip(outputs, self.seeds):
            if not output.is_tracked or not same_shape(output, node_of(seed)):
                raise ValueError("Each output must be tracked, and have its seed's shape.")
            self.mode.order = max(self.mode.order, output.order + 1)
        self.plan = make_plan(outputs, goal, targets)
        self.sums = make_sums(self.plan, shortcuts_on and not (create_graph or watched))
        return 0

    cdef int begin(self, bint retain_graph) except -1:
        """Start a real pass, as opposed to a picture's."""
        cdef Node node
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
        if self.mode.recording:
            self.mode.tapes = current_mode().tapes
        self.record = PassRecord.__new__(PassRecord)
        self.record.filled_grad = self.plan.goal == KEPT
        self.record.seeds, self.record.replaced = {}, {}
        for node, seed in zip(self.outputs, self.seeds):
            self.record.seeds[node.serial] = for_pictures(node_of(seed))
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


cdef Node seed_node(Node output, Node seed, Mode mode):
    mode.origin = output
    if not mode.recording:
        return in_dtype_of(same_value(seed), output)
    if not seed.is_tracked:
        return attach(same_value(in_dtype_of(same_value(seed), output)), SEED, (output,))
    seed = in_dtype_of(seed, output)
    return attach(same_value(seed), TRACKED_SEED, (seed, output))


cdef Node for_pictures(Node node):
    """A copy that is freed like the rest of a spent graph."""
    cdef Node copy = same_value(node)
    retire(copy)
    return copy
