"""Run the rule of a matrix product without calling Python.

Such a rule first asks how many axes its inputs have, and for two matrices goes on to a formula
such as `a.T @ g`. So it is run once on stand-in matrices, and what it builds is kept as a recipe.
A recipe is the place of one of the rule's arguments, or a tuple of an op and its inputs' recipes:
`a.T @ g` becomes (matmul, (transpose, 2), 0).
"""

cimport numpy as cnp

from microtape._engine.core.node cimport array_node, has_array, input_of
from microtape._engine.core.op cimport Primitive
from microtape._engine.fast.loops cimport ELEMENTWISE
from microtape._engine.fast.shortcuts cimport apply_simple
from microtape._engine.tensor.mode cimport Mode, rule_mode
from microtape._engine.tensor.tensor cimport node_of, wrap

import numpy as np

cnp.import_array()

cdef enum:
    GRADIENT, OUT, FIRST  # the places of a rule's arguments


def trace_on_matrices(Primitive op not None):
    """For an op whose rules take one course whenever its first two inputs are matrices."""
    assert op.pure and op.kind < ELEMENTWISE and len(op.rules) >= 2
    op.recipes = [trace(rule, len(op.rules)) for rule in op.rules]


cdef object trace(object rule, int arity):
    cdef Node node
    cdef list given = [array_node(np.ones((2, 2))) for _ in range(FIRST + arity)]
    for node in given:
        node.is_tracked = True
    cdef Mode mode = rule_mode(True)
    mode.enter()
    try:
        result = rule(*[wrap(node) for node in given])
    finally:
        mode.leave()
    assert not mode.reads, "a rule that looks at values cannot be a recipe"
    return recipe_of(node_of(result), given)


cdef object recipe_of(Node node, list given):
    if node in given:
        return given.index(node)
    assert node.arity in (1, 2) and node.options is None, "a recipe has no constants or options"
    return (node.op, *[recipe_of(source, given) for source in node.inputs])


cdef Node by_matrix_recipe(Node node, Py_ssize_t position, Node gradient):
    """What `node`'s rule returns for one input, or None if the rule itself has to run."""
    if node.op.kind >= ELEMENTWISE or node.op.recipes is None:
        return None
    if not (is_matrix(node.first) and is_matrix(node.second)):
        return None
    return follow(node.op.recipes[position], gradient, node)


cdef Node follow(object recipe, Node gradient, Node node):
    """Make the very nodes that the rule would make."""
    cdef int place
    if type(recipe) is not tuple:
        place = recipe
        if place == GRADIENT:
            return gradient
        return node if place == OUT else input_of(node, place - FIRST)
    cdef tuple step = <tuple>recipe
    cdef Node first = follow(step[1], gradient, node)
    return apply_simple(step[0], first, follow(step[2], gradient, node) if len(step) > 2 else None)


cdef inline bint is_matrix(Node node) noexcept:
    return has_array(node) and cnp.PyArray_NDIM(<cnp.ndarray>node.data) == 2
