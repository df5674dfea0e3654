from microtape._engine.account cimport Account
from microtape._engine.node cimport Node

cdef Account account_of(Node node)
cdef Node as_leaf(Node node)
cdef Node as_constant(Node leaf)
cdef Node overwritten(Node old, Node value)
cdef Node continued(Node old, Node result)
cdef Node conformed(Node value, Node like, str what)
