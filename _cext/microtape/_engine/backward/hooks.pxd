from microtape._engine.core.node cimport Node
from microtape._engine.tensor.mode cimport Mode

cdef Node run_hook(object hook, Node node, Node gradient, Mode mode, list outputs)
