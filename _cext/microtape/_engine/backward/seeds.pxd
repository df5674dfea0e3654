from microtape._engine.core.node cimport Node
from microtape._engine.core.walk cimport Walk
from microtape._engine.tensor.mode cimport Mode

cdef Node seed_node(Node output, Node seed, Mode mode)
cdef Node gradient_of(Walk walk, int index)
cdef Node identity(Node node)
