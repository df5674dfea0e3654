"""Pictures in forward mode: what they show, and that every step adds up."""

import json
import math

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from microtape.analysis.derivatives import differentiated
from microtape.analysis.timeline import Steps
from microtape.text.labels import Labels
from microtape.text.narration import narrate
from microtape.tracing.capture import trace_of
from tests.helpers import check, leaf
from tests.ops.table import all_cases
from tests.render.reading import card, groups, lines, places, text_of


def product():
    x, w = leaf(2.0, name="x"), leaf(3.0, name="w")
    u = w * x
    y = u * x
    return x, w, y


def test_the_tangent_lane_runs_beside_the_forward_one():
    x, _, y = product()
    picture = mt.draw(y, wrt=x, mode="forward")
    assert [lines(lane)[0] for lane in groups(picture, "lane")] == ["Forward →", "Tangent →"]
    assert [card(picture, name)[1] for name in ("∂x/∂x", "∂u/∂x", "∂y/∂x")] == ["1", "3", "12"]
    ids = {lines(g)[0].split(" = ")[0]: g.get("data-id") for g in groups(picture, "node")}
    lefts = [float(places(picture)[ids[name]][0]) for name in ("∂x/∂x", "∂u/∂x", "∂y/∂x")]
    assert lefts == sorted(lefts)
    assert "grad" not in text_of(picture).replace("requires grad", "")
    assert x.grad is None


def test_a_step_is_local_slope_times_incoming_tangent():
    x, _, y = product()
    inspector = mt.inspect(y, wrt=x, mode="forward")
    captions = [[line["text"] for line in step["caption"]] for step in inspector._scene["steps"]]
    assert captions[-2:] == [
        [
            "The tangent of u goes through y (×)",
            "x × ∂u/∂x = 2 × 3 = 6",
            "Sum so far 6; y still waits for x",
        ],
        [
            "The tangent of x goes through y (×)",
            "u × ∂x/∂x = 6 × 1 = 6",
            "∂y/∂x = 12 is complete",
        ],
    ]


def test_every_op_has_tangents_that_add_up_to_those_of_jvp():
    rows = {row.name: row for row in all_cases() if row.slope == "smooth" and row.inputs}
    for row in rows.values():
        arrays = row.draw()
        inputs = [leaf(array) for array in arrays]
        found = row.run(row.function, inputs)
        results = [each for each in found if each.requires_grad]
        trace = trace_of(results, {})
        used = [x for x in inputs if trace.find(x) is not None]
        trace = differentiated(trace, 1, used, "forward")
        (made,), steps, labels = trace.passes, Steps(trace), Labels(trace)
        if made.refusals:
            assert row.name == "linalg.svd"  # for its spare vectors
            continue
        wanted = mt.functional.jvp(lambda x, row=row: row.run(row.function, x))(
            arrays, [np.ones_like(array) for array in arrays]
        )
        kept = [t for t, y in zip(wanted, found, strict=True) if y.requires_grad]
        for output, want in zip(trace.outputs, kept, strict=True):
            check(trace.value(made.gradients[output]), want.numpy(), rtol=1e-7)
        for id, total in made.totals.items():
            numbers = steps.received(made, id)
            assert total is None or np.allclose(steps.sum_of(numbers), trace.value(total)), row
        assert narrate(labels, steps[-1]).status.endswith("is complete"), row


def test_higher_orders_are_lanes_and_a_ladder():
    x = leaf(2.0, name="x")
    y = x**3
    picture = mt.draw(y, order=4, mode="forward", view="ops")
    names = ["∂y/∂x", "∂²y/∂x²", "∂³y/∂x³", "∂⁴y/∂x⁴"]
    values = [[line for line in card(picture, name) if line.isdigit()] for name in names]
    assert values == [["12"], ["12"], ["6"], ["0"]]
    rungs = groups(mt.draw(y, order=3, mode="forward", view="overview"), "rung")
    assert [lines(rung)[0] for rung in rungs] == ["y", *names[:3]]
    assert "= 6" in lines(rungs[-1])


def test_several_numbers_that_move_at_once_are_not_called_a_partial_derivative():
    x, w, y = product()
    picture = mt.draw(y, wrt=[x, w], mode="forward")
    assert card(picture, "∂y/∂ε")[1] == "16"
    assert "nudged at once" in text_of(picture) and "/∂x" not in text_of(picture)


def test_a_complex_number_is_nudged_along_the_real_axis():
    z = leaf(3 + 4j, name="z")
    y = abs(z * z)
    picture = mt.draw(y, mode="forward", view="ops")
    assert "6" in card(picture, "∂y/∂ε") and "along the real axis" in text_of(picture)


def test_a_pytorch_graph_says_that_it_has_no_tangents():
    torch = pytest.importorskip("torch", reason="PyTorch is optional")
    with pytest.raises(ValueError, match="needs microtape's own tensors"):
        mt.draw(torch.ones(1, requires_grad=True).sin(), mode="forward")


def test_the_overview_carries_tangents():
    rate = leaf(0.5, name="rate")
    x = mt.ones(50)
    for _ in range(200):
        x = x + 0.01 * rate * x
    total = x.mean()
    picture = mt.draw(total, wrt=rate, mode="forward")
    (last,) = [lines(g) for g in groups(picture, "card") if lines(g)[0] == "total"]
    assert f"tangent {2 * 1.005**199:.4g}" in last
    assert groups(picture, "returning") and "grad" not in text_of(picture).replace("s grad", "")


@pytest.mark.parametrize("view", ["ops", "overview"])
def test_the_inspector_speaks_of_tangents_only(view, tmp_path):
    layer, data = nn.Linear(3, 2), mt.randn(4, 3)
    loss = mt.tanh(layer(data)).sum()
    inspector = mt.inspect(loss, wrt=layer.weight, mode="forward", view=view)
    said = json.dumps([inspector._scene[key] for key in ("cards", "steps", "widths")])
    said = said.replace('"kind": "gradient"', "").lower()
    assert "tangent" in said and "gradient" not in said and "back" not in said
    inspector.save(tmp_path / "page.html")
    assert '"mode":"forward"' in (tmp_path / "page.html").read_text("utf-8").replace(" ", "")
    inspector.mode = "reverse"
    assert "Tangent" not in json.dumps(inspector._scene["cards"])


def test_a_quiz_asks_for_tangents_and_hides_them():
    x = leaf(0.3, name="x")
    y = mt.exp(mt.sin(x))
    inspector = mt.inspect(y, order=2, mode="forward", quiz=True)
    asked = {q["name"]: float(q["numbers"][0]) for q in inspector._scene["questions"].values()}
    slope = math.cos(0.3) * y.item()
    check(asked["∂y/∂x"], slope)
    check(asked["∂²y/∂x²"], (math.cos(0.3) ** 2 - math.sin(0.3)) * y.item())
    assert "∂x/∂x" not in asked
    for step in [None, *range(len(inspector._display.steps))]:
        inspector.step = step
        assert f"{slope:.4g}" not in text_of(inspector._still())


def test_explore_follows_a_slider():
    explorer = mt.explore(lambda x, w: w * x * x, x=2.0, w=3.0, mode="forward", wrt="w")
    explorer.values = {"x": 3.0}
    assert {node.name: node.value for node in explorer.graph.nodes}["∂y/∂w"] == 9
    with pytest.raises(ValueError, match=r"must name a slider \('x'\)"):
        mt.explore(lambda x: x, x=1.0, mode="forward", wrt="t")


def test_a_picture_says_why_a_tangent_is_missing():
    x, w = leaf(np.ones(200_000), name="x"), leaf(1.0, name="w")
    by_numpy = mt.op("by_numpy", np.sin, lambda g, out, x: g.numpy() * np.cos(x.numpy()))
    assert "by_numpy leaves the graph" in text_of(mt.draw(2 * by_numpy(w), mode="forward"))
    with mt.record() as tape:
        y = mt.floor(w) + x.sum()
    assert "exactly zero" in text_of(mt.draw(tape, wrt=w, mode="forward"))
    y = mt.sin(mt.sin(x) * np.full(200_000, 2.0)).sum()
    y.backward()
    assert "a backward pass freed" in text_of(mt.draw(y, mode="forward"))


def test_mistakes():
    _, _, y = product()
    with pytest.raises(ValueError, match='mode="forward" needs wrt'):
        mt.draw(y, mode="forward")
    with pytest.raises(ValueError, match='"reverse" or "forward"'):
        mt.inspect(y, mode="backward")
