"""Changes that a function which runs twice makes to older tensors, such as running statistics.

A checkpoint's second run starts from the versions that the first one read, and is undone
afterwards. Forward mode undoes the first run instead, since it gave that one up halfway.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from microtape._engine.core.mode cimport current_mode
from microtape._engine.core.node cimport next_serial, original_of
from microtape._engine.memory.segments cimport Segment
from microtape._engine.tensor.handle cimport node_in, point_at
from microtape._engine.tensor.tensor cimport wrap

from contextvars import ContextVar

cdef object JOURNAL = ContextVar("journal", default=None)
cdef Py_ssize_t open_journals = 0  # in every thread; it spares most updates a look-up


@cython.final
cdef class Change:
    """A tensor as it was before a change."""

    cdef int undo(self) except -1:
        cdef Handle tensor = self.tensor()
        self.node.own_account = self.account
        if self.copy is not None:
            self.account.become(self.copy)
        if tensor is not None:
            point_at(tensor, self.version.node)
        return 0


@cython.final
cdef class Journal:
    """A block that notes how older tensors and their accounts were before it first changed them."""

    cdef long long start
    cdef dict changes   # by the tensor's id
    cdef dict accounts  # a copy of each, and of its hooks
    cdef object token

    def __cinit__(self):
        self.start, self.changes, self.accounts = next_serial(), {}, {}

    def __enter__(self):
        global open_journals
        self.token = JOURNAL.set(self)
        open_journals += 1
        return self

    def __exit__(self, *_):
        global open_journals
        open_journals -= 1
        JOURNAL.reset(self.token)

    def undo(self):
        for change in self.changes.values():
            (<Change>change).undo()
        for account, (copy, hooks) in self.accounts.items():
            (<Account>account).become(copy)
            if account.hooks is not None:  # in place, for the handles that remove hooks
                account.hooks.clear()
                account.hooks.update(hooks)

    cdef int note(self, Handle tensor) except -1:
        cdef Node node = original_of(node_in(tensor))
        cdef Change earlier = self.changes.get(id(tensor))
        if node.serial < self.start and (earlier is None or earlier.tensor() is None):
            self.changes[id(tensor)] = state_of(tensor)
        return note_account(node.own_account)


cdef int note_account(Account account) except -1:
    """Call this before a backward pass stores a gradient."""
    cdef Journal journal = JOURNAL.get() if open_journals else None
    if journal is not None and account is not None and account.oldest < journal.start:
        if account not in journal.accounts:
            journal.accounts[account] = copy_of(account), dict(account.hooks or {})
    return 0


cdef int note_change(Handle tensor) except -1:
    """Call this before a tensor's value, `.grad` or hooks change."""
    cdef Journal journal = JOURNAL.get() if open_journals else None
    if journal is not None:
        journal.note(tensor)
    cdef Segment segment = <Segment>current_mode().segment
    if segment is None or original_of(node_in(tensor)).serial > segment.start:
        return 0
    cdef Change change = state_of(tensor)
    segment.changes.append(change)
    if segment.is_rerun and change.account is not None:
        change.copy = copy_of(change.account)
        if change.account.hooks is not None:  # the handles that remove hooks know the original
            change.account.hooks = change.account.hooks.copy()
    return 0


cdef Account copy_of(Account account):
    cdef Account copy = Account.__new__(Account)
    copy.become(account)
    return copy


cdef int rewind(Handle tensor, Node version, list changes) except -1:
    if tensor is None or version is None or tensor.node is version:
        return 0
    if version.value is not None:
        changes.append(state_of(tensor))
        point_at(tensor, version)
    return 0


cdef Change state_of(Handle tensor):
    cdef Change change = Change.__new__(Change)
    change.tensor, change.version = PyWeakref_NewRef(tensor, None), wrap(tensor.node)
    change.node = original_of(tensor.node)
    change.account = change.node.own_account
    return change
