from microtape._engine.core.mode cimport Mode
from microtape._engine.core.node cimport Node

cdef Node run_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles)
cdef Node call_rule(Node node, Py_ssize_t position, Node gradient, Mode mode, list handles)
cdef Node fit(Node contribution, Node node, Py_ssize_t position, Mode mode)
cdef Node in_dtype_of(Node gradient, Node like)
