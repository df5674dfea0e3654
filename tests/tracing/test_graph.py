"""`mt.Graph.of`: nodes, lanes, cuts and refusals."""

import math

import numpy as np
import pytest
import sympy

import microtape as mt
from microtape.analysis import derivatives
from microtape.tracing import ends
from tests.helpers import check, leaf
from tests.programs import chain, lanes_example, named, random_program


def test_nodes_are_plain_data_in_topological_order():
    loss, *_ = lanes_example()
    loss.backward()
    graph = mt.Graph.of(loss)
    assert [node.id for node in graph.nodes] == list(range(7))
    assert all(source < node.id for node in graph.nodes for source in node.inputs)
    u = named(graph, "u")
    assert (u.op, u.order, u.origin, u.retained, u.detached) == ("multiply", 0, None, True, False)
    assert u.inputs == (named(graph, "w").id, named(graph, "x").id)
    check(u.value, 3)
    check(u.grad, 2.25 * math.cos(3))
    assert named(graph, "h").grad is None
    assert not named(graph, "x").retained


def test_a_square_has_two_edges_and_a_number_is_a_node():
    x = leaf(3.0)
    square, two, total = mt.Graph.of(x * x + 2).nodes[1:]
    assert square.inputs == (0, 0)
    assert (two.op, two.value, total.inputs) == (None, 2, (square.id, two.id))


@pytest.mark.parametrize("recorded", [0, 1, 3])
def test_derivatives_are_named_and_right_whoever_made_them(recorded):
    x = leaf(1.5, name="x")
    last = x**3 * mt.sin(x)
    last.name = "y"
    slopes = {}
    for order in range(1, recorded + 1):
        slopes[order] = last = mt.grad(last, x, create_graph=True)
    graph = mt.Graph.of(last, order=4 - recorded, wrt=x)
    del last
    s = sympy.Symbol("s")
    for order, name in enumerate(["∂y/∂x", "∂²y/∂x²", "∂³y/∂x³", "∂⁴y/∂x⁴"], 1):
        labels = graph._labels
        (node,) = [n for n in graph.nodes if name in labels.derivatives(n.id, 9)]
        assert node.order == order
        assert graph.nodes[node.origin].order < order
        check(node.value, float(sympy.diff(s**3 * sympy.sin(s), s, order).subs(s, 1.5)))


def test_several_wrt_give_a_row_of_the_hessian():
    a, b = leaf(2.0), leaf(5.0)
    f = a**3 * b
    graph = mt.Graph.of(f, order=2, wrt=[a, b])
    check(named(graph, "∂²f/∂a²").value, 6 * 2 * 5)
    check(named(graph, "∂²f/∂b∂a").value, 3 * 2**2)


def test_each_leaf_has_a_gradient_node_even_behind_an_addition():
    a, b = leaf(1.0), leaf(2.0)
    y = mt.exp(a + b)
    graph = mt.Graph.of(y, order=1)
    check(named(graph, "∂y/∂a").value, math.exp(3))
    check(named(graph, "∂y/∂b").value, math.exp(3))


def test_derivatives_that_vanish_are_exact_zeros():
    x = leaf(3.0)
    y = x * x
    graph = mt.Graph.of(y, order=4)
    assert [named(graph, name).value for name in ("∂²y/∂x²", "∂³y/∂x³", "∂⁴y/∂x⁴")] == [2, 0, 0]
    y = mt.floor(x)
    assert named(mt.Graph.of(y, order=2), "∂y/∂x").value == 0


def test_ids_stay_when_the_order_rises():
    y = chain(3)
    rows = [
        [(n.op, n.inputs, n.origin) for n in mt.Graph.of(y, order, wrt=0).nodes]
        for order in range(3)
    ]
    assert rows[0] == rows[1][: len(rows[0])]
    assert rows[1] == rows[2][: len(rows[1])]
    assert len(rows[0]) < len(rows[1]) < len(rows[2])


@pytest.mark.parametrize("taped", [False, True])
def test_only_what_no_gradient_reaches_is_detached(taped):
    x, lost = leaf(2.0), leaf(3.0)
    with mt.record() if taped else mt.enable_grad() as tape:
        shared = mt.sin(x)
        hidden = shared * lost
        y = 0.9 * hidden.detach() * shared
    graph = mt.Graph.of(tape if taped else y, order=1)
    assert {node.name for node in graph.nodes if node.detached} == {"hidden", "lost"}
    check(named(graph, "∂y/∂x").value, 0.9 * 3 * math.sin(2) * math.cos(2))


def test_no_gradient_is_shown_for_a_detached_wrt():
    x, w = leaf(2.0), leaf(3.0)
    y = x.detach() * w
    graph = mt.Graph.of(y, order=2, wrt=x)
    assert not any(node.name == "∂y/∂x" for node in graph.nodes)
    assert "No gradient reaches x." in mt.draw(y, order=2, wrt=x).svg


def test_a_tape_is_differentiated_from_its_backward_pass():
    x = leaf(2.0)
    with mt.record() as tape:
        loss = x * x
        loss.backward()
        later = 10 * loss
    graph = mt.Graph.of(tape, order=1)
    assert named(graph, "later").value == later.item()
    assert named(graph, "∂loss/∂x").value == 4


def test_the_pass_is_shown_as_it_was_after_an_update():
    w = leaf(3.0)
    loss = w * w
    loss.backward()
    w.data -= w.grad
    graph = mt.Graph.of(loss, order=2, wrt=w)
    assert (named(graph, "w").value, named(graph, "∂loss/∂w").value) == (3, 6)


def test_an_older_version_behind_a_cut_is_not_taken_for_the_leaf():
    w = leaf(2.0)
    h = (w * w).detach()
    w.data += 1
    loss = h * w
    w.data += 1
    graph = mt.Graph.of(loss, order=1, wrt=w)
    assert named(graph, "∂loss/∂w").value == 4


def test_all_versions_of_a_leaf_are_differentiated_as_one():
    w = leaf(2.0)
    early = w * w
    w.data += 1
    for y in (early + w * w, w * w + early):
        values = {node.name: node.value for node in mt.Graph.of(y, order=2).nodes}
        assert (values["∂y/∂w"], values["∂²y/∂w²"]) == (10, 4)


def test_a_freed_value_is_none_and_so_is_what_needs_it():
    w = leaf(np.ones((400, 400)))
    loss = mt.tanh(w * np.full((400, 400), 2.0)).sum()  # no op can make that array again
    loss.backward()
    graph = mt.Graph.of(loss, order=1)
    assert next(node for node in graph.nodes if node.op == "tanh").value is None
    assert named(graph, "∂loss/∂w").value is None
    assert named(graph, "w").grad.shape == (400, 400)


def test_a_graph_outlives_later_passes():
    w = leaf(np.ones(100))
    loss = mt.tanh(w * 2).sum()
    loss.backward()
    graph = mt.Graph.of(loss)
    for _ in range(10):
        (w * w).sum().backward()
    check(next(node for node in graph.nodes if node.op == "tanh").value, np.full(100, np.tanh(2)))
    check(named(graph, "w").grad, np.full(100, 2 / np.cosh(2) ** 2))


def test_a_constant_has_no_lanes():
    assert [node.order for node in mt.Graph.of(mt.tensor(2.0) * 3, order=2).nodes] == [0]


@pytest.mark.parametrize("seed", range(25))
def test_the_first_lane_agrees_with_grad(seed):
    """With a seed of the user's, and a hook that replaces a gradient."""
    y, made = random_program(seed)
    made[-4].register_hook(lambda gradient: gradient * 0.5 + 1)
    y.backward(2.5)
    trace = mt.Graph.of(y, order=1)._labels.trace
    compared = 0
    for tensor in made:
        gradient = trace.first_pass.gradients.get(trace.find(tensor))
        assert (gradient is None) == (tensor.grad is None)
        if gradient is not None:
            check(trace.value(gradient), tensor.grad.numpy())
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        (lambda y, x: (None,), TypeError, "not NoneType"),
        (lambda y, x: (mt.sin,), TypeError, "Call it on a tensor"),
        (lambda y, x: ([y, np.ones(2)],), TypeError, "not ndarray"),
        (lambda y, x: ([],), ValueError, "nothing to draw"),
        (lambda y, x: (mt.record(),), ValueError, "tape is empty"),
        (lambda y, x: (y, 40, x), ValueError, "from 0 to 8"),
        (lambda y, x: (y, -1), ValueError, "from 0 to 8"),
        (lambda y, x: (y, 1.5), TypeError, "whole number"),
        (lambda y, x: (y, x), TypeError, "wrt=x"),
        (lambda y, x: (y, 2), ValueError, "needs wrt.*wrt=w"),
        (lambda y, x: (y, 1, "x"), TypeError, "tensor itself"),
        (lambda y, x: (y, 1, leaf(1.0)), ValueError, "not in this graph"),
        (lambda y, x: (y * (c := mt.tensor(2.0)), 1, c), ValueError, "does not require grad"),
    ],
)
def test_bad_arguments_are_refused(arguments, kind, words):
    loss, x, _, _ = lanes_example()
    with pytest.raises(kind, match=words):
        mt.Graph.of(*arguments(loss, x))


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(ends, "MAX_NODES", 100)
    monkeypatch.setattr(derivatives, "MAX_DIFFERENTIATED", 100)
    with pytest.raises(ValueError, match="more than 100 nodes"):
        mt.Graph.of(chain(40))
    with pytest.raises(ValueError, match="Use order=1"):
        mt.Graph.of(chain(20), order=8, wrt=0)
