"""Folding large graphs into blocks."""

import numpy as np
import pytest

import microtape as mt
from microtape.analysis.blocks import Block
from microtape.analysis.folding import Folding, View
from microtape.analysis.groups.periods import longest_repeat
from microtape.text.block_lines import block_title
from microtape.text.labels import Labels
from tests.helpers import leaf
from tests.programs import chain, lanes_example, named, random_program, scalar_mlp


def fold(y, order=0, wrt=None, **view):
    return Folding(mt.Graph.of(y, order, wrt)._labels.trace, View(**view))


def blocks(folding):
    return [unit for unit in folding.units if isinstance(unit, Block)]


def title(folding, block):
    return block_title(Labels(folding._trace), folding.blocks, block)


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
    trace = mt.Graph.of(*LARGE[name]())._labels.trace
    folding = Folding(trace, View())
    assert len(folding.units) <= 150 < len(trace)
    assert shown_ids(folding) == list(range(len(trace)))


@pytest.mark.parametrize("name", LARGE)
def test_unfolding_reaches_any_node_in_a_few_clicks(name):
    trace = mt.Graph.of(*LARGE[name]())._labels.trace
    wanted, unfolded = len(trace) * 2 // 3, frozenset()
    while isinstance(unit := Folding(trace, View(unfolded=unfolded)).unit_of(wanted), Block):
        assert unit.id not in unfolded
        unfolded |= {unit.id}
    folding = Folding(trace, View(unfolded=unfolded))
    assert len(unfolded) <= 10
    assert len(folding.units) <= 300
    assert shown_ids(folding) == list(range(len(trace)))


def test_a_small_graph_is_not_folded():
    assert blocks(fold(chain(10), 1)) == []


def test_a_repeat_is_one_block_with_a_count_in_each_lane():
    folding = fold(chain(500), 1)
    found = [(block.lane, title(folding, block), block.times) for block in blocks(folding)]
    assert found == [(0, "y", 500), (1, "y", 500)]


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
    assert (title(folding, block), len(block.members)) == ("neuron", 5)
    assert [(link.source, link.consumer) for link in folding.links] == [(0, block), (block, 6)]


def test_rules_fold():
    y = mt.tanh(leaf(1.0, name="x"))
    folding = fold(y, 1, fold_rules=True)
    (block,) = blocks(folding)
    assert title(folding, block) == "rule of y (tanh)"


def test_focus_shows_only_ancestors():
    loss, *_ = lanes_example()
    graph = mt.Graph.of(loss)
    folding = Folding(graph._labels.trace, View(focus=named(graph, "h").id))
    assert {graph._labels.label(id) for id in folding.units} == {"w", "x", "u", "h"}


def test_constants_can_be_hidden():
    y = leaf(1.0) * 2 + np.ones(3)
    assert (len(fold(y).units), len(fold(y, hide_constants=True).units)) == (5, 3)


def test_a_revealed_node_is_shown_outside_its_block():
    assert fold(chain(500), reveal=frozenset({1001})).unit_of(1001) == 1001


@pytest.mark.parametrize("seed", range(10))
def test_no_budget_loses_a_node(seed):
    y, _ = random_program(seed, length=60)
    trace = mt.Graph.of(y, 1)._labels.trace
    for budget in (0, 10, 40):
        assert shown_ids(Folding(trace, View(budget=budget))) == list(range(len(trace)))
