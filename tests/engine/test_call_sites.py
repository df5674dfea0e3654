"""Where each node was made, and by which pass."""

import dis
import pickle
import sys
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape._engine import current_site, depends_on_more, find_grads
from tests.helpers import check, leaf


def line_at(call, offset):
    return next(line for start, end, line in call.code.co_lines() if start <= offset < end)


def lines(made, function):
    """The lines of `function` that were running when a node was made, counted from its `def`."""
    call, offset, found = made.call, made.offset, []
    while call is not None:
        if call.code is function.__code__:
            found.append(line_at(call, offset) - call.code.co_firstlineno)
        call, offset = call.parent, call.offset
    return found


def test_every_kind_of_node_knows_its_line():
    def program():
        x = leaf([1.0, 2.0])
        tracked = x * np.ones(2)
        constant = mt.tensor(1.0) + 1
        with mt.no_grad():
            unrecorded = mt.sum(x)
        cut = tracked.detach()
        return x, tracked, constant, unrecorded, cut

    made = [t._node for t in program()]
    assert [lines(node, program) for node in made] == [[1], [2], [3], [5], [6]]
    assert made[1].inputs[1].call is None
    assert lines(made[4].inputs[0], program) == [2]  # a ghost


def test_a_new_version_keeps_the_site_of_its_leaf():
    x = leaf(1.0)
    first = x._node
    x.data += 1
    x.requires_grad_(False).requires_grad_()
    assert (x._node.call, x._node.offset) == (first.call, first.offset)
    assert first.accumulator.newest == x._node.serial
    gradient = mt.grad(x * x, x)
    assert gradient._node.call is None
    assert gradient.requires_grad_()._node.call.parent is current_site()[0]


def test_each_run_of_a_function_is_a_call_of_its_own_and_keeps_no_local():
    def double(x):
        local = np.ones(3)
        return x * 2, weakref.ref(local)

    x, results = leaf(1.0), []
    for _ in range(600):
        results.append(double(x))
    calls = [y._node.call for y, _ in results]
    assert len({call.serial for call in calls}) == 600
    assert {call.parent for call in calls} == {current_site()[0]}
    assert all(y._node.call.serial < y._node.serial and not local() for y, local in results)
    assert dis.opname[double.__code__.co_code[results[0][0]._node.offset]] == "BINARY_OP"


def test_module_level_code_has_no_parent_and_depth_is_capped():
    def nested(x, depth):
        return x * 2 if depth == 0 else nested(x, depth - 1)

    names = {"nested": nested, "x": leaf(1.0)}
    exec("y = nested(x, 500)", names)
    call, chain = names["y"]._node.call, []
    while call is not None:
        chain.append(call.code.co_name)
        call = call.parent
    assert chain == ["nested"] * 199 + ["<module>"]


def test_a_tracer_still_sees_every_line():
    def program(x):
        a = x * 2
        b = a * 3
        return b

    def tracer(frame, event, _):
        if frame.f_code is program.__code__:
            seen.append((event, frame.f_lineno - frame.f_code.co_firstlineno))
        return tracer

    seen, x, earlier = [], leaf(1.0), sys.gettrace()
    sys.settrace(tracer)
    try:
        y = program(x)
    finally:
        sys.settrace(earlier)
    assert seen == [("call", 0), ("line", 1), ("line", 2), ("line", 3), ("return", 3)]
    assert y._node.call is y._node.inputs[0].call


def test_scopes_know_their_place_and_parameters_their_attribute():
    shared = mt.nn.Linear(2, 2)
    model = mt.nn.Sequential(shared, lambda x: shared(x), shared)
    node, scopes = model(np.ones((1, 2)))._node, []
    while node.scope is not None:
        scopes += [] if node.scope in scopes else [node.scope]
        node = node.inputs[0]
    assert [scope.position for scope in scopes] == [2, None, 0]
    last = scopes[0]
    assert last.owner() is shared and last.parent.owner() is model
    assert last.parent.serial < last.call.serial < last.serial
    with mt.no_grad():
        assert shared(np.ones((1, 2)))._node.scope.position is None
    assert shared.weight._node.accumulator.label == "weight"


def nodes_behind(*tensors):
    found, waiting = {}, [t._node for t in tensors]
    while waiting:
        node = waiting.pop()
        found[node.serial] = node
        waiting += node.inputs
    return found


def test_a_recorded_pass_stamps_its_nodes():
    x = leaf(3.0)
    u = x * x
    y = mt.sin(u)
    slope = mt.grad(y, x, create_graph=True)
    record, nodes = slope._node.made_in, nodes_behind(slope)
    assert record.kind == "reverse"
    assert (record.outputs, record.targets) == ([y._node.serial], [x._node.serial])
    assert [owner for owner, _ in record.gradients] == [t._node.serial for t in (y, u, x)]
    check([nodes[made].value for _, made in record.gradients], [1, np.cos(9), 6 * np.cos(9)])
    assert record.sums == [(x._node.serial, slope._node.serial)]
    for node in nodes.values():
        if node.serial > y._node.serial and not node.literal:
            assert node.made_in is record and node.call is slope._node.call
    assert y._node.made_in is None and (slope * 2)._node.made_in is None


def test_stamps_name_the_version_that_was_used():
    x = leaf(3.0)
    used, y = x._node.serial, x * x
    x.data += 1
    record = mt.grad(y, x, create_graph=True)._node.made_in
    assert record.targets == [used] and record.gradients[-1][0] == used


def test_a_pass_may_skip_hooks():
    x = leaf(3.0)
    x.register_hook(lambda g: 0 * g)
    (slope,) = find_grads([x * x], [1.0], [x], True, True, None, use_hooks=False)
    assert (slope.item(), slope._node.made_in.kind) == (6, "reverse")


@pytest.mark.parametrize("retired", [False, True])
def test_depends_on_more(retired):
    older = leaf(1.0)
    x = leaf(2.0)
    x._accumulator().retired = retired
    assert depends_on_more([(x * x * older.detach())._node], x._node.serial) != retired
    assert depends_on_more([(x * older)._node], x._node.serial)


def test_a_plan_stops_at_nodes_older_than_its_targets():
    x = leaf(1.0) * 2 * 3
    older, counts = x._node.inputs[0], []
    x.register_hook(lambda _: counts.append(sys.getrefcount(older)))
    before = sys.getrefcount(older)
    check(mt.grad(x * x, x), 12)
    assert counts == [before]  # a plan refers to each node that it has searched


def test_pickles_name_the_tensor_as_they_always_did():
    assert b"microtape._engine.tensor\nTensor" in pickle.dumps(leaf(1.0), 0)
