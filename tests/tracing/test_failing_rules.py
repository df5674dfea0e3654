"""The tools that say why a gradient fails show the place, and do not fail in the same way."""

import numpy as np
import pytest

import microtape as mt
from microtape.analysis.derivatives import differentiated
from microtape.tracing.capture import trace_of
from tests.helpers import check, leaf


def unwritten(g, out, a, b):
    raise NotImplementedError("Nobody wrote {this} rule.")


HALF_DONE = mt.op("half_done", np.multiply, unwritten, lambda g, out, a, b: g * a)
LOOKS = {
    "diagnose": lambda y, x: repr(mt.diagnose(y)),
    "explain": lambda y, x: repr(mt.explain(y, x)),
    "inspect": lambda y, x: mt.inspect(y),
    "lanes": lambda y, x: mt.draw(y, order=2, wrt=x, view="ops"),
    "overview": lambda y, x: mt.draw(y, order=1, view="overview"),
    "step": lambda y, x: mt.draw(y, order=1, step=3),
    "graph": lambda y, x: mt.Graph.of(y, order=1),
}


@pytest.mark.parametrize("look", LOOKS)
def test_looking_at_repeated_eigenvalues(look):
    x = leaf(np.eye(2))
    LOOKS[look](mt.linalg.eigh(x).eigenvectors[0, 0], x)


@pytest.mark.parametrize("look", LOOKS)
def test_looking_at_a_users_rule_that_raises(look):
    x = leaf(2.0)
    LOOKS[look](3 * HALF_DONE(mt.sin(x), x), x)


@pytest.mark.parametrize("loss", [lambda v: v, lambda v: (v - v.item()) ** 2], ids=["1", "0"])
def test_reports_give_the_message_of_the_real_pass(loss):
    """Whether the vector gets a gradient of 1 or of 0, the real pass refuses."""
    x = leaf(np.eye(2))
    y = loss(mt.linalg.eigh(x).eigenvectors[0, 0])
    with pytest.raises(np.linalg.LinAlgError) as raised:
        y.backward()
    [finding] = mt.diagnose(y)
    assert finding.kind == "rule_failed" and finding.node.op in finding.message
    assert str(raised.value) in finding.message and "eigh" in finding.source.text
    explanation = mt.explain(y, x)
    assert explanation.total is None
    assert str(raised.value) in " ".join(repr(explanation).split())
    assert "freed" not in repr(explanation) + repr(mt.diagnose(y))


def test_vectors_that_are_unique_still_have_their_gradient():
    x = leaf(np.diag([1.0, 1.0, 3.0]))
    y = mt.linalg.eigh(x).eigenvectors[0, 2]
    check(mt.explain(y, x).total, mt.grad(y, x))


def test_only_the_gradients_behind_the_rule_are_unknown():
    a, b = leaf(2.0), leaf(5.0)
    product = HALF_DONE(a, b)
    y = 3 * product
    trace = differentiated(trace_of(y))
    made = trace.first_pass
    assert made.refusals == {trace.find(product): "Nobody wrote {this} rule."}
    assert [trace.value(made.gradients[trace.find(x)]) for x in (a, b)] == [None, 6]
    assert "Nobody wrote {this} rule." in mt.diagnose(y, a)[0].message
    assert "rule_failed" not in [finding.kind for finding in mt.diagnose(y, b)]


def test_a_rule_that_fails_only_when_it_runs_again_is_no_finding():
    saved = [2.0]
    once = mt.op("once", lambda x: 2 * x, lambda g, out, x: g * saved.pop())
    y = once(leaf(1.0))
    y.backward()
    assert mt.diagnose(y) == [] and "pop from empty list" in " ".join(repr(mt.diagnose(y)).split())


def test_a_rule_in_numpy_leaves_the_second_order_unknown():
    by_numpy = mt.op("by_numpy", np.sin, lambda g, out, x: g.numpy() * np.cos(x.numpy()))
    first, second = differentiated(trace_of(by_numpy(leaf(1.0))), 2).passes
    assert not first.refusals and "leaves the graph" in next(iter(second.refusals.values()))
