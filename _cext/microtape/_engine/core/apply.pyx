"""The forward pass of one op: compute its value, then record how it was made."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_REFCNT

from microtape._engine.core.call_sites cimport current_call
from microtape._engine.core.mode cimport current_mode
from microtape._engine.core.node cimport (
    array_node, array_of, freed, has_array, input_of, is_complex, new_node, next_serial,
    number_node, same_value, set_inputs,
)
from microtape._engine.core.past cimport GRADIENT, STORED_GRADIENT, UPDATE, WHOLE, Past, new_past
from microtape._engine.core.primitive cimport own_primitive
from microtape._engine.fast.shortcuts cimport shortcut
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.forward.perturbation cimport OPEN, carry_tangents
from microtape._engine.memory.cuts cimport remember_cuts, summarise
from microtape._engine.memory.cycles cimport show
from microtape._engine.memory.edits cimport edits_of, is_of_a_version, note_edit, note_reading
from microtape._engine.memory.lifetimes cimport hold_inputs
from microtape._engine.memory.segments cimport is_rerun
from microtape._engine.tensor.convert cimport numeric_array
from microtape._engine.tensor.handle cimport services

import numpy as np

cnp.import_array()

cdef object Float64 = np.float64
cdef str REAL_ONLY = (
    "it is for real numbers only, not complex ones. Give it z.real, z.imag or mt.abs(z)"
)
cdef Primitive DETACH = own_primitive("detach", np.asarray, (None,))
cdef Primitive IDENTITY = own_primitive("identity", np.positive, (lambda g, out, x: g,))
IDENTITY.pure = IDENTITY.is_elementwise = True


cdef Node apply(Primitive op, tuple inputs, dict options):
    if options is None and not op.variadic and len(inputs) <= 2:
        return apply_simple(op, <Node>inputs[0], <Node>inputs[1] if len(inputs) == 2 else None)
    op = op_for(op, inputs)
    cdef Node out = evaluate(op, inputs, options)
    set_inputs(out, inputs)
    out.op, out.keywords = op, options
    record(out)
    if op.edits:
        note_edit(out)
    elif op.add_into is not None:
        note_reading(out)
    return out


cdef Node apply_simple(Primitive op, Node a, Node b):
    """`op(a)` or `op(a, b)` with no options: most calls, so it builds no tuple."""
    cdef Node out = shortcut(op, a, b)
    if out is None:
        inputs = (a,) if b is None else (a, b)
        op = op_for(op, inputs)
        out = evaluate(op, inputs, None)
    out.op = op
    out.first = a
    out.second = b
    out.arity = 1 if b is None else 2
    record(out)
    return out


# Computing

cdef inline bint any_complex(tuple inputs) noexcept:
    for node in inputs:
        if is_complex(<Node>node):
            return True
    return False


cdef inline Primitive op_for(Primitive op, tuple inputs):
    """`op`, or the op that it names to take its place for complex inputs."""
    if any_complex(inputs) and isinstance(op.on_complex, Primitive):
        return <Primitive>op.on_complex
    return op


cdef Node evaluate(Primitive op, tuple inputs, dict options):
    cdef list values
    forward = op.kernel if shortcuts_on and op.kernel is not None else op.forward
    try:
        if op.on_complex is None and any_complex(inputs):
            raise TypeError(REAL_ONLY)
        values = values_of(op, inputs)
        result = forward(*values) if options is None else forward(*values, **options)
    except Exception as error:
        note_failure(op, inputs, options)
        if isinstance(error, (ValueError, TypeError, IndexError, OverflowError)):
            raise services["failed_op"](error, op, inputs) from error
        raise

    if type(result) is Float64:
        return number_node(result)
    if not cnp.PyArray_CheckExact(result):
        if not isinstance(result, (np.generic, np.ndarray, float, int)) or hasattr(result, "mask"):
            raise TypeError(
                f"The forward function of {op.name} returned {type(result).__name__}. "
                "It must return one number or one plain ndarray: write it with NumPy."
            )
        result = np.array(result)
    if cnp.PyArray_TYPE(<cnp.ndarray>result) != cnp.NPY_DOUBLE or not cnp.PyArray_ISBEHAVED_RO(
        <cnp.ndarray>result
    ):
        result = numeric_array(result, f"The result of {op.name}")
        if op.on_complex is None and cnp.PyArray_ISCOMPLEX(<cnp.ndarray>result):
            raise TypeError(f"{op.name} is for real numbers only, but its result here is complex.")

    if is_unshared(<PyObject*>result):
        # With its base read-only too, NumPy refuses to make a view of it writeable again.
        cnp.PyArray_CLEARFLAGS(<cnp.ndarray>memory_owner(result), cnp.NPY_ARRAY_WRITEABLE)
        return array_node(result)
    cdef bint is_view = views_an_input(result, values)
    cdef bint shares = is_view and not pins_a_version(result, <Node>inputs[0])
    cdef Node out = array_node(result if shares else result.copy())
    out.is_view = is_view and cnp.PyArray_BASE(<cnp.ndarray>result) != NULL
    return out


cdef list values_of(Primitive op, tuple inputs):
    """What the forward function receives. As in NumPy, Python numbers widen nothing."""
    cdef list values = []
    cdef Node node
    cdef bint any_literal = False
    for node in inputs:
        if node.is_literal:
            values.append(node.data if node.is_number else node.data.item())
            any_literal = True
        else:
            values.append(array_of(node))
    if any_literal and not op.is_ufunc:
        dtype = np.result_type(*values)
        values = [item if cnp.PyArray_Check(item) else np.array(item, dtype) for item in values]
    if not op.pure:  # even a read-only array lets a user's function set its `.shape`
        values = [item.view() if cnp.PyArray_Check(item) else item for item in values]
    return values


cdef bint is_unshared(PyObject* array) noexcept:
    """Whether nobody else has this array, or the memory behind it."""
    cdef PyObject* base
    while Py_REFCNT(<object>array) == 1 and cnp.PyArray_Check(<object>array):
        base = cnp.PyArray_BASE(<cnp.ndarray>array)
        if base == NULL:
            return cnp.PyArray_CHKFLAGS(<cnp.ndarray>array, cnp.NPY_ARRAY_OWNDATA)
        array = base
    return False


cdef bint pins_a_version(object view, Node source) except -1:
    """A view of one row would keep all of an array that the next `y[i] = v` could let go of."""
    cdef bint is_version = edits_of(source) is not None or is_of_a_version(source)
    return is_version and 2 * view.nbytes < array_of(source).nbytes


cdef PyObject* memory_owner(object array) noexcept:
    cdef PyObject* base = cnp.PyArray_BASE(<cnp.ndarray>array)
    return <PyObject*>array if base == NULL else base


cdef bint views_an_input(object result, list values) noexcept:
    for value in values:
        if cnp.PyArray_Check(value) and memory_owner(value) == memory_owner(result):
            return True
    return False


# Recording

cdef int record(Node out) except -1:
    """Decide how much of its history `out` keeps. It arrives with all of it."""
    cdef Mode mode = current_mode()
    cdef Node source
    cdef bint tracked = out.first.is_tracked
    cdef bint after_cut = out.first.since_cut != 0, after_no_grad = out.first.from_no_grad
    cdef Py_ssize_t position
    locate(out, mode)
    for position in range(1, out.arity):
        source = input_of(out, position)
        tracked |= source.is_tracked
        after_cut |= source.since_cut != 0
        after_no_grad |= source.from_no_grad

    if not mode.recording:
        out.from_no_grad = (tracked or after_no_grad) and not mode.in_rule
        mode.escapes += tracked and is_float(out)
    elif tracked:
        out.is_tracked = is_float(out)
    else:
        out.from_no_grad = after_no_grad
    if not (out.is_tracked or mode.in_rule):
        note_past(out, tracked, mode.recording)

    if out.is_tracked or mode.tapes is not None or (mode.recording and mode.in_rule):
        keep_history(out, mode)
        if OPEN and out.is_tracked:
            carry_tangents(out, mode)
    elif after_cut and mode.recording:
        place(out, mode)
        remember_cuts(out)
    else:
        out.op = None
        out.first = out.second = None
        out.others = None
        out.keywords = None
        out.arity = 0
    return 0


cdef int note_past(Node out, bint has_tracked_input, bint recording) except -1:
    """A constant keeps no history, but it keeps why it is one."""
    cdef Past past
    cdef Py_ssize_t position
    if not has_tracked_input:
        for position in range(out.arity):
            past = input_of(out, position).past
            if past is not None and (out.past is None or past.rank > out.past.rank):
                out.past = past
    elif recording or is_update(out):
        past = out.past = new_past(WHOLE if recording else UPDATE, out.call, out.offset)
        past.name, past.role, past.source = out.op.name, out.op.role, out.first.serial
    return 0


cdef bint is_update(Node out) except -1:
    """Whether this is a leaf plus or minus a step that comes from a gradient."""
    if out.arity != 2 or not out.first.starts_graph:
        return False
    cdef Past step = out.second.past
    if step is None or step.rank not in (STORED_GRADIENT, GRADIENT):
        if out.first.own_account.stored is None:
            return False
    return out.op.role in ("difference", "addition")


cdef inline bint is_float(Node node) except -1:
    if has_array(node):
        return cnp.PyArray_TYPE(<cnp.ndarray>node.data) >= cnp.NPY_FLOAT
    return True


cdef int locate(Node out, Mode mode) except -1:
    """Note where in the program a new node was made."""
    if mode.scope is not None:
        out.scope = mode.scope
    if mode.in_rule:
        out.call, out.offset, out.made_in = mode.call, mode.offset, mode.record
        return 0
    out.call = current_call(&out.offset)
    if out.call is not None and out.call.serial > out.serial:  # a call is older than its nodes
        out.serial = next_serial()
    return 0


cdef inline int place(Node out, Mode mode) except -1:
    """Note what it inherits from its inputs."""
    out.order = mode.order
    inherit(out, out.first)
    if out.arity > 1:
        inherit(out, out.second)
    if out.arity > 2:
        for source in out.others:
            inherit(out, <Node>source)
    return 0


cdef inline void inherit(Node out, Node source) noexcept:
    out.order = max(out.order, source.order)
    out.is_light &= source.is_light


cdef inline int keep_history(Node out, Mode mode) except -1:
    hold_inputs(out)
    place(out, mode)
    if mode.origin is not None:
        out.origin = mode.origin
        out.is_light &= mode.origin.is_light
    if not out.is_light:
        show(out)
    if mode.tapes is not None:
        for tape in mode.tapes:
            tape._note_op(out)
    if mode.made is not None and out.is_tracked:
        mode.made.append(out)
    if mode.meter is not None:
        mode.meter.note_op(out, is_rerun(mode))
    return 0


cdef int note_failure(Primitive op, tuple inputs, dict options) except -1:
    cdef Mode mode = current_mode()
    if mode.tapes is not None and not mode.in_rule:
        node = failed_node(op, inputs, options)
        for tape in mode.tapes:
            tape._note_attempt(node)
    return 0


def failed_node(Primitive op, tuple inputs not None, dict options):
    """What a picture shows for an op that raised: a node with inputs and a place, but no value."""
    cdef Node out = new_node()
    out.data = freed((), np.dtype(Float64))
    out.op, out.keywords = op, options
    locate(out, current_mode())
    if inputs:
        set_inputs(out, inputs)
        place(out, current_mode())
        show(out)
    return out


cdef Node attach(Node out, Primitive op, tuple inputs):
    """Put a value that the engine made itself into the graph, as if `op` had computed it."""
    set_inputs(out, inputs)
    out.op, out.is_tracked = op, True
    cdef Mode mode = current_mode()
    locate(out, mode)
    keep_history(out, mode)
    if OPEN:
        carry_tangents(out, mode)
    return out


cdef Node identity(Node node):
    """The same tracked value in a new node, whose uses can be told from those of `node`."""
    return attach(same_value(node), IDENTITY, (node,))


cdef Node cut(Node node):
    """A constant with the value of `node`, which remembers for pictures where it came from."""
    cdef Mode mode = current_mode()
    cdef Node out = same_value(node)
    locate(out, mode)
    if not node.is_tracked:
        out.from_no_grad = node.from_no_grad
        if not node.since_cut and mode.tapes is None:
            return out
    out.op = DETACH
    if mode.tapes is not None:
        set_inputs(out, (node,))
        keep_history(out, mode)
    elif node.is_tracked:
        set_inputs(out, (summarise(node),))
        out.order = node.order
    else:
        set_inputs(out, (node,))
        place(out, mode)
        remember_cuts(out)
        return out
    out.since_cut = node.is_tracked
    return out
