"""Layers for neural networks, with PyTorch's names and weight layouts.

>>> model = mt.nn.Sequential(mt.nn.Linear(4, 8), mt.nn.ReLU(), mt.nn.Linear(8, 3))
>>> model(np.zeros((5, 4))).shape
(5, 3)
"""

from typing import NoReturn

from microtape.nn.activations import (
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from microtape.nn.layers import Conv2d, Embedding, LayerNorm, Linear
from microtape.nn.module import Module, Parameter, Sequential
from microtape.nn.weightless import AvgPool2d, Dropout, Flatten, MaxPool2d

__all__ = [
    "GELU",
    "AvgPool2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MaxPool2d",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]

_PYTORCH_HABITS = {
    "BCEWithLogitsLoss": "Call mt.binary_cross_entropy_with_logits(logits, target).",
    "CrossEntropyLoss": "Call mt.cross_entropy(logits, labels).",
    "MSELoss": "Call mt.mse_loss(prediction, target).",
    "ModuleDict": "Use a plain dict: a Module finds the parameters in it.",
    "ModuleList": "Use a plain list: a Module finds the parameters in it.",
    "ParameterList": "Use a plain list: a Module finds the parameters in it.",
    "functional": "Those functions are in microtape itself, as in mt.relu(x).",
    "init": "Set a parameter through .data, as in layer.bias.data = 0.",
    "utils": "For clipping, use mt.optim.clip_grad_norm_.",
}


def __getattr__(name: str) -> NoReturn:
    message = f"module 'microtape.nn' has no attribute {name!r}"
    if name in _PYTORCH_HABITS:
        message += f". {_PYTORCH_HABITS[name]}"
    raise AttributeError(message, name=name)
