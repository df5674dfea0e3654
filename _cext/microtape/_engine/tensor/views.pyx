"""Updates through what NumPy would make a view, as in `for row in w: row -= 1`.

Values never change, so no memory is written. The base gets a new version with the view's numbers
in it, and each of its views is taken again when it is next read.
"""

from microtape._engine.core.node cimport Node, describe, input_of
from microtape._engine.memory.segments cimport Segment
from microtape._engine.record.noting cimport notes_of
from microtape._engine.record.provenance cimport copy_site
from microtape._engine.record.serials cimport next_serial
from microtape._engine.tensor.handle cimport View, has_base, services
from microtape._engine.tensor.mode cimport Mode, current_mode
from microtape._engine.tensor.temporaries cimport lost
from microtape._engine.tensor.updates cimport store, written_to


cdef int note_view(Handle result, Handle source, Primitive op, dict options) except -1:
    cdef View view = View.__new__(View)
    cdef Handle parent = written_to(source)
    view.is_of_data = parent is not source
    view.is_recorded = result.node.is_tracked or not parent.node.is_tracked
    view.serial = result.node.serial
    if has_base(parent):
        view.base, view.version = parent.view.base, parent.view.version
        view.steps = parent.view.steps
        view.is_of_data |= parent.view.is_of_data
        view.is_recorded &= parent.view.is_recorded
    else:
        view.base, view.version = parent, source.version
    view.steps = view.steps, op, options
    result.view = view
    return 0


cdef int check_view(Handle tensor) except -1:
    """Before an update."""
    if not has_base(tensor):
        return 0
    cdef Handle base = tensor.view.base
    if base.is_unnamed:
        raise lost("An update of a row")
    if tensor.view.version < base.direct_version:
        raise RuntimeError(
            f"Cannot update {describe(tensor.node)}: it is a view of {describe(base.node)}, which "
            "has changed since, and the view still has the earlier numbers. Take the view again "
            "to update both, or work on a .copy()."
        )
    return 0


cdef int write_back(Handle tensor, bint may_record) except -1:
    """After an update: pass it on to the base."""
    if tensor.view is None:
        return 0
    cdef View view = tensor.view
    cdef Handle base = view.base, whole = None
    cdef unsigned int direct_version = base.direct_version
    cdef long long earlier = base.node.serial, start = next_serial()
    cdef Mode mode = current_mode()
    cdef bint was_recording = mode.recording
    mode.recording &= may_record and not view.is_of_data
    try:
        if can_reach_base(tensor, mode):
            whole = with_part(base, view.steps, tensor)
        if whole is None:
            base.missed_update, tensor.view = True, None
            return 0
        if whole is tensor or whole.node.is_view:
            whole = whole.copy()
        store(base, whole.node)
        note_implied(base.node, earlier, start, tensor.node)
        base.direct_version = direct_version
        view.is_recorded |= mode.recording
        take_again(tensor, mode.recording)  # so that its memory and its gradient are the base's
    finally:
        mode.recording = was_recording
    return 0


cdef bint can_reach_base(Handle tensor, Mode mode) except -1:
    cdef Handle base = tensor.view.base
    if mode.segment is not None and tensor.view.serial < (<Segment>mode.segment).start:
        return False  # a checkpoint's second run could not do the same
    if not (mode.recording and base.node.is_tracked):
        return True
    if hasattr(type(base), "_leave_the_leaf"):  # a transform's argument may be updated
        base._leave_the_leaf()
    return tensor.view.is_recorded and not base.node.is_leaf


cdef Handle with_part(Handle base, tuple steps, Handle part):
    """The base's numbers with `part` in the place of a view. None if a step cannot be undone."""
    cdef list chain = in_order(steps), sources = [base]
    cdef Primitive op
    for op, options in chain[:-1]:
        sources.append(op(sources[-1], **options))
    for op, options in reversed(chain):
        source = sources.pop()
        if op.role == "index":
            part = services["assign"](source, options["index"], part)
        elif op.linear == "jointly" and part.size == source.size and not op.variadic:
            part = op.rules[0](part, None, source, **options)  # it moves each element back
        else:
            return None
    return part


cdef int take_again(Handle tensor, bint may_record) except -1:
    """The base has changed. A view follows it, unless the base itself was updated."""
    cdef View view = tensor.view
    if view.version < view.base.direct_version or view.base.missed_update:
        return 0
    cdef Mode mode = current_mode()
    cdef bint was_recording = mode.recording
    cdef Handle taken = view.base
    cdef long long earlier = tensor.node.serial, start = next_serial()
    mode.recording = may_record and view.is_recorded and not view.is_of_data
    view.version = view.base.version
    try:
        for op, options in in_order(view.steps):
            taken = op(taken, **options)
        store(tensor, taken.node)
        note_implied(tensor.node, earlier, start, tensor.node)
    finally:
        mode.recording = was_recording
    return 0


cdef int note_implied(Node node, long long replaces, long long start, Node site) except -1:
    """The user wrote no op since `start`, so a picture must not name these after the statement.

    `node` notes the serial of the version that it replaces, and the steps on the way to it note 0.
    """
    cdef list pending = [node]
    cdef Node step
    while pending:
        step = pending.pop()
        if step.serial > start and notes_of(step).replaces is None:
            step.notes.replaces = replaces if step is node else 0
            copy_site(step, site)
            pending += [input_of(step, position) for position in range(step.arity)]
    return 0


cdef list in_order(tuple steps):
    cdef list chain = []
    while steps is not None:
        steps, op, options = steps
        chain.append((op, options or {}))
    return chain[::-1]
