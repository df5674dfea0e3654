"""What Python may read of a node besides its value and its inputs, mostly for pictures."""

cimport numpy as cnp

from microtape._engine.core.node cimport Node, has_array
from microtape._engine.memory.options cimport options_of, saved_options_of
from microtape._engine.tensor.grads cimport accumulator_behind

from microtape._engine.tensor.tensor import add_method

cnp.import_array()


def node_property(function):
    add_method(function.__name__, property(function), Node)


@node_property
def tracked(Node node not None):
    return node.is_tracked != 0


@node_property
def leaf(Node node not None):
    return node.is_leaf != 0


@node_property
def literal(Node node not None):
    return node.is_literal != 0


@node_property
def spent(Node node not None):
    return node.is_spent != 0


@node_property
def ghost(Node node not None):
    return node.is_ghost != 0


@node_property
def truncated(Node node not None):
    return node.is_truncated != 0


@node_property
def no_grad(Node node not None):
    return node.from_no_grad != 0


@node_property
def escaped(Node node not None):
    return node.has_escaped != 0


@node_property
def name(Node node not None):
    return None if node.notes is None else node.notes.name


@node_property
def last_pass(Node node not None):
    return None if node.notes is None else node.notes.last_pass


@node_property
def replaces(Node node not None):
    return None if node.notes is None else node.notes.replaces


@node_property
def accumulator(Node node not None):
    return accumulator_behind(node)


@node_property
def numbers(Node node not None):
    """Its value, but a single number as one of Python's."""
    if node.is_number:
        return node.number
    value = node.value
    return value if value is None or value.ndim else value.item()


@node_property
def own_array(Node node not None):
    """The array that it stores, or None."""
    return node.data if has_array(node) else None


@node_property
def needed(Node node not None):
    """Whether a tensor, a pass or an unspent consumer holds its value."""
    return node.lifetime.holders > 0


@node_property
def recomputed(Node node not None):
    """Whether a checkpointed function made it, and so makes it again for each pass."""
    return node.is_tracked and node.notes is not None and node.notes.segment is not None


@node_property
def options(Node node not None):
    return None if node.lost_options else options_of(node)


@node_property
def lost_options(Node node not None):
    """Whether its options were freed, as bulky ones are some time after it is spent."""
    return bool(node.lifetime.options_aged) and saved_options_of(node) is None


@node_property
def saved_options(Node node not None):
    """An object that keeps its bulky options for as long as it lives, or None."""
    return saved_options_of(node)
