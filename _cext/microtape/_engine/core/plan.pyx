# cython: boundscheck=False, wraparound=False
"""Before a backward pass: find the nodes on its way, and count the consumers of each.

All counts live in the plan, so passes in other threads can share the graph. Making a plan calls
no Python code, so no other thread runs meanwhile, and a node can lend a `slot` to find its entry.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.limits cimport LLONG_MAX
from libc.string cimport memset

from microtape._engine.core.node cimport input_of
from microtape._engine.core.op cimport LINK, rule_for
from microtape._engine.memory.lifetimes cimport hold, release
from microtape._engine.tensor.accumulator cimport Accumulator
from microtape._engine.tensor.grads cimport accumulator_behind

cdef enum:
    ROOM = 512  # entries to start with, since growing copies them


cdef Plan make_plan(list outputs, Goal goal, list targets):
    cdef Plan plan = Plan.__new__(Plan)
    cdef Node node
    cdef int index
    cdef bint all_found = goal == GIVEN
    plan.goal = goal
    plan.nodes, plan.outputs, plan.targets, plan.linked = [], [], [], []
    plan.oldest = LLONG_MAX if goal == GIVEN else 0
    for node in targets:
        accumulator = shared_accumulator(node)
        plan.oldest = min(plan.oldest, node.serial if accumulator is None else accumulator.oldest)
        index = plan.entry_for(node)
        plan.entries[index].is_target = True
        plan.targets.append(index)
    for node in outputs:
        index = plan.entry_for(node)
        plan.search(index)
        plan.entries[index].waiting += 1  # for its seed
        plan.outputs.append(index)
    for index in plan.targets:
        all_found &= plan.entries[index].found
    if not all_found:
        plan.follow_links()
    return plan


@cython.final
@cython.no_gc_clear
cdef class Plan:
    def __dealloc__(self):
        cdef int index
        if self.nodes is not None:
            for index in range(len(self.nodes)):
                self.let_go(index)
        PyMem_Free(self.entries)
        PyMem_Free(self.edges)

    cdef int entry_for(self, Node node) except -1:
        """Find or add the node's entry. All versions of a leaf share one."""
        cdef int count = len(self.nodes)
        if node.slot < count and PyList_GET_ITEM(self.nodes, node.slot) == <PyObject*>node:
            return node.slot  # checked, since a slot may be left over from another plan
        cdef Accumulator accumulator = shared_accumulator(node)
        if accumulator is not None and accumulator.slot < count:
            if shared_accumulator(<Node>self.nodes[accumulator.slot]) is accumulator:
                return accumulator.slot
        if count == self.entry_room:
            self.entries = <Entry*>grown(self.entries, 2 * count + ROOM, sizeof(Entry))
            self.entry_room = 2 * count + ROOM
        memset(&self.entries[count], 0, sizeof(Entry))
        self.nodes.append(node)
        hold(node)
        self.entries[count].is_held = True
        node.slot = count
        if accumulator is not None:
            accumulator.slot = count
        return count

    cdef int search(self, int root) except -1:
        """Depth first, with a stack of our own, so that depth is not limited."""
        cdef int index = root, position, child
        cdef Node node, source
        if self.entries[root].found:
            return 0
        self.open(root)
        self.entries[root].link = -1
        while index >= 0:
            node = <Node>self.nodes[index]
            position = self.entries[index].cursor
            if node.is_leaf or position == node.arity:
                self.close(index)
                index = self.entries[index].link
                continue
            self.entries[index].cursor += 1
            source, child = input_of(node, position), -1
            if not node.op.has_all_rules and rule_for(node.op, position) is LINK:
                self.linked.append(source)
            elif source.is_tracked and source.serial >= self.oldest:
                child = self.entry_for(source)
            self.edges[self.entries[index].first_edge + position] = child
            if child >= 0 and not self.entries[child].found:
                if source.is_leaf and self.nodes[child] is not source:
                    self.versions = self.versions or {}
                    self.versions[child] = source.serial
                self.open(child)
                self.entries[child].link = index
                index = child
        return 0

    cdef int open(self, int index) except -1:
        """On reaching a node: make room for its edges, and see if its gradient is asked for."""
        cdef Node node = <Node>self.nodes[index]
        cdef Entry* entry = &self.entries[index]
        cdef Accumulator accumulator = node.accumulator
        entry.found = True
        entry.first_edge = self.edge_count
        self.edge_count += node.arity
        if self.edge_count > self.edge_room:
            self.edges = <int*>grown(self.edges, 2 * self.edge_count + ROOM, sizeof(int))
            self.edge_room = 2 * self.edge_count + ROOM
        if self.goal == GIVEN:
            entry.is_wanted = entry.on_path = entry.is_target
        elif self.goal == EVERY:
            entry.is_wanted = entry.on_path = True
        elif accumulator is not None:
            entry.is_target = accumulator.keeps
            if self.goal == STREAMED and node.is_leaf:
                entry.is_target = not accumulator.retired
            entry.is_wanted = entry.is_target or accumulator.hooks is not None
            entry.on_path = entry.is_wanted or node.is_leaf
        return 0

    cdef int close(self, int index) except -1:
        """On leaving a node: it is on the way if any of its inputs is."""
        cdef Node node = <Node>self.nodes[index]
        cdef Entry* entry = &self.entries[index]
        cdef int position, child
        for position in range(entry.cursor):
            child = self.edges[entry.first_edge + position]
            if child >= 0 and self.entries[child].on_path:
                self.entries[child].waiting += 1
                entry.on_path = entry.passes_on = True
                if node.op.has_all_rules or rule_for(node.op, position) is not None:
                    entry.is_wanted |= self.entries[child].is_wanted
        if node.is_spent and entry.passes_on:
            self.spent = node
        return 0

    cdef int follow_links(self) except -1:
        """Find the targets that only the original of a derivative reaches. They get zeros."""
        cdef Node node, source
        cdef int index, position
        while self.linked:
            node = self.linked.pop()
            if node.serial < self.oldest:
                continue
            index = self.entry_for(node)
            if self.entries[index].found:
                continue
            self.open(index)
            self.entries[index].on_path = False
            if not node.is_leaf:
                self.entries[index].is_target &= self.goal == GIVEN
                for position in range(node.arity):
                    source = input_of(node, position)
                    if source.is_tracked:
                        self.linked.append(source)
        return 0

    cdef long long serial_of(self, int index) except -1:
        if self.versions is not None and index in self.versions:
            return self.versions[index]
        return (<Node>self.nodes[index]).serial

    cdef int let_go(self, int index) except -1:
        """The pass needs this node's value no longer."""
        if self.entries[index].is_held:
            self.entries[index].is_held = False
            release(<Node>self.nodes[index])
        return 0


cdef inline Accumulator shared_accumulator(Node node):
    """What all versions of a leaf have in common."""
    return accumulator_behind(node) if node.is_leaf else None


cdef void* grown(void* block, size_t count, size_t item_size) except NULL:
    block = PyMem_Realloc(block, count * item_size)
    if block == NULL:
        raise MemoryError("The graph is too large to plan a backward pass.")
    return block
