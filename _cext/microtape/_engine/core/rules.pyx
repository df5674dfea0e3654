"""Run one rule, check what it returns, and undo broadcasting."""

cimport numpy as cnp

from microtape._engine.core.node cimport (
    describe, dtype_of, input_of, is_complex, same_dtype, same_shape, same_value, shape_of,
)
from microtape._engine.core.op cimport rule_for
from microtape._engine.memory.options cimport options_of
from microtape._engine.tensor.handle cimport services
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap

import numpy as np

cnp.import_array()


class NumPyRuleError(RuntimeError):
    """A rule left the graph, so its result cannot be differentiated. Carries that `result`."""


cdef Node run_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles):
    """What `node` sends to one input. `handles` carries a variadic op's inputs between calls."""
    cdef bint has_complex = is_complex(node) or is_complex(input_of(node, position))
    if not (has_complex and node.op.on_complex == "holomorphic"):
        return call_rule(node, position, gradient, mode, handles)
    # A gradient is ∂L/∂Re z + i ∂L/∂Im z, so it goes back through the conjugate of a slope. The
    # rule says g × slope, as a textbook does, and conj(conj(g) × slope) is g × conj(slope).
    try:
        return conjugated(call_rule(node, position, conjugated(gradient), mode, handles))
    except NumPyRuleError as error:
        error.result = conjugated(error.result)
        raise


cdef Node conjugated(Node node):
    return node_of(services["conj"](wrap(node))) if is_complex(node) else node


cdef Node call_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles):
    cdef Node contribution = None
    # A rule gets handles of its own, so that `g *= 2` in it changes nothing else.
    cdef list arguments = [wrap(gradient), wrap(node)]
    cdef Py_ssize_t i
    if not node.op.variadic:
        for i in range(node.arity):
            arguments.append(wrap(input_of(node, i)))
    else:
        if not handles:
            handles.extend([wrap(input_of(node, i)) for i in range(node.arity)])
        arguments += [handles, position]

    rule, options = rule_for(node.op, position), options_of(node)
    cdef Py_ssize_t escapes = mode.escapes
    try:
        result = rule(*arguments) if options is None else rule(*arguments, **options)
        if isinstance(result, (Tensor, float, int, np.ndarray, np.generic)):
            contribution = node_of(result)
    except Exception as error:
        note = f"This happened in the rule of {node.op.name} for its input {position}."
        if isinstance(error, TypeError):
            note += " A rule is called as rule(g, out, *inputs, **options)."
        error.add_note(note)
        raise
    if contribution is None:
        raise TypeError(
            f"The rule of {node.op.name} for its input {position} returned "
            f"{type(result).__name__}. It must return one tensor: the gradient for that input. "
            "For a gradient of zero, declare the rule itself as None."
        )
    if mode.recording and mode.escapes != escapes:
        error = NumPyRuleError(
            f"The rule of {node.op.name} leaves the graph (through NumPy, .item(), .data, "
            ".detach() or no_grad), so it has no higher derivatives, and no tangent in forward "
            "mode. Write it with microtape ops, as in `g * mt.cos(x)`."
        )
        error.result = same_value(contribution)
        raise error
    if mode.recording and contribution.is_tracked:
        return contribution
    if contribution.is_tracked or contribution.is_literal:
        return same_value(contribution)
    if contribution.serial < node.serial or contribution.lifetime.is_expendable:
        return same_value(contribution)  # a node of the forward graph, which this pass may free
    return contribution


cdef Node fit(Node contribution, Node node, Py_ssize_t position):
    """Give a rule's result the shape and dtype of the input that it is for."""
    cdef Node source = input_of(node, position)
    if not same_shape(contribution, source):  # an element that was used many times gets the sum
        check_broadcast(contribution, node, position)
        contribution = node_of(services["sum_to"](wrap(contribution), shape=shape_of(source)))
    if is_complex(contribution) and not is_complex(source):  # it can only move along the real axis
        contribution = node_of(services["real"](wrap(contribution)))
    return in_dtype_of(contribution, source)


cdef Node in_dtype_of(Node gradient, Node like):
    if same_dtype(gradient, like):
        return gradient
    if is_complex(gradient) and not is_complex(like):
        raise TypeError(
            f"The gradient of {describe(like)} must be real, as that tensor is, but this one is "
            "complex. Give its .real."
        )
    return node_of(services["astype"](wrap(gradient), dtype_of(like)))


cdef int check_broadcast(Node contribution, Node node, Py_ssize_t position) except -1:
    """A rule may only differ from its input's shape along axes that the op stretched."""
    cdef Node source = input_of(node, position)
    cdef tuple got = shape_of(contribution), wanted = shape_of(source), out = shape_of(node)
    cdef bint fits = len(got) >= len(wanted)
    cdef Py_ssize_t back  # axes line up from the right
    for back in range(1, len(got) + 1):
        if back <= len(wanted) and got[-back] == wanted[-back]:
            continue
        stretchable = back > len(wanted) or wanted[-back] == 1
        fits = fits and stretchable and back <= len(out) and got[-back] == out[-back]
    if not fits:
        raise ValueError(
            f"The rule of {node.op.name} returned shape {got} for its input {position}, "
            f"{describe(source)}. A gradient must have the shape of its input, or the shape "
            "that the op broadcast it to."
        )
    return 0
