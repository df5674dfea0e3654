"""What Python tells the browser."""

import base64
import json
import math
import random

import numpy as np
import pytest

import microtape as mt
from microtape.widgets.array_cells import describe_array
from tests.helpers import leaf
from tests.widgets.scenes import card_of, parts_of, read, scene_of, section_of


def levels_of(array):
    return np.frombuffer(base64.b64decode(array["levels"]), np.int8).reshape(-1, array["columns"])


@pytest.mark.parametrize("seed", range(12))
def test_stepped_gradients_equal_backward(seed):
    rng = random.Random(seed)
    leaves = [leaf(rng.uniform(0.5, 1.5), name=name) for name in "abc"]
    ops = [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: a / (2 + mt.sin(b)),
        lambda a, b: mt.tanh(a) * b.detach(),
    ]
    pool = list(leaves)
    for _ in range(7):
        pool.append(rng.choice(ops)(rng.choice(pool), rng.choice(pool)))
    y = pool[-1] + pool[-2] * leaves[0] * leaves[1] * leaves[2]
    scene = scene_of(mt.inspect(y, view="ops"))
    y.backward()

    for step in scene["steps"]:
        if [term["role"] for term in step["terms"]] == ["upstream", "local", "contribution"]:
            upstream, local, contribution = (read(term["value"]["text"]) for term in step["terms"])
            assert upstream * local == pytest.approx(contribution, rel=2e-3)
    for tensor in leaves:
        arrivals = [s for s in scene["steps"] if s["target"] == card_of(scene, tensor.name)["id"]]
        parts = [read(step["terms"][-1]["value"]["text"]) for step in arrivals]
        rounding = 1e-3 * sum(map(abs, parts))
        assert sum(parts) == pytest.approx(tensor.grad.item(), abs=rounding)
        statuses = [step["caption"][-1]["text"] for step in arrivals]
        assert read(statuses[-1].split()[2]) == pytest.approx(tensor.grad.item(), abs=rounding)
        assert ["waits" in text for text in statuses] == [True] * (len(parts) - 1) + [False]


def test_a_step_says_what_broadcasting_summed():
    b = leaf(np.ones((4, 1)))
    y = mt.sum(mt.tensor(np.ones((2, 4, 3))) * b)
    (summed,) = [
        line["text"] for step in scene_of(mt.inspect(y))["steps"] for line in step["remarks"]
    ]
    assert "axes 0, 2: from 2×4×3 to 4×1" in summed


def test_details_give_the_source_line_the_type_and_the_memory():
    x = leaf(np.ones((50, 10), np.float32))
    h = mt.tanh(x)
    node = card_of(scene_of(mt.inspect(mt.sum(h))), "h")
    assert node["source"]["code"] == "h = mt.tanh(x)"
    assert node["facts"] == "shape (50, 10) · float32 · holds 2.0 kB"


def test_a_grad_that_sums_several_passes_is_shown_apart():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    assert section_of(card_of(scene_of(mt.inspect(y)), "x"), "stored") is None
    y.backward()
    scene = scene_of(mt.inspect(y, view="ops"))
    node = card_of(scene, "x")
    assert section_of(node, "gradient")["array"]["texts"] == ["6"]
    assert section_of(node, "stored")["array"]["texts"] == ["12"]
    assert "2 passes" in section_of(node, "stored")["remarks"][0]


def test_details_say_that_a_leaf_has_changed_since():
    w = leaf(3.0)
    y = w * w
    y.backward()
    mt.optim.SGD([w], lr=0.25).step()
    value = section_of(card_of(scene_of(mt.inspect(y)), "w"), "value")
    assert value["array"]["texts"] == ["3"]
    assert "later updated to 1.5" in value["remarks"][0]


def test_an_edge_carries_its_own_contribution_and_not_the_whole_sum():
    x = leaf(1.0)
    small, large = x * 0.001, x * 100
    scene = scene_of(mt.inspect(small + large))
    x_id, small_id, large_id = (card_of(scene, name)["id"] for name in ("x", "small", "large"))
    edges = [edge for edge in parts_of(scene["svg"], "edge") if edge.get("data-from") == str(x_id)]
    widths = {int(edge.get("data-to")): edge.get("style") for edge in edges}
    assert (widths[small_id], widths[large_id]) == ("--mt-width:0.75px", "--mt-width:9.00px")
    assert "from 0.001 (thinnest) to 100 (widest)" in scene["widths"]


def test_findings_are_explained_except_in_a_quiz():
    x = leaf([0.0, 0.0])
    y = mt.sqrt(mt.sum(x * x))
    scene = scene_of(mt.inspect(y, view="ops"))
    assert {f["text"] for f in scene["findings"]} == {f.message for f in mt.diagnose(y)}
    assert card_of(scene, "y")["id"] in [finding["node"] for finding in scene["findings"]]
    assert scene_of(mt.inspect(y, quiz=True))["findings"] == []
    assert scene_of(mt.inspect(mt.sum(mt.sin(x))))["findings"] == []


def test_a_large_graph_and_a_large_array_make_small_scenes():
    h = x = leaf(0.5)
    for _ in range(5000):
        h = mt.sin(h) + x
    assert len(json.dumps(scene_of(mt.inspect(h)))) < 200_000
    assert (
        len(json.dumps(scene_of(mt.inspect(mt.sum(mt.tanh(leaf(np.ones((700, 700))))))))) < 100_000
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: leaf(1.0),
        lambda: mt.tensor([1, 2]) > 1,
        lambda: mt.sum(leaf(np.zeros((0, 3)))),
        lambda: leaf([math.inf, math.nan, 1e308]) * 1.0,
        lambda: mt.sum(leaf(np.full((20, 20), math.nan))),
        lambda: [leaf(1.0) * 2, leaf([1.0, 2.0]) * 3],
    ],
)
@pytest.mark.parametrize("quiz", [False, True])
def test_every_card_of_an_odd_graph_has_its_value_described(make, quiz):
    scene = scene_of(mt.inspect(make(), quiz=quiz))
    assert scene["cards"]
    assert all(section_of(card, "value")["array"] for card in scene["cards"].values())


def test_the_colour_scale_is_centred_on_zero():
    array = describe_array(np.array([-1.0, 0.0, 4.0, math.inf]))
    assert levels_of(array).tolist() == [[-32, 0, 127, -128]]
    assert array["texts"] == ["−1", "0", "4", "∞"]


def test_a_shrunk_heatmap_loses_neither_an_outlier_nor_a_nan():
    value = np.zeros((640, 640))
    value[25, 637], value[639, 3] = -9.0, math.nan
    levels = levels_of(describe_array(value))
    assert levels.shape == (32, 64)
    assert (levels[1, 63], levels[31, 0], np.count_nonzero(levels)) == (-127, -128, 2)
