"""Folding large graphs into blocks."""

import numpy as np
import pytest

import microtape as mt
from microtape.graph.blocks import Block
from microtape.graph.folding import Folding, View
from microtape.graph.repeats import longest_repeat
from tests.graph.programs import chain, lanes_example, random_program, scalar_mlp
from tests.helpers import leaf


def fold(y, order=0, wrt=None, **view):
    return Folding(mt.Graph.of(y, order, wrt)._snapshot, View(**view))


def blocks(folding):
    return [unit for unit in folding.units if isinstance(unit, Block)]


def shown_ids(folding):
    groups = (unit.members if isinstance(unit, Block) else [unit] for unit in folding.units)
    return sorted(np.concatenate(list(groups)).tolist())


def irregular():
    rng = np.random.default_rng(1)
    y = x = leaf(0.5)
    for _ in range(1500):
        y = rng.choice([mt.sin, mt.tanh, mt.cos, lambda a: a * x])(y)
    return y


def nested(depth):
    if depth == 0:
        return leaf(1.0)
    with mt.scope(f"level {depth}"):
        return mt.sin(nested(depth - 1))


LARGE = {
    "chain": lambda: (chain(700), 1),
    "scalar mlp": lambda: (scalar_mlp(12), 1),
    "irregular": lambda: (irregular(), 1),
    "deep scopes": lambda: (nested(200), 1),
    "many leaves": lambda: (sum(leaf(float(i)) for i in range(900)), 1),
    "many outputs": lambda: ([mt.sin(leaf(1.0)) for _ in range(400)], 1),
    "one wide op": lambda: (mt.stack([leaf(1.0) for _ in range(900)]), 1),
    "high order": lambda: (mt.tanh(x := leaf(0.3)) * x, 7),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_graph_folds_to_few_boxes_and_loses_no_node(name):
    snap = mt.Graph.of(*LARGE[name]())._snapshot
    folding = Folding(snap, View())
    assert len(folding.units) <= 150 < len(snap)
    assert shown_ids(folding) == list(range(len(snap)))


@pytest.mark.parametrize("name", LARGE)
def test_unfolding_reaches_any_node_in_a_few_clicks(name):
    snap = mt.Graph.of(*LARGE[name]())._snapshot
    wanted, unfolded = len(snap) * 2 // 3, frozenset()
    while isinstance(unit := Folding(snap, View(unfolded=unfolded)).unit_of(wanted), Block):
        assert unit.id not in unfolded
        unfolded |= {unit.id}
    folding = Folding(snap, View(unfolded=unfolded))
    assert len(unfolded) <= 10
    assert len(folding.units) <= 300
    assert shown_ids(folding) == list(range(len(snap)))


def test_a_small_graph_is_not_folded():
    assert blocks(fold(chain(10), 1)) == []


def test_a_repeat_is_one_block_with_a_count_in_each_lane():
    found = [(block.order, block.title, block.times) for block in blocks(fold(chain(500), 1))]
    assert found == [(0, "multiply, add, tanh", 500), (1, "multiply, add, tanh", 500)]


def test_the_samples_of_a_scalar_mlp_are_a_repeat_beside_the_weights():
    found = {block.kind: block for block in blocks(fold(scalar_mlp(20)))}
    assert found["repeat"].times == 20
    assert len(found["inputs"].members) == 8 * 3 + 8 * 9 + 9


def test_a_long_period_is_found():
    turn = np.random.default_rng(0).integers(3, size=777)
    turn[-1] = 3
    assert longest_repeat(np.concatenate([[4, 4], np.tile(turn, 9)])) == (2, 777, 9)


def test_a_scope_folds_and_keeps_its_ends_in_sight():
    x = leaf(1.0)
    with mt.scope("neuron"):
        h = mt.tanh(2 * x + 1)
    y = h * h
    (frame,) = {frame for frames in fold(y).frames.values() for frame in frames}
    folding = fold(y, folded=frozenset({frame.id}))
    (block,) = blocks(folding)
    assert (block.title, len(block.members)) == ("neuron", 5)
    assert [(link.source, link.consumer) for link in folding.links] == [(0, block), (block, 6)]


def test_rules_fold():
    y = mt.tanh(leaf(1.0, name="x"))
    (block,) = blocks(fold(y, 1, fold_rules=True))
    assert block.title == "rule of y (tanh)"


def test_focus_shows_only_ancestors():
    loss, *_ = lanes_example()
    snap = mt.Graph.of(loss)._snapshot
    folding = Folding(snap, View(focus=snap.labels.search("h")[0]))
    assert {snap.labels.label(id) for id in folding.units} == {"w", "x", "u", "h"}


def test_constants_can_be_hidden():
    y = leaf(1.0) * 2 + np.ones(3)
    assert (len(fold(y).units), len(fold(y, hide_constants=True).units)) == (5, 3)


def test_a_revealed_node_is_shown_outside_its_block():
    assert fold(chain(500), reveal=frozenset({1001})).unit_of(1001) == 1001


@pytest.mark.parametrize("seed", range(10))
def test_no_budget_loses_a_node(seed):
    y, _ = random_program(seed, length=60)
    snap = mt.Graph.of(y, 1)._snapshot
    for budget in (0, 10, 40):
        assert shown_ids(Folding(snap, View(budget=budget))) == list(range(len(snap)))
