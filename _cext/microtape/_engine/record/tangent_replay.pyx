"""A forward pass over a recorded graph, for pictures: it notes every step, and changes nothing.

Its steps are those of `replay`, mirrored: an input sends, and the op that reads it receives.
"""

from microtape._engine.backward.seeds cimport seed_node
from microtape._engine.core.node cimport Node, array_node, dtype_of, shape_of
from microtape._engine.core.plan cimport GIVEN, Plan, make_plan
from microtape._engine.fast.shortcuts cimport apply_simple
from microtape._engine.forward.tangent cimport Slopes, carries, slopes_of
from microtape._engine.record.replay cimport unknown
from microtape._engine.tensor.mode cimport Mode, rule_mode
from microtape._engine.tensor.tensor cimport ADD_OP

import numpy as np

from microtape._engine.memory.freed import FreedValueError
from microtape._engine.record.replay import Completion, Contribution


def replay_tangents(list outputs not None, list variables not None, dict known not None):
    """The steps from `variables`, which move at speed 1, to `outputs`; and by serial, why some
    ops have no tangent. `known` holds the tangents that earlier passes found, and gains these.
    """
    for node in outputs + variables:
        if not isinstance(node, Node) or not (<Node>node).is_tracked:
            raise TypeError("A replay takes tracked nodes.")
    cdef TangentReplay walk = TangentReplay.__new__(TangentReplay)
    walk.plan, walk.mode = make_plan(outputs, GIVEN, variables), rule_mode(True)
    walk.steps, walk.refusals, walk.known = [], {}, known
    walk.mode.enter()
    try:
        walk.run()
    finally:
        walk.mode.leave()
    return walk.steps, walk.refusals


cdef class TangentReplay:
    cdef Plan plan
    cdef Mode mode
    cdef list steps
    cdef dict refusals
    cdef dict known

    cdef int run(self) except -1:
        cdef Plan plan = self.plan
        cdef Node node
        cdef int index
        waiting = sorted([
            (not node.is_leaf, node.serial, index)
            for index, node in enumerate(plan.nodes)
            if plan.entries[index].on_path or plan.entries[index].is_target
        ])
        for _, serial, index in waiting:
            if serial not in self.known:
                self.visit(index)
        return 0

    cdef int visit(self, int index) except -1:
        """Add up what the node's inputs send it."""
        cdef Node node = <Node>self.plan.nodes[index], total = None, sender, raw, part
        cdef Slopes slopes = slopes_of(node, self.mode)
        cdef int position, source
        self.mode.origin, self.mode.order = node, node.order + 1
        if self.plan.entries[index].is_target:
            total = seed_node(node, array_node(np.ones(shape_of(node), dtype_of(node))), self.mode)
            self.steps.append(Contribution(None, 0, node, total, total, total))
        for position in range(node.arity if self.plan.entries[index].passes_on else 0):
            source = self.plan.edges[self.plan.entries[index].first_edge + position]
            if source < 0 or not self.plan.entries[source].on_path:
                continue
            sender = <Node>self.plan.nodes[source]
            raw, part = self.contribution(slopes, position, <Node>self.known[sender.serial])
            if part is not None:
                total = part if total is None else self.added(total, part)
            self.steps.append(Contribution(sender, position, node, raw, part, total))
        self.known[node.serial] = total
        self.steps.append(Completion(node, total, total))
        return 0

    cdef tuple contribution(self, Slopes slopes, int position, Node tangent):
        """As the op gives it, and in the shape of the op's result."""
        cdef Node node = slopes.node, raw
        if tangent is None or not carries(node, position):
            return None, None
        try:
            raw = slopes.part(position, tangent)
            return raw, None if raw is None else slopes.fitted(raw)
        except Exception as error:
            if not isinstance(error, FreedValueError):
                self.refusals.setdefault(node.serial, str(error))
        self.mode.origin = node
        raw = unknown(node, (tangent,) if node.op.variadic else (tangent, *node.inputs))
        return raw, raw

    cdef Node added(self, Node total, Node part):
        try:
            return apply_simple(ADD_OP, total, part)
        except FreedValueError:
            return unknown(total, (total, part))
