"""Forward mode under `no_grad` keeps no graph: a node with its tangent forgets its inputs."""

from microtape._engine.core.node cimport drop_inputs, input_of
from microtape._engine.core.op cimport LINK, own_primitive
from microtape._engine.memory.lifetimes cimport release

FORGOTTEN = own_primitive("forgotten", None, (LINK,), True)


cdef int forget_inputs(Node node) except -1:
    if node.lifetime.holds_inputs:
        node.lifetime.holds_inputs = False
        for position in range(node.arity):
            release(input_of(node, position))
    drop_inputs(node)
    node.op, node.origin, node.is_truncated = FORGOTTEN, None, True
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
