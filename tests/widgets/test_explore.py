import json
import math
import re
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

import microtape as mt
from microtape.widgets.explorer import Explorer
from tests.helpers import check, leaf
from tests.widgets.scenes import texts_of


def value_of(explorer, name):
    return next(node.value for node in explorer.graph.nodes if node.name == name)


def boxes_of(explorer):
    return re.findall(r'<rect class="box" (x=.*?) rx=', explorer._scene["svg"])


def neuron(x, w, b=0.5):
    z = w * x + b
    y = mt.tanh(z)
    return y


def test_sliders_rerun_the_function_and_nothing_moves():
    explorer = mt.explore(neuron, x=2.0, w=(-3, 3))
    assert explorer.values == {"x": 2.0, "w": 0.0, "b": 0.5}
    boxes = boxes_of(explorer)
    explorer.values = {"w": -0.123}
    check(value_of(explorer, "z"), 0.254)
    check(value_of(explorer, "∂y/∂w"), 2 / math.cosh(0.254) ** 2)
    assert boxes
    assert boxes_of(explorer) == boxes


def plot_of(explorer):
    return explorer._plot_along(explorer.plotted)


def test_the_plot_has_the_function_and_its_tangent():
    explorer = mt.explore(lambda x, w: w * x**2, x=(-1, 3), w=2.0)
    curve = plot_of(explorer)
    check(curve.ys, 2 * np.array(curve.xs) ** 2)
    assert (curve.xs[0], curve.xs[-1]) == (-1, 3)
    assert (curve.x, curve.y, curve.slope) == (1, 2, 4)
    explorer.values = {"w": 3}
    check(plot_of(explorer).ys, 3 * np.array(plot_of(explorer).xs) ** 2)
    explorer.plotted = "w"
    assert (plot_of(explorer).x, plot_of(explorer).slope) == (3, 1)


def test_the_output_is_named_inside_the_function_and_not_by_its_caller():
    def energy(x):
        total = x * x
        return total

    for f, name in [(energy, "total"), (lambda x: x * x, "y")]:
        explorer = mt.explore(f, x=1.0)
        assert plot_of(explorer).output == name
        explorer.values = {"x": 2.0}
        assert plot_of(explorer).output == name


def test_the_curve_has_gaps_where_the_function_has_no_value():
    curve = plot_of(mt.explore(lambda x: mt.log(x), x=(-1, 3)))
    assert [math.isnan(y) for y in curve.ys] == [x <= 0 for x in curve.xs]


def test_a_branch_changes_the_graph_and_wrt_follows_its_input():
    explorer = mt.explore(lambda a, x: mt.sin(a) * x if a > 0 else x**3, a=1.0, x=2.0)
    explorer.wrt = next(node.id for node in explorer.graph.nodes if node.name == "x")
    explorer.order = 2
    explorer.values = {"a": -1.0}
    assert explorer.graph.nodes[explorer.wrt].name == "x"
    check(value_of(explorer, "∂²y/∂x²"), 12)
    assert plot_of(explorer).slope == 0


def test_a_branch_may_return_a_plain_number():
    explorer = mt.explore(lambda x: x if x > 0 else 0, x=1.0)
    explorer.order = 2
    explorer.values = {"x": -1.0}
    assert (plot_of(explorer).y, plot_of(explorer).slope) == (0, 0)


def test_menus_and_other_arguments_are_passed_as_they_are():
    def f(x, power, negate, data):
        return (-1 if negate else 1) * mt.sum(data) * x**power

    explorer = mt.explore(f, x=2, power=[2, 3], negate=False, data=np.ones(5))
    explorer.values = {"power": 1, "negate": 1}
    assert plot_of(explorer).y == -40


def test_it_works_under_no_grad_and_leaves_other_tensors_alone():
    w = leaf(3.0)
    with mt.no_grad():
        explorer = mt.explore(lambda x: w * x, x=1.0)
    assert plot_of(explorer).slope == 3
    assert w.grad is None


@pytest.mark.parametrize(
    ("f", "inputs", "error", "message"),
    [
        (leaf(1.0), {"x": 1.0}, TypeError, "takes a function"),
        (neuron, {"x": 1.0}, TypeError, "'w'"),
        (neuron, {"x": 1.0, "w": 1.0, "q": 1.0}, TypeError, "'q'"),
        (lambda x: x, {"x": np.ones(3)}, TypeError, "input to slide"),
        (lambda x: x, {"x": (3, -3)}, ValueError, "not a range"),
        (lambda x: x, {"x": (0, 1, 0)}, ValueError, "not a range"),
        (lambda x: x, {"x": (0, math.inf)}, ValueError, "not a range"),
        (lambda x: x, {"x": ("a", "b")}, ValueError, "use a list"),
        (lambda x: x, {"x": math.nan}, ValueError, "finite"),
        (lambda x: None, {"x": 1.0}, TypeError, "returned NoneType"),
    ],
)
def test_bad_arguments_are_explained(f, inputs, error, message):
    with pytest.raises(error, match=message):
        mt.explore(f, **inputs)


@pytest.mark.parametrize(
    ("values", "error"),
    [({"x": -1.0}, KeyError), ({"x": 99.0}, ValueError), ({"q": 1.0}, ValueError)],
)
def test_values_that_fail_change_nothing(values, error):
    explorer = mt.explore(lambda x: {True: x}[x.item() > 0] * 2, x=1.0)
    before = explorer.get_state()
    with pytest.raises(error):
        explorer.values = values
    assert explorer.get_state() == before


@pytest.mark.parametrize("order", [1, 2])
def test_wrt_stays_through_a_branch_that_does_not_use_it(order):
    explorer = mt.explore(lambda a, x: a * x**3 if a > 0 else a * a, a=1.0, x=2.0)
    explorer.wrt = next(node.id for node in explorer.graph.nodes if node.name == "x")
    explorer.order = order
    explorer.values = {"a": -1.0}
    assert explorer.graph.nodes[explorer.wrt].name == "x"
    assert "No gradient reaches x." in explorer._scene["svg"]
    explorer.values = {"a": 2.0}
    check(value_of(explorer, ["∂y/∂x", "∂²y/∂x²"][order - 1]), 24)


def test_wrt_comes_back_to_a_tensor_that_is_no_slider():
    w = leaf(3.0, name="w")
    explorer = mt.explore(lambda x: w * x if x > 0 else -x, x=1.0)
    explorer.wrt = w
    explorer.values = {"x": -1.0}
    explorer.values = {"x": -0.5}
    explorer.values = {"x": 2.0}
    assert explorer.graph.nodes[explorer.wrt].name == "w"


def root(x, w):
    y = x * w
    if x < 1:
        raise ValueError("too low")
    return mt.sqrt(y)


def test_it_opens_where_the_function_raises_and_can_be_moved_out():
    explorer = mt.explore(root, x=(-4, 4), w=1.0)
    curve = plot_of(explorer)
    assert explorer._curve["failure"] == "The function fails at x = 0, w = 1."
    assert [math.isnan(y) for y in curve.ys] == [x < 1 for x in curve.xs]
    assert "ValueError: too low" in explorer._scene["findings"][0]["text"]
    assert [node.name for node in explorer.graph.nodes if node.op == "multiply"] == ["y"]
    json.dumps([explorer._curve, explorer._scene], allow_nan=False)
    explorer.values = {"x": 0.5}
    assert "x = 0.5" in explorer._curve["failure"]
    explorer.values = {"x": 4.0}
    assert not explorer._curve["failure"]
    assert (plot_of(explorer).y, plot_of(explorer).slope) == (2, 0.25)


def test_an_error_names_the_values_that_caused_it():
    explorer = mt.explore(lambda x, f: f(x, 1), x=2.0, f=[root])
    with pytest.raises(ValueError, match="too low") as caught:
        explorer.values = {"x": -1.5}
    assert caught.value.__notes__ == ["The function fails at x = −1.5, f = root."]


@pytest.mark.parametrize(
    ("given", "value", "text"),
    [
        ((2020, 2021), 2020.37, "2020.37"),
        ((1000, 1001, 0.25), 1000.75, "1000.75"),
        ((1, 1.0001), 1.00003, "1.00003"),
        (2020.5, 2020.5, "2020.5"),
        ((-3, 3), 1 / 3, "0.3333"),
    ],
)
def test_an_input_has_the_digits_that_its_slider_needs(given, value, text):
    explorer = mt.explore(lambda x: -x, x=given)
    explorer.values = {"x": value}
    assert text in texts_of(explorer._scene["svg"])


def test_the_output_goes_by_the_name_that_it_was_given():
    def squared(x):
        return x * x

    def f(x):
        loss = squared(x - 1)
        return loss

    def named(x):
        result = x * x
        result.name = "energy"
        return result

    assert [plot_of(mt.explore(g, x=1.0)).output for g in (f, named)] == ["loss", "energy"]


def test_the_curve_is_in_the_first_message_to_the_browser(monkeypatch):
    opened = []
    monkeypatch.setattr(Explorer, "open", lambda self: opened.append(self._curve))
    mt.explore(lambda x: x * x, x=3.0)
    assert ["tangent, slope 6" in texts_of(curve["svg"]) for curve in opened] == [True]


def paths_in(svg, name):
    lines = fromstring(svg).findall(f".//{{*}}path[@class='{name}']")
    return [np.array(re.findall(r"([\d.]+),([\d.]+)", line.get("d")), float) for line in lines]


def test_the_still_has_the_curve_and_a_tangent_that_touches_it():
    svg = mt.explore(lambda x: x * x, x=(-1, 3))._still().svg
    (curve,), (tangent,) = paths_in(svg, "mt-curve"), paths_in(svg, "mt-tangent")
    gaps = np.interp(curve[:, 0], *tangent.T, left=np.inf) - curve[:, 1]  # down is positive
    assert abs(gaps[len(gaps) // 2]) < 0.2 and gaps.min() > -0.2 and gaps[-1] > 40
    assert {"y against x", "tangent, slope 2", "y = x × x"} <= set(texts_of(svg))


@pytest.mark.parametrize(
    ("f", "pieces"),
    [
        (lambda x: 1 / (x - 0.01), 2),
        (lambda x: mt.sign(x - 0.01), 2),
        (lambda x: mt.exp(700 * x), 1),
        (lambda x: 1e-320 * x, 1),
        (lambda x: 0 * x, 1),
        (lambda x: x * math.nan, 0),
    ],
)
def test_the_curve_stays_in_its_frame_and_breaks_at_jumps_and_poles(f, pieces):
    curves = paths_in(mt.explore(f, x=(-1, 1))._curve["svg"], "mt-curve")
    assert len(curves) == pieces and all((curve <= (430, 160)).all() for curve in curves)
