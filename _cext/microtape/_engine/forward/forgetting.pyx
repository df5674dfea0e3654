"""Forward mode under `no_grad` keeps no graph: a node with its tangent forgets its inputs."""

from microtape._engine.core.node cimport input_of
from microtape._engine.core.primitive cimport LINK, own_primitive
from microtape._engine.memory.lifetimes cimport release

FORGOTTEN = own_primitive("forgotten", None, (LINK,), True)


cdef int forget_inputs(Node node) except -1:
    if node.holds_inputs:
        node.holds_inputs = False
        for position in range(node.arity):
            release(input_of(node, position))
    node.op, node.arity, node.is_truncated = FORGOTTEN, 0, True
    node.first = node.second = node.origin = None
    node.others = node.keywords = None
    return 0


cdef int refuse_forgotten(Plan plan) except -1:
    """Before a backward pass: a gradient that it is asked for may lie behind such a node."""
    for node in plan.nodes:
        if (<Node>node).op is FORGOTTEN and (<Node>node).serial > plan.oldest:
            raise RuntimeError(
                "This backward pass goes through a value that jvp or jacobian computed under "
                "no_grad, where forward mode keeps no graph. Call the transform outside no_grad, "
                "or use functional.grad inside its function."
            )
    return 0
