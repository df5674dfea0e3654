"""Run one hook, and check what it returns."""

from microtape._engine.core.apply cimport attach
from microtape._engine.core.node cimport describe, same_shape, same_value, shape_of
from microtape._engine.core.op cimport refusing
from microtape._engine.core.rules cimport in_dtype_of
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap


cdef Node run_hook(object hook, Node node, Node gradient, Mode mode, list outputs):
    """What `hook` puts in the place of `node`'s gradient, or None if it only looked."""
    cdef Tensor handle = wrap(gradient)
    cdef Node replacement
    cdef Py_ssize_t escapes = mode.escapes
    mode.origin = node
    try:
        result = hook(handle)
        replacement = handle.node if result is None else node_of(result)
    except Exception as error:
        error.add_note(
            f"This happened in a hook on {describe(node)}. "
            "A hook takes the gradient, and returns a new one or None."
        )
        raise
    if replacement is gradient:
        return None
    if not same_shape(replacement, node):
        raise ValueError(
            f"A hook on {describe(node)} returned shape {shape_of(replacement)}. "
            "Return a gradient of the same shape, or None to leave it as it is."
        )
    if not (replacement.is_tracked and mode.recording):
        replacement = same_value(replacement)
    replacement = in_dtype_of(replacement, node)
    if not mode.recording or mode.escapes == escapes:
        return replacement
    op = refusing(
        "hook",
        f"A hook on {describe(node)} leaves the graph (through NumPy, .item(), .data, .detach() "
        "or no_grad), so the gradient that it returned has no derivatives. Write the hook with "
        "microtape ops, as in `g.clip(-1, 1)`, or .detach() the gradient to use it as a constant.",
    )
    # Nothing says what the hook read, so it may depend on all that the outputs do.
    return attach(same_value(replacement), op, (gradient, replacement, *outputs))
