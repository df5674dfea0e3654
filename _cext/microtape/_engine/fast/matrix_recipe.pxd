from microtape._engine.core.node cimport Node

cdef Node by_matrix_recipe(Node node, Py_ssize_t position, Node gradient)
