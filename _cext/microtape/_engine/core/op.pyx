"""An op: a forward function, and one rule for each input."""

# In place of a rule: the input is remembered, but no gradient is ever sent to it.
LINK = object()


cdef class Primitive(Loops):
    def __cinit__(self, str name not None, forward, tuple rules not None, bint variadic=False):
        if not rules:
            raise TypeError(
                f"The op {name!r} has no rules. Give one for each input, "
                "or None for an input with zero gradient."
            )
        self.name = name
        self.forward = forward
        self.rules = rules
        self.variadic = variadic
        self.has_all_rules = all([callable(rule) for rule in rules])

    def __repr__(self):
        return f"<op {self.name}>"


cdef Primitive own_primitive(str role, object forward, tuple rules, bint variadic=False):
    """The op of nodes that the engine itself puts into a graph."""
    cdef Primitive op = Primitive(role, forward, rules, variadic)
    op.role, op.on_complex = role, "direct"
    return op


cdef Primitive refusing(str name, str message):
    """The op of a gradient that was computed outside the graph, and so has no derivative."""
    def refuse(*_):
        raise RuntimeError(message)

    cdef Primitive op = Primitive(name, None, (refuse,), True)
    op.role = "refused"
    return op
