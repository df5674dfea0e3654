"""Losses that do not measure, or do not pass back, what they were meant to."""

import math

import numpy as np
import scipy.linalg

import microtape as mt
from microtape import nn
from tests.helpers import leaf
from tests.reports.corpus.marks import bug, class_data, line_data, mlp


@bug("broadcast", at="errors =")
def column_of_predictions_minus_vector(fixed):
    model, (x, y) = nn.Linear(2, 1), line_data()
    predictions = model(x).ravel() if fixed else model(x)
    errors = predictions - y
    return mt.diagnose((errors**2).mean())


@bug("broadcast")
def trained_on_a_column_of_targets(fixed):
    w, (x, y) = leaf([0.0, 0.0]), line_data()
    targets = y if fixed else y.reshape(-1, 1)
    for _ in range(30):
        w.zero_grad()
        loss = abs(x @ w - targets).sum() / len(x)
        loss.backward()
        w.data -= 0.1 * w.grad
    return mt.diagnose(loss)


@bug("broadcast")
def hand_written_binary_cross_entropy(fixed):
    model, (x, y) = mlp(2, 8, 1), line_data()
    labels = (y > 0).astype(float)
    p = mt.sigmoid(model(x))
    p = p.ravel() if fixed else p
    return mt.diagnose(-(labels * mt.log(p) + (1 - labels) * mt.log(1 - p)).mean())


@bug("broadcast")
def policy_gradient_with_a_column_of_returns(fixed):
    policy, (states, actions) = mlp(4, 8, 3), class_data()
    returns = mt.randn(24) if fixed else mt.randn(24, 1)
    chosen = mt.log_softmax(policy(states))[np.arange(24), actions]
    return mt.diagnose(-(chosen * returns).mean())


@bug("double_softmax")
def softmax_as_the_last_layer(fixed):
    x, labels = class_data()
    model = nn.Sequential(mlp(4, 8, 3), *([] if fixed else [nn.Softmax()]))
    loss = mt.cross_entropy(model(x), labels)
    loss.backward()
    return mt.diagnose(loss)


@bug("double_softmax", at="mt.sigmoid")
def sigmoid_before_a_loss_with_logits(fixed):
    model, (x, y) = mlp(2, 8, 1), line_data()
    out = model(x) if fixed else mt.sigmoid(model(x))
    return mt.diagnose(mt.binary_cross_entropy_with_logits(out.ravel(), y > 0))


@bug("double_softmax")
def own_softmax_before_cross_entropy(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    out = model(x)
    if not fixed:
        out = mt.exp(out) / mt.exp(out).sum(axis=1, keepdims=True)
    return mt.diagnose(mt.cross_entropy(out, labels))


@bug("no_create_graph", at="mt.grad")
def gradient_penalty_of_a_critic(fixed):
    critic, real, fake = mlp(2, 8, 1), mt.randn(16, 2), mt.randn(16, 2)
    mix = ((real + fake) / 2).requires_grad_()
    slope = mt.grad(critic(mix).sum(), mix, create_graph=fixed)
    penalty = ((mt.linalg.norm(slope, axis=1) - 1) ** 2).mean()
    loss = critic(fake).mean() - critic(real).mean() + 10 * penalty
    loss.backward()
    return mt.diagnose(loss)


@bug("no_create_graph", at="u_x =")
def residual_of_a_differential_equation(fixed):
    net, x = mlp(1, 8, 1), mt.rand(20, 1, requires_grad=True)
    u = net(x)
    u_x = mt.grad(u.sum(), x, retain_graph=True, create_graph=fixed)
    return mt.diagnose(((u_x + u) ** 2).mean())


@bug("no_create_graph")
def forces_from_an_energy(fixed):
    energy, positions = mlp(3, 8, 1), mt.randn(10, 3, requires_grad=True)
    forces = -mt.grad(energy(positions).sum(), positions, create_graph=fixed)
    return mt.diagnose(mt.mse_loss(forces, mt.randn(10, 3)))


@bug("piecewise_linear")
def second_derivative_of_a_relu_network(fixed):
    net = mlp(1, 16, 1, activation=nn.Tanh if fixed else nn.ReLU)
    x = mt.rand(20, 1, requires_grad=True)
    u = net(x)
    u_x = mt.grad(u.sum(), x, create_graph=True)
    u_xx = mt.grad(u_x.sum(), x, create_graph=True)
    return mt.diagnose(((u_xx + u - mt.sin(x)) ** 2).mean())


@bug("piecewise_linear")
def curvature_through_leaky_relu(fixed):
    net = mlp(1, 16, 1, activation=nn.Softplus if fixed else nn.LeakyReLU)
    x = mt.rand(20, 1, requires_grad=True)
    slope = mt.grad(net(x).sum(), x, create_graph=True)
    bend = mt.grad(slope.sum(), x, create_graph=True)
    return mt.diagnose(((bend - 1) ** 2).mean())


@bug("cancels")
def softmax_over_one_output(fixed):
    model, (x, y) = mlp(2, 8, 1), line_data()
    p = (mt.sigmoid if fixed else mt.softmax)(model(x))
    return mt.diagnose(mt.mse_loss(p.ravel(), (y > 0).astype(float)))


@bug("cancels", at="centred =")
def bias_before_batch_normalisation(fixed):
    w, bias, (x, labels) = mt.randn(4, 3, requires_grad=True), leaf(np.zeros(3)), class_data()
    h = x @ w if fixed else x @ w + bias
    centred = h - h.mean(axis=0)
    return mt.diagnose(mt.cross_entropy(centred / mt.sqrt(h.var(axis=0) + 1e-5), labels))


@bug("cancels")
def mean_of_all_probabilities(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    p = mt.softmax(model(x))
    return mt.diagnose(-(p[np.arange(24), labels] if fixed else p).mean())


@bug("zero_gradient_op", at="argmax")
def loss_of_the_predicted_class(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    if fixed:
        return mt.diagnose(mt.cross_entropy(model(x), labels))
    guesses = model(x).argmax(axis=1)
    return mt.diagnose(((guesses - labels) ** 2).mean())


@bug("zero_gradient_op", at="used =")
def counting_weights_as_a_penalty(fixed):
    w, (x, y) = leaf([1.0, 0.5]), line_data()
    used = mt.sigmoid(abs(w) - 0.1) if fixed else abs(w) > 0.1
    return mt.diagnose(mt.mse_loss(x @ w, y) + 0.1 * used.sum())


@bug("zero_gradient_op")
def rounding_the_prediction(fixed):
    model, (x, y) = nn.Linear(2, 1), line_data()
    out = model(x).ravel()
    return mt.diagnose(mt.mse_loss(out + (out.round() - out).detach() if fixed else out.round(), y))


@bug("left_graph", at=".item()")
def penalty_added_as_a_number(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    size = (model.weight**2).sum()
    penalty = size if fixed else size.item()
    return mt.diagnose(mt.cross_entropy(model(x), labels) + 0.01 * penalty)


@bug("left_graph", at="kernel.numpy")
def gaussian_process_with_numpys_inverse(fixed):
    length, x = leaf(0.7), np.linspace(0, 1, 5)
    y = np.sin(3 * x)
    kernel = mt.exp(-((x[:, None] - x) ** 2) / length) + 0.1 * np.eye(5)
    inverse = mt.linalg.inv(kernel) if fixed else np.linalg.inv(kernel.numpy())
    return mt.diagnose(y @ inverse @ y + mt.linalg.slogdet(kernel)[1])


@bug("left_graph", at="scipy")
def solving_with_scipy(fixed):
    matrix, b = leaf([[2.0, 0.3], [0.3, 1.0]]), np.array([1.0, 2.0])
    solution = mt.linalg.solve(matrix, b) if fixed else scipy.linalg.solve(matrix.numpy(), b)
    return mt.diagnose(((matrix[0] * solution) ** 2).sum())


@bug("left_graph", at="math.exp")
def math_in_a_formula(fixed):
    rate, t = leaf(0.5), 2.0
    decay = mt.exp(-rate * t) if fixed else math.exp(-rate * t)
    return mt.diagnose((rate * decay - 0.3) ** 2)


@bug("left_graph", at="mt.tensor")
def loss_wrapped_in_a_new_tensor(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    loss = mt.cross_entropy(model(x), labels)
    if not fixed:
        loss = mt.tensor(loss.item(), requires_grad=True)
    loss.backward()
    return mt.diagnose(loss)


@bug("no_grad")
def penalty_under_no_grad(fixed):
    model, (x, labels) = nn.Linear(4, 3), class_data()
    with mt.enable_grad() if fixed else mt.no_grad():
        penalty = abs(model.weight).sum()
    return mt.diagnose(mt.cross_entropy(model(x), labels) + 0.01 * penalty)
