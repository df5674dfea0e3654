"""Run an unrecorded formula of many elementwise ops, such as Adam's, without temporary arrays.

As for a recipe, the formula is run once on stand-ins and its graph is kept as a list of steps.
Then one block of elements goes through all the steps, with the same loops and the same rounding.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite
from numpy cimport npy_intp

from microtape._engine.core.node cimport Node, number_node, same_shape
from microtape._engine.fast.buffers cimport (
    SINGLE, Routine, dims, empty, flat_size, had_float_error, itemsize_of, ndim, routine_of, start,
)
from microtape._engine.fast.loops cimport ELEMENTWISE
from microtape._engine.fast.shortcuts cimport on_numbers
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.record.noting cimport inherit_why_constant, locate
from microtape._engine.tensor.mode cimport Mode, current_mode, rule_mode
from microtape._engine.tensor.tensor cimport Tensor, node_of, wrap

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    MAX_NODES = 32
    BLOCK = 256  # float64s, or twice as many float32s

cdef struct Register:
    char* start
    npy_intp step  # 0 for a Python number
    double number
    bint advances  # it is a whole array, and not one block
    Routine routine


@cython.final
cdef class Fused:
    """Decorates a function of tensors and Python numbers that returns a tuple of new tensors.

    It must not branch, and may combine Python numbers with each other by operators alone.
    """

    cdef readonly object formula
    cdef list nodes    # the stand-ins, then each constant and op in order; one for each register
    cdef list results  # which registers it returns
    cdef int arity
    cdef int inputs[MAX_NODES][2]

    def __cinit__(self, formula):
        self.formula = formula

    def __call__(self, *arguments):
        cdef Mode mode = current_mode()
        cdef bint is_seen = mode.tapes is not None or mode.meter is not None or mode.in_rule
        if shortcuts_on and not (mode.recording or is_seen or mode.segment is not None):
            if self.nodes is None:
                self.trace(len(arguments))
            if len(arguments) == self.arity and (results := self.run(arguments, mode)):
                return results
        return self.formula(*arguments)

    cdef int trace(self, int arity) except -1:
        cdef list nodes = [number_node(0.5) for _ in range(arity)]
        cdef Mode mode = rule_mode(True)
        for node in nodes:
            (<Node>node).is_tracked = True
        mode.enter()
        try:
            results = self.formula(*[wrap(node) for node in nodes])
        finally:
            mode.leave()
        self.results = [self.register_of(node_of(result), nodes) for result in results]
        if mode.reads or min(self.results) < arity or len(set(self.results)) < len(results):
            raise TypeError("A fused formula must not read values, or return one that it has.")
        self.arity, self.nodes = arity, nodes
        return 0

    cdef int register_of(self, Node node, list nodes) except -1:
        if node in nodes:
            return nodes.index(node)
        cdef int first = -1, second = -1
        if node.op is not None:
            first = self.register_of(node.first, nodes)
            second = self.register_of(node.second, nodes) if node.arity == 2 else first
        cdef bint fits = node.is_literal if node.op is None else node.op.kind >= ELEMENTWISE
        if not (fits and node.is_number and len(nodes) < MAX_NODES):
            raise TypeError("A fused formula must be short, and made of NumPy's ufuncs.")
        self.inputs[len(nodes)][0], self.inputs[len(nodes)][1] = first, second
        nodes.append(node)
        return len(nodes) - 1

    cdef tuple run(self, tuple arguments, Mode mode):
        """None unless the tensors are constants of one shape and dtype, and nothing goes wrong."""
        cdef double scratch[MAX_NODES][BLOCK]
        cdef Register registers[MAX_NODES]
        cdef Register* made
        cdef Node node, like = None
        cdef list given = []
        cdef int i, count = len(self.nodes), itemsize = 0
        for i in range(count):
            made = &registers[i]
            made.start, made.step, made.advances = <char*>scratch[i], 0, False
            made.routine.loop = NULL
        for i, argument in enumerate(arguments):
            if type(argument) is float or type(argument) is int:
                registers[i].number = argument
                continue
            if not isinstance(argument, Tensor):
                return None
            node = node_of(argument)
            if like is None:
                like, itemsize = node, itemsize_of(node)
            if node.is_number or node.is_tracked or not flat_size(node, itemsize):
                return None
            if not same_shape(node, like):
                return None
            made = &registers[i]
            made.start, made.step, made.advances = start(node), itemsize, True
            given.append(node)
        if like is None or not self.settle_numbers(registers, itemsize):
            return None

        cdef list results = []
        for i in self.results:
            if registers[i].step == 0:
                return None
            node = empty(ndim(like), dims(like), itemsize)
            registers[i].start, registers[i].advances = start(node), True
            inherit_origins(node, given, mode)
            results.append(wrap(node))
        self.run_blocks(registers, flat_size(like, itemsize), itemsize)
        return None if had_float_error() else tuple(results)

    cdef bint settle_numbers(self, Register* registers, int itemsize) except -1:
        """Do what Python would with its own numbers, then round them, and find the other loops."""
        cdef Register* made
        cdef Node node
        cdef int i
        for i in range(len(self.nodes)):
            made, node = &registers[i], <Node>self.nodes[i]
            if i >= self.arity and node.op is None:
                made.number = node.number
            elif i >= self.arity:
                first, second = &registers[self.inputs[i][0]], &registers[self.inputs[i][1]]
                if first.step or second.step:
                    made.step, made.routine = itemsize, routine_of(node.op, itemsize)
                    if made.routine.loop == NULL:
                        return False
                else:
                    made.number = on_numbers(node.op, first.number, second.number)
            if made.step == 0:
                if not isfinite(made.number):
                    return False
                if itemsize == SINGLE:
                    (<float*>made.start)[0] = <float>made.number
                else:
                    (<double*>made.start)[0] = made.number
        return True

    cdef int run_blocks(self, Register* registers, npy_intp size, int itemsize) except -1:
        cdef char* args[3]
        cdef npy_intp steps[3]
        cdef npy_intp count
        cdef int i, position, arity
        cdef Register* source
        while size > 0:
            count = min(<npy_intp>BLOCK * (8 // itemsize), size)
            for i in range(self.arity, len(self.nodes)):
                if registers[i].routine.loop == NULL:
                    continue
                arity = (<Node>self.nodes[i]).arity
                for position in range(arity + 1):
                    source = &registers[self.inputs[i][position] if position < arity else i]
                    args[position], steps[position] = source.start, source.step
                registers[i].routine.loop(args, &count, steps, registers[i].routine.data)
            for i in range(len(self.nodes)):
                registers[i].start += count * itemsize * registers[i].advances
            size -= count
        return 0


cdef int inherit_origins(Node out, list given, Mode mode) except -1:
    """Note where a constant was made and why it is one, as `apply` would."""
    cdef Node node
    locate(out, mode)
    for node in given:
        out.from_no_grad |= node.from_no_grad
        inherit_why_constant(out, node)
    return 0
