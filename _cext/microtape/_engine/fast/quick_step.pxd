from cpython.list cimport PyList_GET_ITEM

from microtape._engine.core.node cimport Node
from microtape._engine.core.plan cimport Entry
from microtape._engine.core.sums cimport Sums, add_number
from microtape._engine.fast.recipe cimport Recipe, recipe_for
from microtape._engine.fast.recorded_step cimport recorded_step

cdef bint step_on_arrays(Sums sums, int index, int position, int target, bint spends) except -1


cdef inline bint quick_step(Sums sums, int index, int position, int target, bint spends) except -1:
    """Add what entry `index` sends to its input `target`. False leaves that to the walk."""
    if not sums.unrecorded:
        return sums.is_quick and recorded_step(sums, index, position, target)
    cdef Node node = <Node>PyList_GET_ITEM(sums.plan.nodes, index)
    cdef Entry* entry = &sums.plan.entries[index]
    cdef Recipe recipe
    if entry.has_number and node.first.is_number and (node.arity == 1 or node.second.is_number):
        recipe = recipe_for(node.op, position)
        if recipe is not None:
            add_number(&sums.plan.entries[target], recipe.follow_numbers(entry.number, node))
            return True
    return step_on_arrays(sums, index, position, target, spends)
