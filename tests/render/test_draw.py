"""What a picture says."""

import numpy as np
import pytest

import microtape as mt
from microtape.render.picture import Drawing
from microtape.render.views import Views
from tests.helpers import leaf
from tests.programs import chain, lanes_example, scalar_mlp
from tests.render.reading import card, groups, lines, places, text_of, width

HOSTILE = ["</script><b>", "]]>&amp;", 'a"b\\', "$x^2$", "{h|k}", "\\N", "权重"]


@pytest.mark.parametrize("order", [0, 2, 4])
def test_every_node_is_a_group_with_its_classes(order):
    loss, x, _, _ = lanes_example()
    drawn = {
        g.get("data-id"): g.get("class").split()
        for g in groups(mt.draw(loss, order, x, view="ops"), "node")
    }
    nodes = mt.Graph.of(loss, order, x).nodes
    assert sorted(drawn, key=int) == [str(node.id) for node in nodes]
    for node in nodes:
        classes = drawn[str(node.id)]
        assert f"order-{node.order}" in classes
        assert ("retained" in classes, "detached" in classes) == (node.retained, node.detached)


def test_the_three_highlights_are_said_in_words():
    loss, x, _, _ = lanes_example()
    loss.backward()
    picture = mt.draw(loss, order=2, wrt=x, view="ops")
    assert card(picture, "u") == ["u = w × x", "3", "grad −2.227", "★ retained"]
    assert card(picture, "h") == ["h = sin(u)", "0.1411", "grad not kept"]
    assert card(picture, "∂L/∂u")[-1] == "★ kept in u.grad"
    assert "−1.27" in card(picture, "∂²L/∂x²")
    assert [lines(edge) for edge in groups(picture, "edge", "cut")] == [["✂"]]
    assert len(groups(picture, "edge", "detached")) == 2
    titles = [lines(lane)[0] for lane in groups(picture, "lane")]
    assert titles == ["Forward →", "← First derivative", "Second derivative →"]
    assert "detach stops the gradient" in lines(*groups(picture, "legend"))


def test_a_missing_gradient_is_not_shown_as_zero():
    loss, *_ = lanes_example()
    picture = mt.draw(loss, order=1)
    assert card(picture, "x") == ["x", "1.5", "no grad yet"]
    assert "★ kept in u.grad" not in text_of(picture)


def test_a_grad_that_differs_from_the_lane_says_why():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert card(mt.draw(y, 1), "x") == ["x", "3", "grad 12", "sum of 2 passes"]
    x.grad = None
    (5 * x).backward()
    assert card(mt.draw(y, 1), "x") == ["x", "3", "grad 5", "from another pass, or changed"]
    x.grad = 1
    assert card(mt.draw(y, 1), "x") == ["x", "3", "grad 1", "set, not from a pass"]


def test_a_lane_says_what_it_starts_from():
    x = leaf([1.0, 2.0])
    y = x * x
    assert "that array's sum" in text_of(mt.draw(y, 1))
    y.register_hook(lambda gradient: gradient + 1)
    assert "Hooks have not run yet" in text_of(mt.draw(y, 1))
    y.backward([10.0, 10.0])
    picture = mt.draw(y, 1)
    assert "seed of the last pass" in text_of(picture)
    assert "replaced by a hook" in text_of(picture)
    assert "[22, 44]" in card(picture, "∂y/∂x")


@pytest.mark.parametrize("order", [0, 1])
def test_a_freed_value_shows_its_shape_and_the_remedy(order):
    loss = mt.tanh(leaf(np.ones((400, 400))) * 2).sum()
    loss.backward()
    picture = mt.draw(loss, order)
    assert card(picture, "v₂")[1:] == ["400×400", "numbers freed"]
    assert "retain_graph=True" in text_of(picture)


def test_a_zero_gradient_names_the_op_that_stopped_it():
    w = leaf(1.2)
    q = mt.round(2 * w)
    y = (q - 3) ** 2
    mt.grad(y, w)
    picture = mt.draw(y, order=1, view="ops")
    assert card(picture, "∂y/∂w") == ["∂y/∂w", "0", "exactly zero", "rule of q (round)"]
    assert "−2" in card(picture, "∂y/∂q")
    assert "no grad yet" in card(picture, "w")
    assert "zero" not in text_of(mt.inspect(y, quiz=True)._still())


def test_no_grad_is_marked():
    x = leaf(2.0)
    with mt.no_grad():
        frozen = x * x
    assert "cut off by no_grad" in card(mt.draw(frozen * x), "frozen")


def test_findings_are_marked():
    x = leaf([0.0, 0.0])
    norm = mt.sqrt(mt.sum(x * x))
    assert any("sqrt" in lines(g)[0] for g in groups(mt.draw(norm), "node", "finding"))
    assert groups(mt.draw(lanes_example()[0]), "finding") == []


def test_a_faulty_rule_does_not_prevent_a_forward_picture():
    broken = mt.op("broken", np.sin, lambda g, out, x: 1 / 0)
    assert "broken(" in text_of(mt.draw(broken(leaf(1.0))))
    assert groups(mt.draw(mt.linalg.slogdet(leaf(np.zeros((2, 2))))[1]), "node")


@pytest.mark.parametrize("name", HOSTILE[:4])
def test_names_of_tensors_ops_and_scopes_stay_text(name):
    with mt.scope(name):
        y = mt.op(name, np.sin, lambda g, out, x: g * mt.cos(x))(leaf(1.0, name=name))
    picture = mt.draw(y, order=1, step=-1)
    assert card(picture, name)
    assert f"{name}({name})" in text_of(picture)
    assert lines(groups(picture, "frame")[0]) == [name]
    assert "<b>" not in picture.svg


def test_dot_is_read_by_graphviz_with_names_intact():
    pygraphviz = pytest.importorskip("pygraphviz")
    source = mt.draw(sum(leaf(1.0, name=name) for name in HOSTILE), view="ops").dot

    class Drawn:
        svg = pygraphviz.AGraph(string=source).draw(format="svg", prog="dot").decode()

    assert [name for name in HOSTILE if name not in text_of(Drawn)] == []


def test_control_characters_and_long_names_make_valid_short_text():
    picture = mt.draw(leaf(1.0, name="a\x00\n\ud800") * leaf(1.0, name="w" * 100_000))
    assert card(picture, "a\\x00\\n\\ud800")
    assert len(picture.svg) < 20_000


def test_a_third_derivative_fits_a_notebook():
    x = leaf(0.7)
    assert width(mt.draw(mt.tanh(x) * x, order=3)) <= 1000
    assert width(mt.draw(chain(12), order=1)) <= 1000


def test_the_frames_of_a_deep_network_stand_in_a_column():
    layers = [layer for _ in range(4) for layer in (mt.nn.Linear(16, 16), mt.nn.Tanh())]
    model = mt.nn.Sequential(*layers)
    assert width(mt.draw(model(np.ones((2, 16))).sum(), order=1)) <= 1000


def test_a_folded_block_keeps_its_highlights():
    y = x = leaf(0.5)
    for index in range(200):
        y = mt.sin(y) + x.detach()
        if index == 100:
            y.retain_grad()
    (block,) = groups(mt.draw(y, view="ops"), "block")
    assert "retained" in block.get("class").split()
    assert {"× 200", "★ 1 retained"} <= set(lines(block))


@pytest.mark.parametrize("make", [lambda: chain(4000), lambda: scalar_mlp(40)])
def test_a_large_graph_makes_a_small_picture(make):
    assert len(mt.draw(make(), order=1).svg) < 100_000


def test_steps_move_nothing_and_give_nothing_away():
    loss, *_ = lanes_example()
    loss.backward()
    whole, early, last = (mt.draw(loss, 1, step=step) for step in (None, 0, -1))
    assert places(whole) == places(early) == places(last)
    assert lines(*groups(early, "caption"))[:2] == ["Compute u", "w × x = 2 × 1.5 = 3"]
    assert "−4.455" not in text_of(early)
    assert "0.1411" not in text_of(early)
    assert groups(early, "node", "pending")
    assert groups(last, "pending") == []
    with pytest.raises(IndexError, match="no step 99"):
        mt.draw(loss, 1, step=99)
    with pytest.raises(TypeError, match="whole number"):
        mt.draw(loss, 1, step="1")


def still(views):
    return Drawing(views.labels, views.sections("ops", None)).still()


def test_a_layout_is_kept_for_other_numbers_but_not_for_another_graph():
    def drawn(value, like=None):
        x = leaf(value, name="x")
        y = mt.exp(x) if value < 100 else mt.exp(-x)
        return Views(mt.Graph.of(y, 1)._labels, {}, like=like)

    first = drawn(0.0)
    assert places(still(drawn(-17.12345))) != places(still(first))
    assert places(still(drawn(-17.12345, like=first))) == places(still(first))
    assert places(still(drawn(200.0, like=first))) == places(still(drawn(200.0)))


def test_a_roomy_box_holds_a_long_number_at_full_size():
    first, later = (mt.Graph.of(leaf(value))._labels for value in (0.0, -0.0001234))
    earlier = Views(first, {}, roomy=True)
    still(earlier)
    (node,) = groups(still(Views(later, {}, like=earlier)), "node")
    assert node.find("{*}text[@class='value']").get("font-size") == "14.5"


def test_a_quiz_picture_has_no_gradients_and_a_selection_is_marked():
    loss, *_ = lanes_example()
    loss.backward()
    inspector = mt.inspect(loss, quiz=True)
    inspector.step, inspector.selected = -1, 2
    picture = inspector._still()
    assert not any(answer in picture.svg + picture.dot for answer in ("−4.455", "−2.227", "−3.341"))
    assert [g.get("data-id") for g in groups(picture, "node", "selected")] == ["2"]
