"""What comes into an overview has a card if the program gave it, and under its true name."""

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from tests.helpers import leaf
from tests.render.reading import groups, lines, text_of


def overview(result):
    return mt.draw(result, order=1, view="overview", open=[])


def titles(picture, kind="card"):
    return [lines(card)[0] for card in groups(picture, kind)]


@pytest.mark.parametrize(
    "layer",
    [
        nn.Dropout(),
        nn.BatchNorm2d(2),
        nn.BatchNorm2d(2).eval(),
        nn.LayerNorm(4),
        nn.Conv2d(2, 2, 3, padding=1),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2),
        nn.GELU(),
    ],
    ids=repr,
)
def test_a_layers_own_constants_are_not_taken_for_its_argument(layer):
    x = leaf(np.arange(96.0).reshape(3, 2, 4, 4))
    hidden = mt.sin(x)
    out = layer(hidden)
    assert titles(overview((out * out).sum())) == ["x", "hidden", "out", "result"]


def test_data_keeps_its_card_when_the_weights_must_go_anyway():
    weights = {name: leaf(np.eye(3)) for name in "abcdefghij"}
    batch = mt.ones((2, 3))
    out = batch @ mt.stack(list(weights.values()))
    assert titles(overview(out.sum())) == ["batch", "out", "result"]


def test_a_picture_says_once_when_grad_holds_more_than_the_pass_on_show():
    w, layer = leaf(2.0), nn.Linear(1, 1)
    for passes in (1, 2, 3):
        loss = (w * 3 - 1) ** 2 + layer(mt.ones(1)).sum()
        loss.backward()
        shown = text_of(overview(loss))
        assert "grad 30" in shown
        assert shown.count(f".grad has added up {passes}") == (passes > 1)


def test_a_map_looks_past_a_first_matrix_that_is_all_one_number():
    x = mt.tensor(np.array([1.0, -1.0])[:, None, None] * np.ones((2, 4, 4)))
    (figure, *_) = groups(overview((x * leaf(1.0)).sum()), "heat-map")
    assert len({path.get("fill") for path in figure.iterfind("{*}path")}) == 2


def test_what_frozen_layers_hand_on_is_not_called_data():
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3))
    images = mt.ones((4, 4, 4))
    first, *_ = groups(overview(model(images).sum()), "card")
    assert lines(first)[:3] == ["model.0", "Flatten", "needs no gradient"]
    for weight in model[1].parameters():
        weight.requires_grad = False
    first, *_ = groups(overview(model(images).sum()), "card")
    assert lines(first)[:3] == ["model.2", "ReLU", "needs no gradient"]
    backbone, head = nn.Sequential(model[0], model[1]), model[3]
    features = backbone(images)
    first, *_ = groups(overview(head(features).sum()), "card")
    assert lines(first)[:3] == ["features", "backbone.1: Linear", "needs no gradient"]


def test_a_past_is_one_card_that_is_named_for_what_was_detached():
    class Model(nn.Module):
        def __init__(self):
            self.cell = nn.LSTMCell(2, 3)

        def forward(self, x, state):
            h, c = self.cell(x, state)
            return h * 2, (h, c)

    model, state = Model(), (mt.zeros(3), mt.zeros(3))
    optimizer = mt.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        state = tuple(each.detach() for each in state)
        logits, state = model(mt.ones(2), state)
        loss = logits.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    picture = overview(loss)
    assert [lines(card)[0] for card in groups(picture, "card", "detached")] == ["h, c"]


def test_a_value_and_its_gradient_show_the_same_matrix():
    numbers = np.zeros((3, 4, 4))
    numbers[1:, 0] = 1  # the first channel is dead
    channels = leaf(numbers)
    score = (channels.mean(axis=(1, 2)) * np.array([1, -1, 1])).sum()
    value, gradient, *_ = groups(overview(score), "heat-map")
    (ones,), (shade,) = value.findall("{*}path"), gradient.findall("{*}path")
    assert ones.get("d").count("M") == 4
    assert shade.get("d").count("M") == 16 and shade.get("fill") != ones.get("fill")


def test_a_map_passes_over_a_channel_that_is_nearly_dead():
    numbers = np.tile(np.tri(4), (3, 1, 1))
    numbers[0, 1:] = 0
    channels = leaf(numbers)
    (figure, *_) = groups(overview(channels.sum()), "heat-map")
    assert figure.find("{*}path").get("d").count("M") == 10


def test_no_arrow_leads_into_an_input_of_a_turn():
    M = E = leaf(1.0)
    for _ in range(5):
        f = E - 0.6 * mt.sin(E) - M
        E = E - f
    picture = mt.draw(E, order=1, view="overview", open="E.1")
    *_, turn = groups(picture, "level")
    inside = [(group.get("class").split(), group) for group in turn.iterfind("{*}g")]
    ovals = {group.get("data-id") for classes, group in inside if "round" in classes}
    ends = {group.get("data-to") for classes, group in inside if "edge" in classes}
    assert len(ovals) == len(ends) == 2 and not ovals & ends


def test_a_state_of_zeros_is_not_called_data():
    start, given = mt.zeros((4, 8)), mt.ones((4, 8))
    total = (start + given * leaf(2.0)).sum()
    kinds = {lines(card)[0]: lines(card)[1] for card in groups(overview(total), "card")}
    assert (kinds["start"], kinds["given"]) == ("zeros", "input")


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [([1.161, 0.292], "[1.16, 0.292]"), ([-0.123, -0.456, 0.789], "[−0.123, −0.456, 0.789]")],
)
def test_an_updated_leaf_has_digits_enough_to_show_its_step(numbers, shown):
    w = leaf(numbers)
    loss = w.sum()
    with mt.no_grad():
        w += 0.07
    assert shown in lines(groups(overview(loss), "card")[0])


class Student(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(3, 4), nn.Linear(4, 2)

    def forward(self, x):
        x = mt.tanh(self.hidden(x))
        return self.out(x)


def test_a_teacher_shows_though_the_loss_first_works_on_its_answer():
    def distance(mine, theirs):
        soft = mt.tanh(theirs / 2)
        return ((mine - soft) ** 2).mean()

    student, teacher, batch = Student(), Student(), mt.randn(5, 3)
    with mt.record() as tape:
        guess = student(batch)
        with mt.no_grad():
            answer = teacher(batch)
        loss = distance(guess, answer)
        loss.backward()
    picture = mt.draw(tape, 1, view="overview")
    (ghost,) = (lines(card) for card in groups(picture, "card", "detached"))
    assert ghost[:2] == ["answer", "teacher(batch)"] and len(groups(picture, "edge", "cut")) == 1


def test_a_picture_names_whose_grad_piles_up_if_not_all_do():
    online, target = leaf(2.0), leaf(3.0)
    for _ in range(3):
        online.grad = None
        loss = (online - target) ** 2
        loss.backward()
    assert "but target.grad has added up 3." in text_of(overview(loss))
