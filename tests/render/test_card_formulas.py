"""A card's formula and count say what the program did, in the program's own words."""

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from tests.helpers import leaf
from tests.render.reading import groups, lines


def cards(result, order=1):
    """The text of each card, by its title."""
    picture = mt.draw(result, order, view="overview", open=[])
    return {lines(card)[0]: " ".join(lines(card)[1:]) for card in groups(picture, "card")}


def branching(h):
    for i in range(6):
        if i % 3 == 2:  # noqa: SIM108 (the statement is the case)
            h = h.sin()
        else:
            h = h.tanh()
    return h


def scaling(h):
    for t in range(1, 7):
        h = mt.sin(h) * t
    return h


def picking(h):
    table = h * 1
    for place in [0, 2, 3, 0, 2, 1]:
        h = h * table[place]
    return h


def storing(h):
    h = h * 1
    for i in range(1, 7):
        h[i] = mt.sin(h[i - 1])
    return h


def adding_in_place(h):
    h = h * 1
    for _ in range(6):
        h[1:] += 0.1 * h[:-1]
    return h


def swapping(h):
    other = h * 2
    for _ in range(6):
        other, h = h, other + 3 * h
    return h


@pytest.mark.parametrize(
    ("loop", "formula"),
    [
        (branching, "h.tanh() or h.sin()"),
        (scaling, "sin(h) × t"),
        (picking, "h × table[place]"),
        (storing, "h[i] = sin(h[i − 1])"),
        (adding_in_place, "h[1:] += 0.1 × h[:−1]"),
        (swapping, "other + 3 × h"),
    ],
)
def test_a_repeat_counts_its_turns_and_speaks_for_all_of_them(loop, formula):
    assert cards(loop(leaf(np.ones(8))))["h × 6"].startswith(f"{formula} 6 times in series")


def test_arguments_that_change_the_sense_are_kept():
    u = leaf(np.ones((4, 4)))
    slope = mt.roll(u, -1) - mt.roll(u, 1)
    rows = u / u.sum(1, keepdims=True)
    picked = mt.einsum("ij,ij->i", slope, rows)
    size = mt.linalg.norm(picked, ord=1)
    shown = cards(size)
    assert shown["slope"].startswith("roll(u, −1) − roll(u, 1)")
    assert shown["rows"].startswith("u / u.sum(1, keepdims=True)")
    assert shown["picked"].startswith("einsum('ij,ij->i', slope, rows)")
    assert shown["size"].startswith("linalg.norm(picked, ord=1)")


def test_transposes_indexes_and_sums_keep_their_words():
    F, P, rows = mt.tensor(np.eye(2)), leaf(np.eye(2)), np.array([1, 0])
    moved = F @ P @ F.T
    terms = [moved[rows].sum(), P.sum()]
    total = sum(terms) + sum(P[i, i] ** 2 for i in range(2))
    shown = cards(total)
    assert shown["moved"].startswith("F @ P @ F.T")
    assert shown["terms[0]"].startswith("sum(moved[rows])")
    assert shown["total"].startswith("sum(terms) + sum(P[i, i]² for …)")


def test_two_values_of_one_variable_are_told_apart():
    y = leaf(np.ones(3)) * 2
    old = y
    y = mt.relu(y)
    change = y - old
    assert cards(change)["change"].startswith("y − old")


def test_a_tied_weight_is_not_taken_for_its_layer():
    tok = nn.Embedding(7, 4)
    logits = mt.tanh(tok([1, 2, 3])) @ tok.weight.T
    assert "tok.weightᵀ" in cards(logits)["logits"]


def test_a_gradient_says_which_expression_it_is_of():
    x = leaf(np.ones(3))
    g = mt.grad((x**4).sum(), x, create_graph=True)
    h = mt.grad(g[0] * g[1], x, create_graph=True)
    assert cards((h * h).sum())["h"].startswith("∂(g[0] × g[1])/∂x")


def test_a_product_before_a_matrix_product_keeps_its_brackets():
    r, h, U = leaf(np.ones((4, 4))), leaf(np.ones((4, 4))), leaf(np.eye(4))
    candidate = (r * h) @ U / 2
    assert cards(candidate)["candidate"].startswith("(r × h) @ U / 2")


def test_a_nameless_array_is_quoted():
    x = leaf(np.ones((6, 2)))
    noisy = x + np.sqrt(0.125) * mt.randn(6, 2)
    assert cards(noisy)["noisy"].startswith("x + sqrt(0.125) × randn(6, 2)")


def test_several_derivatives_are_each_under_their_own_name():
    a, b = leaf(2.0), leaf(3.0)
    price = a**3 * b**2
    delta, vega = mt.grad(price, [a, b], create_graph=True)
    gamma = mt.grad(delta, a, create_graph=True)
    vanna = mt.grad(delta, b, create_graph=True)
    shown = cards([delta, vega, gamma, vanna], order=0)
    assert shown["delta, vega"] == "∂price/∂(a, b) first derivative delta = 108 vega = 48"
    assert shown["gamma"] == "∂²price/∂a² second derivative 108"
    assert shown["vanna"] == "∂²price/∂b∂a second derivative 72"


def test_arguments_by_name_are_kept():
    attend, x, padding = nn.MultiheadAttention(4, 2), leaf(np.ones((3, 4))), np.arange(3) > 1
    mixed, _ = attend(x, x, x, key_padding_mask=padding)
    scaled = mixed * 2
    shifted = scaled + x
    assert "attend(x, x, x, key_padding_mask=padding)" in " ".join(cards(shifted.sum()).values())


def test_a_formula_does_not_repeat_the_card_before_it():
    conv, pool, x = nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), mt.ones((2, 1, 6, 6))
    pooled = pool(mt.relu(conv(x)))
    shown = cards(pooled.sum())
    assert shown["conv"].startswith("Conv2d")
    assert shown["pooled"].startswith("pool(relu(conv(…))) ")


def test_what_is_joined_is_a_list():
    x, t = leaf(np.ones((6, 1))), leaf(np.ones((6, 1)))
    both = mt.concatenate([x, 2 * t], axis=1)
    assert cards(both)["both"].startswith("concatenate([x, 2 × t], axis=1)")


def test_an_item_of_a_tuple_does_not_take_the_name_of_the_whole():
    cell, state = nn.LSTMCell(4, 8), None
    for x in mt.ones((6, 2, 4)):
        state = cell(x, state)
    loss = state[0].sum()
    picture = mt.draw(loss, 1, view="overview")
    assert "sum(state[0])" in [line for card in groups(picture, "card") for line in lines(card)]


class Stack(nn.Module):
    def __init__(self, layers):
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = mt.relu(layer(x))
        return x


def test_the_layers_of_a_short_loop_go_by_their_places():
    net = Stack([nn.Linear(4, 4) for _ in range(3)])
    shown = cards(net(mt.ones((2, 4))).sum())
    assert [title for title in shown if "." in title] == ["layers.0", "layers.1", "layers.2"]


def test_a_layer_that_is_listed_twice_claims_no_one_place():
    net = Stack([nn.Linear(4, 4)] * 2)
    assert not any(title.startswith("layers.") for title in cards(net(mt.ones((2, 4))).sum()))


def test_a_formula_keeps_the_detach_that_is_written_into_it():
    z, code = leaf(np.ones(3)), leaf(np.arange(3.0))
    through = z + (code - z).detach()
    commit = (z - code.detach()) ** 2
    held = code.detach()
    loss = through * commit * held
    shown = cards(loss)
    assert shown["through"].startswith("z + (code − z).detach()")
    assert shown["commit"].startswith("(z − code.detach())²")
    assert shown["loss"].startswith("through × commit × held ")


def test_a_matrix_product_before_a_product_keeps_its_brackets():
    alpha, A, B = leaf(np.ones(3)), leaf(np.eye(3)), leaf(np.ones((3, 6)))
    first = (alpha @ A) * B[:, 0]
    for seen in range(6):
        alpha = (alpha @ A) * B[:, seen]
    assert cards(first)["first"].startswith("(alpha @ A) × B[:, 0]")
    assert cards(alpha)["alpha × 6"].startswith("(alpha @ A) × B[:, seen]")


def test_a_long_formula_breaks_between_its_terms():
    policy_loss, value_loss, entropy = leaf(1.0), leaf(2.0), leaf(3.0)
    loss = policy_loss + 0.5 * value_loss - 0.01 * entropy
    *_, card = groups(mt.draw(loss, view="overview"), "card")
    assert lines(card)[1:4] == ["policy_loss", "+ 0.5 × value_loss", "− 0.01 × entropy"]


def test_a_series_gives_a_peak_between_its_ends():
    h = leaf(1.0)
    for factor in (3, 0.25, 0.5, 4, 2):  # each turn's gradient is the product of those after it
        h = h * factor
    assert "grad 1 … 8 … 1" in cards(h)["h × 5"]


def test_a_card_says_when_a_second_derivative_only_passes_through_it():
    k, x = leaf(3.0), leaf(2.0)
    energy = k * x**2
    force = mt.grad(energy, x, create_graph=True)
    loss = force**2 + 5 * energy
    shown = cards(loss)
    assert shown["energy"].endswith("grad 5 ← passes through")
    assert shown["k"].endswith("grad 116")  # 8kx² + 5x²
    assert [title for title, text in shown.items() if "passes" in text] == ["energy"]


def test_a_nameless_result_does_not_borrow_the_letter_of_a_variable():
    v = leaf(2.0)
    height = mt.sin(v * v)
    headings = [lines(node)[0] for node in groups(mt.draw(height), "node")]
    assert headings == ["v", "u₁ = v × v", "height = sin(u₁)"]


def test_a_cell_hands_on_its_state_under_the_names_that_the_loop_gives():
    cell, h, c, outs = nn.LSTMCell(4, 8), mt.zeros((2, 8)), mt.zeros((2, 8)), []
    for x in mt.ones((6, 2, 4)):
        h, c = cell(x, (h, c))
        outs.append(h)
        c = 0.5 * c
    picture = mt.draw(mt.stack(outs).sum(), 1, view="overview", open="h, c.2")
    assert sorted(lines(oval)[0] for oval in groups(picture, "card", "round")) == ["c", "h", "x"]


def test_layers_in_a_plain_list_go_by_their_places_though_the_loop_left_one_behind():
    layers, h = [nn.Linear(4, 4), nn.Linear(4, 4)], mt.ones((2, 4))
    for layer in layers:
        h = mt.relu(layer(h))
    loss = h.sum()
    assert [title for title in cards(loss) if "[" in title] == ["layers[0]", "layers[1]"]


def test_only_a_softmax_along_the_last_axis_goes_without_its_axis():
    x = leaf(np.ones((3, 3)))
    rows, columns, running = mt.softmax(x, axis=1), mt.softmax(x, axis=0), mt.cumsum(x, axis=-1)
    shown = cards(rows + columns + running)
    assert shown["rows"].startswith("softmax(x) ")
    assert shown["columns"].startswith("softmax(x, axis=0) ")
    assert shown["running"].startswith("cumsum(x, axis=1) ")


def opened(result, path):
    """The text of each card that is no oval, and the titles of the ovals."""
    picture = mt.draw(result, 1, view="overview", open=path)
    ovals = [lines(oval)[0] for oval in groups(picture, "card", "round")]
    boxes = (lines(card) for card in groups(picture, "card") if "round" not in card.get("class"))
    return {title: " ".join(rest) for title, *rest in boxes}, sorted(ovals)


def test_a_recurrent_cell_opens_into_its_gates():
    lstm, gru, xs = nn.LSTMCell(4, 8), nn.GRUCell(4, 8), leaf(np.ones((6, 2, 4)))
    h = c = state = mt.zeros((2, 8))
    for t in range(6):
        h, c = lstm(xs[t], (h, c))
    for t in range(6):
        state = gru(xs[t], state)
    loss = (h * state).sum()
    shown, _ = opened(loss, "h, c.3")
    assert shown["gates"].startswith("linear(xs[3], weight_ih, bias_ih) + linear(h, weight_hh,")
    assert shown["forget_gate"].startswith("sigmoid(gates[:, 8:16])")
    assert shown["c"].startswith("forget_gate × c + input_gate × new")
    assert shown["h"].startswith("output_gate × tanh(c)")
    shown, _ = opened(loss, "state × 6")  # the title as it is printed
    assert shown["state"].startswith("(1 − update) × new + update × ")


def test_a_step_of_attention_gives_the_gradient_of_its_own_slice():
    mt.manual_seed(0)
    attend, x = nn.MultiheadAttention(4, 2, bias=False), mt.randn(3, 4)
    mixed, _ = attend(x, x, x)
    squares = mixed**2
    shifted = squares + x
    loss = shifted.sum()
    slope = mt.grad(loss, attend.in_proj_weight, retain_graph=True).numpy()[8:]
    size = float(opened(loss, "mixed")[0]["v"].rpartition("to weights ")[2])
    assert size == pytest.approx(np.sqrt(np.mean(slope**2)), rel=0.05)


def log_normal(x, sigma):
    z = x / sigma
    return -(z**2) - mt.log(sigma)


def test_an_open_function_calls_its_inputs_by_its_own_parameters():
    data, log_sigma = leaf(np.ones(5)), leaf(np.zeros(5))
    spreads = [mt.exp(log_sigma)]
    first = log_normal(data, spreads.pop())
    second = log_normal(first, data)
    loss = second.sum()
    shown, ovals = opened(loss, "first")
    assert ovals == ["sigma", "x"] and shown["z"].startswith("x / sigma")


def test_a_layer_called_mean_is_no_average():
    class Encoder(nn.Module):
        def __init__(self):
            self.mean = nn.Linear(4, 2)

        def forward(self, h):
            mu = self.mean(h)
            return mt.tanh(mu) * mu

    assert cards(Encoder()(mt.ones((3, 4))))["mu"].startswith("self.mean(h)")


def test_a_card_counts_the_findings_that_it_has_no_room_for():
    mt.manual_seed(0)
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)) for _ in range(4)))
    loss = mt.tanh(blocks(mt.randn(8, 4))).prod()
    assert cards(loss)["blocks × 4"].endswith("and 3 more")  # one bias in each block


def test_a_base_keeps_its_own_name_after_an_update_through_a_view():
    def program(x):
        table = x * 2
        flat = table.reshape(6)
        flat += 1
        total = flat * table.sum()
        return total.sum()

    assert cards(program(leaf(np.ones((2, 3)))))["total"].startswith("flat × sum(table) ")


def test_updates_through_views_add_no_turns_to_a_loop():
    def program(x):
        table = x * 2
        for row in table.reshape(7, 2):
            row -= 1
        return table.sum()

    assert "table × 7" in cards(program(leaf(np.ones(14))))
