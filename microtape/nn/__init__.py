"""Layers for neural networks, with PyTorch's names and weight layouts.

>>> model = mt.nn.Sequential(mt.nn.Linear(4, 8), mt.nn.ReLU(), mt.nn.Linear(8, 3))
>>> model(np.zeros((5, 4))).shape
(5, 3)
"""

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
from microtape.nn.attention import MultiheadAttention
from microtape.nn.batch_norm import BatchNorm1d, BatchNorm2d
from microtape.nn.layers import Conv2d, Embedding, LayerNorm, Linear
from microtape.nn.module import Module, Parameter, Sequential
from microtape.nn.recurrent import GRUCell, LSTMCell, RNNCell
from microtape.nn.weightless import AvgPool2d, Dropout, Flatten, MaxPool2d
from microtape.ops.translations import translating

__all__ = [
    "GELU",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MaxPool2d",
    "Module",
    "MultiheadAttention",
    "Parameter",
    "RNNCell",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]
__getattr__ = translating("nn")
