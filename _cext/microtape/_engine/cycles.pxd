from microtape._engine.account cimport Account
from microtape._engine.node cimport Node

cdef void give_account(Node node, Account account) noexcept
cdef int expose(list nodes) except -1
