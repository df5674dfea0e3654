from microtape._engine.core.node cimport Node
from microtape._engine.tensor.mode cimport Mode

cdef Node run_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles)
cdef Node call_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles)
cdef Node fit(Node contribution, Node node, Py_ssize_t position)
cdef Node in_dtype_of(Node gradient, Node like)
