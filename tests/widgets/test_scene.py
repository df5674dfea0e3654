"""What Python tells the browser."""

import base64
import json
import math
import random

import numpy as np
import pytest

import microtape as mt
from microtape.widgets.arrays import describe_array
from tests.helpers import leaf


def scene_of(inspector):
    """The scene as it arrives, which fails here if strict JSON cannot hold it."""
    return json.loads(json.dumps(inspector._scene, allow_nan=False))


def node_of(scene, label):
    (node,) = [node for node in scene["nodes"].values() if node["label"] == label]
    return node


def read(text):
    return float(text.replace("−", "-"))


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
    scene = scene_of(mt.inspect(y))
    y.backward()

    for step in scene["steps"]:
        if [term["role"] for term in step["terms"]] == ["upstream", "local", "contribution"]:
            upstream, local, contribution = (read(term["value"]) for term in step["terms"])
            assert upstream * local == pytest.approx(contribution, rel=2e-3)
    for tensor in leaves:
        arrivals = [s for s in scene["steps"] if s["target"] == node_of(scene, tensor.name)["id"]]
        parts = [read(step["terms"][-1]["value"]) for step in arrivals]
        rounding = 1e-3 * sum(map(abs, parts))
        assert sum(parts) == pytest.approx(tensor.grad.item(), abs=rounding)
        assert read(arrivals[-1]["sum"]) == pytest.approx(tensor.grad.item(), abs=rounding)
        assert [bool(step["waiting"]) for step in arrivals] == [True] * (len(parts) - 1) + [False]


def test_a_step_says_what_broadcasting_summed():
    b = leaf(np.ones((4, 1)))
    y = mt.sum(mt.tensor(np.ones((2, 4, 3))) * b)
    (summed,) = [step["summed"] for step in scene_of(mt.inspect(y))["steps"] if step.get("summed")]
    assert "axes 0, 2: from 2×4×3 to 4×1" in summed


def test_details_give_the_source_line_the_type_and_the_memory():
    x = leaf(np.ones((50, 10), np.float32))
    with mt.record() as tape:
        h = mt.tanh(x)
        mt.sum(h)
    node = node_of(scene_of(mt.inspect(tape)), "h")
    assert node["source"]["code"] == "h = mt.tanh(x)"
    assert node["facts"] == "shape (50, 10) · float32 · holds 2.0 kB"


def test_a_grad_that_sums_several_passes_is_shown_apart():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    assert node_of(scene_of(mt.inspect(y)), "x")["stored"] is None
    y.backward()
    scene = scene_of(mt.inspect(y))
    node = node_of(scene, "x")
    assert scene["arrays"][str(node["gradient"])]["texts"] == ["6"]
    assert scene["arrays"][node["stored"]["key"]]["texts"] == ["12"]
    assert "2 passes" in node["stored"]["remarks"][0]


def test_an_edge_carries_its_own_contribution_and_not_the_whole_sum():
    x = leaf(1.0)
    small, large = x * 0.001, x * 100
    scene = scene_of(mt.inspect(small + large))
    x_id, small_id, large_id = (node_of(scene, name)["id"] for name in ("x", "small", "large"))
    assert scene["flows"][f"{x_id} {small_id}"] == pytest.approx(0.001)
    assert scene["flows"][f"{x_id} {large_id}"] == pytest.approx(100)


def test_findings_are_explained_except_in_a_quiz():
    x = leaf([0.0, 0.0])
    y = mt.sqrt(mt.sum(x * x))
    scene = scene_of(mt.inspect(y))
    assert {f["text"] for f in scene["findings"]} == {f.message for f in mt.diagnose(y)}
    assert node_of(scene, "y")["id"] in [finding["node"] for finding in scene["findings"]]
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
def test_every_node_of_an_odd_graph_has_its_value_described(make, quiz):
    scene = scene_of(mt.inspect(make(), quiz=quiz))
    assert scene["nodes"]
    assert scene["nodes"].keys() <= scene["arrays"].keys()


def test_the_colour_scale_is_centred_on_zero():
    array = describe_array(np.array([-1.0, 0.0, 4.0, math.inf]), (4,))
    assert levels_of(array).tolist() == [[-32, 0, 127, -128]]
    assert array["texts"] == ["−1", "0", "4", "∞"]


def test_a_shrunk_heatmap_loses_neither_an_outlier_nor_a_nan():
    value = np.zeros((640, 640))
    value[25, 637], value[639, 3] = -9.0, math.nan
    levels = levels_of(describe_array(value, value.shape))
    assert levels.shape == (32, 64)
    assert (levels[1, 63], levels[31, 0], np.count_nonzero(levels)) == (-127, -128, 2)
