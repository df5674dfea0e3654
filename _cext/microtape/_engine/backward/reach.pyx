"""Questions about what some results depend on."""

from microtape._engine.core.node cimport Node, input_of
from microtape._engine.core.plan cimport STREAMED, Plan, make_plan


def leaves_of(list outputs not None):
    """The tracked leaves that these nodes depend on, one version of each."""
    cdef Plan plan = make_plan([node for node in outputs if (<Node?>node).tracked], STREAMED, [])
    return [node for node in plan.nodes if (<Node>node).is_leaf]


def depends_on_more(list outputs not None, long long serial):
    """Whether these nodes may reach a tracked node older than `serial`, or a leaf still in use."""
    cdef list found = [], waiting = outputs.copy()
    cdef Node node
    cdef int position
    while waiting:
        node = <Node?>waiting.pop()
        if not node.is_tracked or (node.slot < len(found) and found[node.slot] is node):
            continue
        if node.serial < serial or node.is_truncated:
            return True
        node.slot = len(found)
        found.append(node)
        if not node.is_leaf:
            for position in range(node.arity):
                waiting.append(input_of(node, position))
        elif node.accumulator is None or not node.accumulator.retired:
            return True
    return False
