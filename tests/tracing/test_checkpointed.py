"""Pictures and reports of a checkpointed program are the plain program's, with a mark."""

import re

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from microtape.tracing.capture import trace_of
from tests.helpers import check, leaf
from tests.widgets.scenes import card_of, scene_of, section_of


def network(call, depth=2):
    mt.manual_seed(0)
    block = nn.Sequential(nn.Linear(9, 9), nn.BatchNorm1d(9), nn.Tanh(), nn.Dropout(0.2))
    h = mt.randn(9, 9)
    for _ in range(depth):
        h = call(lambda h: mt.sin(call(block, h)), h)
    return (h * h).sum(), block


def plainly(f, *args):
    return f(*args)


@pytest.mark.parametrize("is_trained", [False, True])
def test_looking_sees_the_plain_values_and_changes_nothing(is_trained):
    def look(call):
        loss, block = network(call)
        if is_trained:
            loss.backward()
            mt.optim.SGD(block.parameters(), lr=0.1).step()
        trace = trace_of(loss)
        values = [trace.value(id) for id in range(len(trace))]
        total = mt.explain(loss, block[0].weight).total
        kinds = [finding.kind for finding in mt.diagnose(loss)]
        return kinds, [*values, total, *block.state_dict().values(), mt.rand().numpy()]

    (kinds, got), (plain_kinds, want) = look(mt.checkpoint), look(plainly)
    assert kinds == plain_kinds
    for ours, plain in zip(got, want, strict=True):
        check(ours, plain)


def test_a_picture_does_not_call_the_function_or_keep_its_values():
    calls, x = [], leaf(np.ones(100))

    def f(x):
        calls.append(1)
        return mt.exp(mt.sin(x))

    y = mt.checkpoint(f, x)
    check(mt.Graph.of(y).nodes[1].value, np.sin(np.ones(100)))
    assert len(calls) == 1 and y._node.inputs[0].own_array is None


def test_a_diagnosis_finds_a_cause_inside_a_checkpoint():
    x = leaf(np.arange(100.0))
    loss = mt.checkpoint(lambda x: mt.exp(-mt.sqrt(2 * x)), x).sum()
    loss.backward()
    (finding,) = mt.diagnose(loss)
    assert "sqrt" in str(finding)


@pytest.mark.parametrize("view", ["ops", "overview"])
def test_pictures_mark_what_is_recomputed(view):
    def bend(v):
        return mt.exp(mt.sin(v))

    x = leaf([0.5, 1.0])
    bent = mt.checkpoint(bend, x)
    total = mt.sum(bent * bent)
    picture = mt.draw(total, order=1, view=view)
    marked = re.findall(r'class="(?:node|card) [^"]*recomputed', picture.svg)
    assert len(marked) == picture.svg.count("↻ recomputed") == (2 if view == "ops" else 1)
    assert "↻" not in mt.draw(bend(x), order=1, view=view).svg
    assert view == "ops" or "checkpoint(bend, x)" in picture.svg


NEEDS = {
    "a + b": "",
    "a * b": "ab",
    "a * b.detach()": "c",
    "a / b": "by",
    "mt.exp(a)": "y",
    "mt.sin(a)": "a",
    "a @ b": "ab",
    "mt.softmax(a)": "y",
    "a[0]": "",
    "mt.stack([a, b] * 9)": "",
}


@pytest.mark.parametrize("formula", NEEDS)
def test_a_rule_needs_the_values_in_its_textbook_slope(formula):
    tensors = {"a": leaf([1.0, 2.0], name="a"), "b": leaf([3.0, 4.0], name="b")}
    y = eval(formula, {"mt": mt}, tensors)
    y.name = "y"
    trace = trace_of(y)
    needed = trace.source.needed_by(trace, trace.find(y))
    assert "".join(trace.names.get(id, "c") for id in needed) == NEEDS[formula]


def test_a_nodes_details_say_what_its_rule_needs():
    a = leaf(0.5, name="a")
    y = mt.checkpoint(mt.exp, a)
    y.name = "y"
    section = section_of(card_of(scene_of(mt.inspect(y, view="ops")), "y"), "needs")
    assert section["name"] == "its result y" and "runs this op again" in section["remarks"][0]
