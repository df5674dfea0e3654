"""Small programs with snapshots of their overviews. Each returns a result, and a card to open."""

from functools import wraps

import numpy as np

import microtape as mt
from microtape import nn
from tests.helpers import leaf

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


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


@program
def arguments_that_change_the_sense_are_kept():
    u = leaf(np.ones((4, 4)))
    slope = mt.roll(u, -1) - mt.roll(u, 1)
    rows = u / u.sum(1, keepdims=True)
    picked = mt.einsum("ij,ij->i", slope, rows)
    size = mt.linalg.norm(picked, ord=1)
    return size, []


@program
def transposes_indexes_and_sums_keep_their_words():
    F, P, rows = mt.tensor(np.eye(2)), leaf(np.eye(2)), np.array([1, 0])
    moved = F @ P @ F.T
    terms = [moved[rows].sum(), P.sum()]
    total = sum(terms) + sum(P[i, i] ** 2 for i in range(2))
    return total, []


@program
def two_values_of_one_variable_are_told_apart():
    y = leaf(np.ones(3)) * 2
    old = y
    y = mt.relu(y)
    change = y - old
    return change, []


@program
def a_tied_weight_is_not_taken_for_its_layer():
    tok = nn.Embedding(7, 4)
    logits = mt.tanh(tok([1, 2, 3])) @ tok.weight.T
    return logits, []


@program
def a_gradient_says_which_expression_it_is_of():
    x = leaf(np.ones(3))
    g = mt.grad((x**4).sum(), x, create_graph=True)
    h = mt.grad(g[0] * g[1], x, create_graph=True)
    return (h * h).sum(), []


@program
def a_product_before_a_matrix_product_keeps_its_brackets():
    r, h, U = leaf(np.ones((4, 4))), leaf(np.ones((4, 4))), leaf(np.eye(4))
    candidate = (r * h) @ U / 2
    return candidate, []


@program
def a_nameless_array_is_quoted():
    x = leaf(np.ones((6, 2)))
    noisy = x + np.sqrt(0.125) * mt.randn(6, 2)
    return noisy, []


@program
def several_derivatives_are_each_under_their_own_name():
    a, b = leaf(2.0), leaf(3.0)
    price = a**3 * b**2
    delta, vega = mt.grad(price, [a, b], create_graph=True)
    gamma = mt.grad(delta, a, create_graph=True)
    vanna = mt.grad(delta, b, create_graph=True)
    return [delta, vega, gamma, vanna], []


@program
def arguments_by_name_are_kept():
    attend, x, padding = nn.MultiheadAttention(4, 2), leaf(np.ones((3, 4))), np.arange(3) > 1
    mixed, _ = attend(x, x, x, key_padding_mask=padding)
    scaled = mixed * 2
    shifted = scaled + x
    return shifted.sum(), []


@program
def a_formula_does_not_repeat_the_card_before_it():
    conv, pool, x = nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), mt.ones((2, 1, 6, 6))
    pooled = pool(mt.relu(conv(x)))
    return pooled.sum(), []


@program
def what_is_joined_is_a_list():
    x, t = leaf(np.ones((6, 1))), leaf(np.ones((6, 1)))
    both = mt.concatenate([x, 2 * t], axis=1)
    return both, []


@program
def an_item_of_a_tuple_does_not_take_the_name_of_the_whole():
    cell, state = nn.LSTMCell(4, 8), None
    for x in mt.ones((6, 2, 4)):
        state = cell(x, state)
    loss = state[0].sum()
    return loss, []


class Stack(nn.Module):
    def __init__(self, layers):
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = mt.relu(layer(x))
        return x


@program
def the_layers_of_a_short_loop_go_by_their_places():
    net = Stack([nn.Linear(4, 4) for _ in range(3)])
    return net(mt.ones((2, 4))).sum(), []


@program
def a_layer_that_is_listed_twice_claims_no_one_place():
    net = Stack([nn.Linear(4, 4)] * 2)
    return net(mt.ones((2, 4))).sum(), []


@program
def a_formula_keeps_the_detach_that_is_written_into_it():
    z, code = leaf(np.ones(3)), leaf(np.arange(3.0))
    through = z + (code - z).detach()
    commit = (z - code.detach()) ** 2
    held = code.detach()
    loss = through * commit * held
    return loss, []


@program
def a_matrix_product_before_a_product_keeps_its_brackets():
    alpha, A, B = leaf(np.ones(3)), leaf(np.eye(3)), leaf(np.ones((3, 6)))
    first = (alpha @ A) * B[:, 0]
    for seen in range(6):
        alpha = (alpha @ A) * B[:, seen]
    return first, []


@program
def a_long_formula_breaks_between_its_terms():
    policy_loss, value_loss, entropy = leaf(1.0), leaf(2.0), leaf(3.0)
    loss = policy_loss + 0.5 * value_loss - 0.01 * entropy
    return loss, []


@program
def a_series_gives_a_peak_between_its_ends():
    h = leaf(1.0)
    for factor in (3, 0.25, 0.5, 4, 2):  # each turn's gradient is the product of those after it
        h = h * factor
    return h, []


@program
def a_cell_hands_on_its_state_under_the_names_that_the_loop_gives():
    cell, h, c, outs = nn.LSTMCell(4, 8), mt.zeros((2, 8)), mt.zeros((2, 8)), []
    for x in mt.ones((6, 2, 4)):
        h, c = cell(x, (h, c))
        outs.append(h)
        c = 0.5 * c
    return mt.stack(outs).sum(), "h, c.2"


@program
def layers_in_a_plain_list_go_by_their_places_though_the_loop_left_one_behind():
    layers, h = [nn.Linear(4, 4), nn.Linear(4, 4)], mt.ones((2, 4))
    for layer in layers:
        h = mt.relu(layer(h))
    loss = h.sum()
    return loss, []


@program
def only_a_softmax_along_the_last_axis_goes_without_its_axis():
    x = leaf(np.ones((3, 3)))
    rows, columns, running = mt.softmax(x, axis=1), mt.softmax(x, axis=0), mt.cumsum(x, axis=-1)
    return rows + columns + running, []


@program
def a_recurrent_cell_opens_into_its_gates():
    lstm, gru, xs = nn.LSTMCell(4, 8), nn.GRUCell(4, 8), leaf(np.ones((6, 2, 4)))
    h = c = state = mt.zeros((2, 8))
    for t in range(6):
        h, c = lstm(xs[t], (h, c))
    for t in range(6):
        state = gru(xs[t], state)
    loss = (h * state).sum()
    return loss, "h, c.3"


def log_normal(x, sigma):
    z = x / sigma
    return -(z**2) - mt.log(sigma)


@program
def an_open_function_calls_its_inputs_by_its_own_parameters():
    data, log_sigma = leaf(np.ones(5)), leaf(np.zeros(5))
    spreads = [mt.exp(log_sigma)]
    first = log_normal(data, spreads.pop())
    second = log_normal(first, data)
    loss = second.sum()
    return loss, "first"


@program
def a_layer_called_mean_is_no_average():
    class Encoder(nn.Module):
        def __init__(self):
            self.mean = nn.Linear(4, 2)

        def forward(self, h):
            mu = self.mean(h)
            return mt.tanh(mu) * mu

    return Encoder()(mt.ones((3, 4))), []


@program
def a_card_counts_the_findings_that_it_has_no_room_for():
    mt.manual_seed(0)
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)) for _ in range(4)))
    loss = mt.tanh(blocks(mt.randn(8, 4))).prod()
    return loss, []


@program
def a_base_keeps_its_own_name_after_an_update_through_a_view():
    def program(x):
        table = x * 2
        flat = table.reshape(6)
        flat += 1
        total = flat * table.sum()
        return total.sum()

    return program(leaf(np.ones((2, 3)))), []


@program
def updates_through_views_add_no_turns_to_a_loop():
    def program(x):
        table = x * 2
        for row in table.reshape(7, 2):
            row -= 1
        return table.sum()

    return program(leaf(np.ones(14))), []


for loop in branching, scaling, picking, storing, adding_in_place, swapping:
    program(wraps(loop)(lambda loop=loop: (loop(leaf(np.ones(8))), [])))
