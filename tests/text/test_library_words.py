"""What pictures call the values inside the library's own layers and functions."""

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from tests.helpers import check, leaf
from tests.programs import labels_of
from tests.render.reading import groups, lines

DATA = np.array([[1.0, 2.0, 4.0], [3.0, 1.0, 9.0], [0.0, 5.0, 2.0]])


def cards(picture):
    return {lines(card)[0]: " ".join(lines(card)[1:]) for card in groups(picture, "card")}


def assert_only_the_data_has_its_name(y):
    trace = labels_of(y).trace
    for id, name in trace.former_names.items():
        if name == "data":
            check(trace.value(id), DATA)
    return {*trace.former_names.values(), *trace.names.values()}


@pytest.mark.parametrize("convert", [np.array, mt.tensor])
@pytest.mark.parametrize(
    ("layer", "names"),
    [
        (nn.LayerNorm(3), {"normalised"}),
        (nn.BatchNorm1d(3), {"normalised"}),
        (nn.BatchNorm1d(3).eval(), {"normalised"}),
        (nn.RNNCell(3, 2), {"h0"}),
        (nn.GRUCell(3, 2), {"h0"}),
        (nn.LSTMCell(3, 2), {"h0", "c0"}),
    ],
    ids=lambda each: repr(sorted(each) if isinstance(each, set) else each),
)
def test_a_constant_that_a_layer_makes_is_not_named_for_its_input(layer, names, convert):
    data = convert(DATA)
    assert names <= assert_only_the_data_has_its_name(layer(data)[0])


def test_nor_is_the_inverse_of_a_constant_matrix():
    data, target = DATA, leaf([1.0, 2.0, 3.0])
    assert "pinv" in assert_only_the_data_has_its_name(mt.linalg.lstsq(data, target)[0])


def test_a_function_of_several_ops_keeps_its_arguments_in_order():
    a, b = leaf(DATA), leaf([1.0, 2.0, 3.0])
    cubed = mt.linalg.matrix_power(a, 3)
    solved = mt.linalg.solve_triangular(cubed, b)
    height = mt.polyval(solved, 0.5)
    shown = cards(mt.draw(height, order=1))
    assert shown["cubed"].startswith("linalg.matrix_power(a, 3)")
    assert shown["solved"].startswith("linalg.solve_triangular(cubed, b)")
    assert shown["height"].startswith("polyval(solved, 0.5)")


@pytest.mark.parametrize("batch_first", [False, True])
def test_attention_opens_into_the_steps_of_a_textbook(batch_first):
    attend, x = nn.MultiheadAttention(4, 2, batch_first=batch_first), leaf(np.ones((3, 2, 4)))
    mixed = attend(x, x, x, is_causal=True)[0]
    shown = cards(mt.draw(mixed.square().sum(), order=1, open="mixed"))
    assert shown["scores"].startswith("q @ kᵀ / 1.414")
    assert shown["weights"].startswith("softmax(")
    assert shown["heads"].startswith("rearranged(weights @ v)")
    assert not any(word in str(shown) for word in ("getitem", "swapaxes", "reshape"))


def test_only_the_gradient_takes_the_name_that_a_transform_is_assigned_to():
    net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))

    def task(weights):
        return mt.functional.functional_call(net, weights, DATA).square().mean()

    slow = dict(net.named_parameters())
    slopes = mt.functional.grad(task)(slow)
    fast = {path: slow[path] - 0.1 * slopes[path] for path in slow}
    shown = cards(mt.draw(task(fast), order=1))
    assert shown["slopes"].startswith("functional.grad(task)(slow)")
    assert "lambda" not in str(shown)
    assert "1 value, rms" in shown["slopes"]


def test_a_nameless_result_does_not_borrow_the_letter_of_a_variable():
    v = leaf(2.0)
    height = mt.sin(v * v)
    headings = [lines(node)[0] for node in groups(mt.draw(height), "node")]
    assert headings == ["v", "u₁ = v × v", "height = sin(u₁)"]


def opened(result, path):
    """The text of each card that is no oval, and the titles of the ovals."""
    picture = mt.draw(result, 1, view="overview", open=path)
    ovals = [lines(oval)[0] for oval in groups(picture, "card", "round")]
    boxes = (lines(card) for card in groups(picture, "card") if "round" not in card.get("class"))
    return {title: " ".join(rest) for title, *rest in boxes}, sorted(ovals)


def test_a_step_of_attention_gives_the_gradient_of_its_own_slice():
    mt.manual_seed(0)
    attend, x = nn.MultiheadAttention(4, 2, bias=False), mt.randn(3, 4)
    mixed, _ = attend(x, x, x)
    squares = mixed**2
    shifted = squares + x
    loss = shifted.sum()
    slope = mt.grad(loss, attend.in_proj_weight, retain_graph=True).numpy()[8:]
    size = float(opened(loss, "mixed")[0]["v"].rpartition("weight grad rms ")[2])
    assert size == pytest.approx(np.sqrt(np.mean(slope**2)), rel=0.05)
