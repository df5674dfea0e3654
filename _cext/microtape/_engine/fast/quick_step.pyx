# cython: boundscheck=False, wraparound=False
"""The walk's fast path: one contribution of a pass that nobody records or watches."""

cimport numpy as cnp

from microtape._engine.fast.in_place cimport add_sparse
from microtape._engine.memory.lifetimes cimport free_if_large

cnp.import_array()


cdef bint step_on_arrays(Sums sums, int index, int position, int target, bint spends) except -1:
    cdef Node node = <Node>sums.plan.nodes[index], gradient
    if spends and node.op.ignores_out and node.holders == 1:  # only this pass holds it
        free_if_large(node)
    if node.op.add_into is None or position != 0 or node.first.is_number:
        return False
    gradient = sums.get(index)
    if gradient is not None:
        add_sparse(sums.totals, target, node, gradient)
    return True
