"""Nothing in a picture is false: each derivative, lane and note says what the engine would."""

import re

import numpy as np
import pytest

import microtape as mt
from microtape import functional, nn
from microtape.analysis.derivatives import differentiated
from microtape.text.labels import Labels
from microtape.tracing.capture import trace_of
from tests.helpers import check, leaf
from tests.programs import labels_of, named, tangled_program
from tests.render.reading import card, groups, lines, text_of

POWERS = {"": 1, **{sign: n for n, sign in enumerate("²³⁴⁵⁶⁷⁸", 2)}}
FACTOR = re.compile(rf"∂([a-z]+[0-9]*)([{''.join(POWERS)}]?)")


def as_labelled(label, tensors):
    """What `mt.grad` gives for a label such as ∂³t4/∂x1∂x0², or None if it has nameless nodes."""
    top, bottom = label.split("/")
    result, factors = tensors.get(top.lstrip("∂" + "".join(POWERS))), FACTOR.findall(bottom)
    is_whole = "".join(f"∂{name}{power}" for name, power in factors) == bottom
    if result is None or not is_whole or not all(name in tensors for name, _ in factors):
        return None
    for name, power in reversed(factors):
        for _ in range(POWERS[power]):
            slope = mt.grad(result.sum(), tensors[name], create_graph=True, allow_unused=True)
            result = 0 * tensors[name] if slope is None else slope
    return result.numpy()


@pytest.mark.parametrize("seed", range(120))
def test_every_label_equals_the_gradient_that_it_names(seed):
    output, tensors = tangled_program(seed)
    order = 1 + seed % 3
    labels = labels_of(output, order, tensors["x0"] if order > 1 else None)
    compared = 0
    for id in range(len(labels.trace)):
        for label in labels.derivatives(id, 99):
            if (expected := as_labelled(label, tensors)) is not None:
                check(labels.trace.value(id), expected, rtol=1e-7)
                compared += 1
    assert compared >= 3


@pytest.mark.parametrize("seed", range(60))
def test_every_label_equals_the_tangent_that_it_names(seed):
    """A tangent has the shape of its value, so backward passes find it element by element."""
    output, tensors = tangled_program(seed)
    trace = differentiated(trace_of(output, tensors), 1 + seed % 3, tensors["x0"], "forward")
    labels, compared = Labels(trace), 0
    for id in range(trace.recorded, len(trace)):
        for label in labels.derivatives(id, 99):
            name = label.split("/")[0].lstrip("∂" + "".join(POWERS))
            if name in tensors and name != "x0":
                elements = tensors[name].ravel()
                expected = [as_labelled(label, tensors | {name: each}) for each in elements]
                check(trace.value(id), np.reshape(expected, tensors[name].shape), rtol=1e-7)
                compared += 1
    assert compared >= 1 + seed % 3


def test_a_gradient_is_named_for_its_own_input():
    x, t = leaf(1.0, name="x"), leaf(2.0, name="t")
    u = (mt.stack([x, t]) ** 2).sum()
    nodes = mt.Graph.of(10 * mt.grad(u, t, create_graph=True)).nodes
    assert {n.name: n.value for n in nodes if n.name in ("∂u/∂x", "∂u/∂t")} == {"∂u/∂t": 4}


def lane_of(picture, name):
    for lane in groups(picture, "lane"):
        boxes = [g for g in lane.iter() if "node" in g.get("class", "").split()]
        if any(lines(box)[0].split(" = ")[0] == name for box in boxes):
            return lines(lane)[0].strip("←→↑↓ ")


def test_arithmetic_on_gradients_is_forward_computation():
    x, t = leaf([0.5, 1.0]), leaf([2.0, 3.0])
    u = x**3 * t
    u_t = mt.grad(u.sum(), t, create_graph=True)
    u_x = mt.grad(u.sum(), x, create_graph=True)
    u_xx = mt.grad(u_x.sum(), x, create_graph=True)
    loss = (u_t - u_xx).sum()
    picture = mt.draw(loss, view="ops")
    assert lane_of(picture, "loss") == "Forward"
    assert lane_of(picture, "u_t") == "First derivative ∂u/∂t"
    assert lane_of(picture, "u_xx") == "Second derivative"
    claims = {
        name: [line.replace("\xa0", " ") for line in card(picture, name) if line[:2] == "=\xa0"]
        for name in ("u_t", "u_x", "u_xx")
    }
    assert claims == {"u_t": ["= ∂u/∂t"], "u_x": ["= ∂u/∂x"], "u_xx": ["= ∂²u/∂x²"]}
    assert named(mt.Graph.of(loss), "loss").order == 2


def test_a_jvp_is_no_second_derivative():
    change = functional.jvp(lambda x: x**3)(leaf(2.0), 1.0)
    picture = mt.draw(change)
    assert change.item() == 12
    assert lane_of(picture, "change") == "Tangent"
    assert "Second" not in text_of(picture) and "∂²" not in text_of(picture)


def test_a_recorded_gradient_with_a_seed_is_not_called_the_plain_derivative():
    x = leaf(3.0)
    y = x * x
    names = {node.name for node in mt.Graph.of(1 + mt.grad(y, x, 10.0, create_graph=True)).nodes}
    assert "seed·∂y/∂x" in names and "∂y/∂x" not in names


def test_a_parameter_says_that_it_has_changed_since():
    w, frozen = leaf(3.0), leaf(1.0)
    loss = w * w * frozen
    loss.backward()
    assert "changed" not in text_of(mt.draw(loss))
    mt.optim.SGD([w], lr=0.25).step()
    frozen.requires_grad = False
    assert card(mt.draw(loss), "w") == ["w", "3", "grad 6", "later updated to 1.5"]
    assert not any("changed" in line for line in card(mt.draw(loss), "frozen"))


def test_a_live_weight_behind_a_cut_shows_its_numbers():
    layer, w = nn.Linear(16, 16), leaf(np.ones(16))
    y = (layer(mt.randn(4, 16)).detach() @ w).sum()
    assert "freed" not in text_of(mt.draw(y))
    check(named(mt.Graph.of(y), "layer.weight").value, layer.weight.numpy())


def test_nested_outputs_are_drawn_under_their_keys():
    w = leaf([1.0, 2.0])
    graph = mt.Graph.of({"total": w.sum(), "parts": [2 * w, {"last": w[1]}]})
    check(named(graph, "total").value, 3)
    check(named(graph, "parts[0]").value, [2, 4])
    check(named(graph, "parts[1].last").value, 2)
    with pytest.raises(TypeError, match=r"not float\. Leave out 'rate'"):
        mt.draw({"total": w.sum(), "rate": 0.1})
