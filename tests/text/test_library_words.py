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
    assert shown["cubed"].startswith("matrix_power(a, 3)")
    assert shown["solved"].startswith("solve_triangular(cubed, b)")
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
    assert shown["slopes"].startswith("∂task/∂arguments")
    assert "lambda" not in str(shown)
    assert "1 value, grad" in shown["slopes"]
