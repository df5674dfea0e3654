"""Run a rule without calling Python.

A rule such as `g * (1 - out * out)` performs the same few ops every time. So it is run once on
stand-ins, and the graph it builds is kept as a recipe: a list of steps over numbered registers.
The rule stays the only place where the mathematics is written.
"""

cimport cython
cimport numpy as cnp
from numpy cimport npy_intp

from microtape._engine.core.node cimport input_of, is_complex, literal_node, number_node
from microtape._engine.core.rules cimport run_rule
from microtape._engine.fast.buffers cimport (
    SINGLE, Routine, dims, empty, flat_size, itemsize_of, ndim, routine_of, start,
)
from microtape._engine.fast.matrix_recipe cimport by_matrix_recipe
from microtape._engine.fast.shortcuts cimport apply_simple, on_numbers
from microtape._engine.fast.switch cimport shortcuts_on
from microtape._engine.tensor.mode cimport rule_mode
from microtape._engine.tensor.tensor cimport node_of, wrap

cnp.import_array()

cdef enum:
    BLOCK = 256  # elements; every register's block fits the processor's first cache


@cython.final
cdef class Recipe:
    cdef double follow_numbers(self, double gradient, Node node) except? -1:
        """The rule's result where every value is one float64 and nothing is recorded."""
        cdef double registers[MAX_REGISTERS]
        cdef Step* step
        cdef int i
        registers[<int>GRADIENT] = gradient
        registers[<int>OUT] = node.number
        registers[<int>FIRST] = node.first.number
        registers[<int>SECOND] = node.second.number if node.arity == 2 else 0
        for i in range(GIVEN, self.length):
            step = &self.steps[i]
            if step.op == NULL:
                registers[i] = step.number
            else:
                registers[i] = on_numbers(
                    <Primitive>step.op, registers[step.first], registers[max(step.second, 0)]
                )
        return registers[self.result]

    cdef Node follow_blocks(self, Node gradient, Node node):
        """The rule's result on arrays of one dtype, unrecorded; None if they are not that simple.

        It takes one block of elements through all the steps, so it needs no temporary arrays.
        """
        cdef double scratch[MAX_REGISTERS][BLOCK]
        cdef char* starts[MAX_REGISTERS]
        cdef npy_intp strides[MAX_REGISTERS]  # 0 for a single number
        cdef Routine routines[MAX_REGISTERS]
        cdef char* args[3]
        cdef npy_intp steps[3]
        cdef int itemsize = itemsize_of(node), i, last
        cdef npy_intp size = flat_size(node, itemsize), count, done = 0
        cdef Step* step
        cdef Node given
        if size == 0 or self.result < GIVEN or self.steps[self.result].op == NULL:
            return None
        for i in range(self.length):
            starts[i], strides[i], step = <char*>scratch[i], itemsize, &self.steps[i]
            if i >= GIVEN and step.op != NULL:
                routines[i] = routine_of(<Primitive>step.op, itemsize)
                if routines[i].loop == NULL:
                    return None
                if itemsize == SINGLE and strides[step.first] == 0:
                    if step.second < 0 or strides[step.second] == 0:  # it would make a float64
                        return None
            elif i >= GIVEN or self.is_read[i]:
                given = <Node>self.traced[i] if i >= GIVEN else given_node(i, gradient, node)
                if not given.is_number:
                    if flat_size(given, itemsize) != size:
                        return None
                    starts[i] = start(given)
                elif itemsize != SINGLE:
                    starts[i], strides[i] = start(given), 0
                elif given.is_literal:
                    (<float*>starts[i])[0], strides[i] = <float>given.number, 0
                else:
                    return None
        cdef Node out = empty(ndim(node), dims(node), itemsize)

        while done < size:
            count = min(<npy_intp>BLOCK, size - done)
            starts[self.result] = start(out) + done * itemsize
            for i in range(GIVEN, self.length):
                step = &self.steps[i]
                if step.op != NULL:
                    args[0], steps[0], last = starts[step.first], strides[step.first], 1
                    if step.second >= 0:
                        args[1], steps[1], last = starts[step.second], strides[step.second], 2
                    args[last], steps[last] = starts[i], itemsize
                    routines[i].loop(args, &count, steps, routines[i].data)
            for i in range(FIRST + node.arity):
                starts[i] += count * strides[i]
            done += count
        return out

    cdef Node follow_nodes(self, Node gradient, Node node):
        """The rule's result for any values: the very nodes that the rule would make."""
        if self.result == GRADIENT:
            return gradient
        cdef Step* step = &self.steps[self.result]
        if self.length == GIVEN + 1 and step.op != NULL:  # one op, such as `g * y`, needs no list
            return apply_simple(
                <Primitive>step.op,
                given_node(step.first, gradient, node),
                None if step.second < 0 else given_node(step.second, gradient, node),
            )
        cdef list registers = [gradient, node, node.first, node.second]
        cdef Node made
        cdef int i
        for i in range(GIVEN, self.length):
            step = &self.steps[i]
            if step.op == NULL:
                made = <Node>self.traced[i]
                made = literal_node(made.data) if made.is_literal else number_node(made.number)
            else:
                made = apply_simple(
                    <Primitive>step.op,
                    <Node>registers[step.first],
                    None if step.second < 0 else <Node>registers[step.second],
                )
            registers.append(made)
        return <Node>registers[self.result]


cdef Node quick_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles):
    """`run_rule`, by a recipe if there is one."""
    cdef Node part = None
    if shortcuts_on and not (is_complex(node) or is_complex(input_of(node, position))):
        part = by_recipe(node, position, gradient, mode.recording)
    return run_rule(node, position, gradient, mode, handles) if part is None else part


cdef Node by_recipe(Node node, Py_ssize_t position, Node gradient, bint recording):
    """What `node`'s rule returns for one input, or None if the rule itself has to run."""
    cdef Recipe recipe = recipe_for(node.op, position)
    if recipe is None:
        return by_matrix_recipe(node, position, gradient)
    cdef Node result = None if recording or node.is_number else recipe.follow_blocks(gradient, node)
    return recipe.follow_nodes(gradient, node) if result is None else result


cdef list trace_rules(Primitive op):
    """A recipe for each of the op's rules, or None where a rule is more than a formula."""
    return [None if rule is None else trace(rule, len(op.rules)) for rule in op.rules]


cdef Recipe trace(object rule, int arity):
    cdef Node node
    cdef list given = [number_node(0.5) for _ in range(GIVEN)]
    for node in given:
        node.is_tracked = True
    cdef Mode mode = rule_mode(True)
    mode.enter()
    try:
        result = rule(*[wrap(node) for node in given[:FIRST + arity]])
    finally:
        mode.leave()
    if mode.reads:  # it looked at a value, so another value might take another branch
        return None

    cdef Recipe recipe = Recipe.__new__(Recipe)
    recipe.traced = given
    recipe.result = register_of(node_of(result), recipe)
    recipe.length = len(recipe.traced)
    return None if recipe.result < 0 else recipe


cdef int register_of(Node node, Recipe recipe) except -2:
    """Add the steps that compute `node`. Returns its register, or -1 if no recipe can do it."""
    cdef int known
    if node in recipe.traced:
        known = recipe.traced.index(node)
        recipe.is_read[known] = True
        return known
    cdef Step step = Step(op=NULL, first=-1, second=-1, number=node.number)
    if not node.is_number:
        return -1
    if node.op is not None:
        if node.op.kind < ELEMENTWISE:
            return -1
        step.op = <PyObject*>node.op  # `traced` keeps it alive
        step.first = register_of(node.first, recipe)
        if node.arity == 2:
            step.second = register_of(node.second, recipe)
        if step.first < 0 or (node.arity == 2 and step.second < 0):
            return -1
    if len(recipe.traced) == MAX_REGISTERS:
        return -1
    recipe.steps[len(recipe.traced)] = step
    recipe.traced.append(node)
    return len(recipe.traced) - 1
