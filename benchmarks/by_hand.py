"""Forward and backward passes written out in NumPy: what an autograd costs is measured on these."""

from itertools import pairwise
from typing import Any

import numpy as np


def chain(start: Any, w: Any, steps: int) -> list[Any]:
    states = [start]
    for _ in range(steps):
        states.append(np.tanh(states[-1] * w + 0.1))
    gradient, dw = np.ones_like(start), np.zeros_like(w)
    for step in range(steps, 0, -1):
        gradient = gradient * (1 - states[step] * states[step])
        dw += gradient * states[step - 1]
        gradient = gradient * w
    return [gradient, dw]


def mlp(parameters: list[Any], inputs: Any, labels: Any) -> list[Any]:
    weights, biases = parameters[::2], parameters[1::2]
    layers = [inputs]
    for w, b in zip(weights[:-1], biases[:-1], strict=True):
        layers.append(np.maximum(layers[-1] @ w + b, 0))
    logits = layers[-1] @ weights[-1] + biases[-1]
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    rows = np.arange(len(labels))
    log_probabilities[rows, labels].mean()  # the loss itself, which the others compute too

    gradient = np.exp(log_probabilities)
    gradient[rows, labels] -= 1
    gradient /= len(labels)
    gradients: list[Any] = []
    for w in reversed(weights):
        layer = layers.pop()
        gradients = [layer.T @ gradient, gradient.sum(axis=0), *gradients]
        if layers:
            gradient = (gradient @ w.T) * (layer > 0)
    return gradients


def mlp_problem(batch: int, widths: list[int]) -> tuple[list[Any], Any, Any]:
    """Parameters, inputs and labels."""
    rng = np.random.default_rng(0)
    parameters = []
    for fan_in, fan_out in pairwise(widths):
        parameters += [rng.normal(size=(fan_in, fan_out)) / fan_in**0.5, rng.normal(size=fan_out)]
    return parameters, rng.normal(size=(batch, widths[0])), rng.integers(widths[-1], size=batch)
