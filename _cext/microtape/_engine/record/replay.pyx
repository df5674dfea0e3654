"""The walk again, for pictures: it records every step, and changes nothing.

It runs on spent graphs too, and calls no hooks. Where a value it needs was freed, the gradient
becomes an "unknown" node, with a shape but no numbers.
"""

from microtape._engine.backward.seeds cimport gradient_of, seed_node
from microtape._engine.core.apply cimport attach
from microtape._engine.core.node cimport dtype_of, input_of, new_node, same_value, shape_of
from microtape._engine.core.op cimport LINK, Primitive, own_primitive, refusing, rule_for
from microtape._engine.core.plan cimport EVERY, GIVEN
from microtape._engine.core.rules cimport fit
from microtape._engine.fast.quick_walk cimport QuickWalk
from microtape._engine.fast.recipe cimport quick_rule
from microtape._engine.memory.freed cimport freed
from microtape._engine.tensor.mode cimport Mode, rule_mode
from microtape._engine.tensor.tensor cimport node_of

from collections import namedtuple

from microtape._engine.memory.freed import FreedValueError
from microtape._engine.core.rules import NumPyRuleError

Contribution = namedtuple("Contribution", "consumer position target raw part total")
Completion = namedtuple("Completion", "node total gradient")
cdef object from_fields = tuple.__new__  # three times as quick as calling the class


def _not_known(*_):
    raise FreedValueError("This gradient is not known in full, so neither is its derivative.")


cdef Primitive UNKNOWN = own_primitive("unknown", None, (_not_known,), True)
cdef Primitive HOOK = own_primitive("hook", None, (_not_known,), True)


def replay(list outputs not None, list seeds not None, list targets=None, dict replaced=None):
    """The steps of a pass from the nodes `outputs`, to `targets` or to every tracked node."""
    cdef Replay walk = Replay.__new__(Replay)
    for node in outputs + (targets or []):
        if not isinstance(node, Node):
            raise TypeError(f"A replay takes nodes, not {type(node).__name__}.")
    walk.steps, walk.replaced = [], replaced or {}
    walk.prepare(outputs, seeds, EVERY if targets is None else GIVEN, targets or [], True)
    walk.mode.enter()
    try:
        walk.run()
    finally:
        walk.mode.leave()
    return walk.steps


def pull_back(Node node not None, Py_ssize_t position, gradient):
    """Run one rule on `gradient`, recorded. Returns its raw result and the fitted one."""
    if node.op is None or node.is_truncated or not 0 <= position < node.arity:
        raise ValueError(f"{node} has no known input {position}.")
    rule = rule_for(node.op, position)
    if rule is None or rule is LINK:
        return None, None
    cdef Mode mode = rule_mode(True)
    mode.origin, mode.order = node, node.order + 1
    mode.enter()
    try:
        return run_for_picture(node, position, node_of(gradient), mode, [])
    finally:
        mode.leave()


cdef class Replay(QuickWalk):
    cdef list steps
    cdef dict replaced

    cdef int send_seed(self, int index, Node output, Node given) except -1:
        cdef Node seed
        try:
            seed = seed_node(output, given, self.mode)
        except FreedValueError:
            seed = unknown(output, (output,))
        return self.note(None, 0, index, seed, seed)

    cdef int contribute(self, int index, int position, int target) except -1:
        cdef Node node = <Node>self.plan.nodes[index], gradient = self.sum_of(index)
        raw = part = None
        if gradient is not None and self.plan.entries[target].is_wanted:
            if rule_for(node.op, position) is not None:
                self.mode.origin = node
                raw, part = run_for_picture(node, position, gradient, self.mode, self.handles)
        return self.note(node, position, target, raw, part)

    cdef int note(self, Node consumer, int position, int target, Node raw, Node part) except -1:
        cdef Node node = <Node>self.plan.nodes[target]
        if part is not None:
            try:
                self.receive(target, part)
            except FreedValueError:
                self.set_sum(target, unknown(node, (self.sum_of(target), part)))
        fields = consumer, position, node, raw, part, self.sum_of(target)
        self.steps.append(from_fields(Contribution, fields))
        return 0

    cdef int complete(self, int index) except -1:
        cdef Node node = <Node>self.plan.nodes[index], total = self.sum_of(index)
        cdef Node replacement = self.replaced.get(node.serial)
        if replacement is not None:
            self.mode.origin = node
            inputs = (gradient_of(self, index),)
            if replacement.value is None:
                self.set_sum(index, unknown(node, inputs))
            else:
                self.set_sum(index, attach(same_value(replacement), HOOK, inputs))
        self.steps.append(from_fields(Completion, (node, total, self.sum_of(index))))
        return 0


cdef tuple run_for_picture(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles):
    cdef Node raw
    try:
        try:
            raw = quick_rule(node, position, gradient, mode, handles)
        except NumPyRuleError as error:  # good for this order; the next one will be refused
            op = refusing(f"{node.op.name}′", str(error))
            raw = attach(error.result, op, (gradient, *node.inputs))
        return raw, fit(raw, node, position)
    except FreedValueError:
        inputs = (gradient,) if node.op.variadic else (gradient, *node.inputs)
        raw = unknown(input_of(node, position), inputs)
        return raw, raw


cdef Node unknown(Node like, tuple inputs):
    cdef Node node = new_node()
    node.data = freed(shape_of(like), dtype_of(like))
    return attach(node, UNKNOWN, inputs)
