"""Activation functions as modules, for use in Sequential."""

from typing import Any

from microtape import ops
from microtape._engine import Tensor
from microtape.nn.module import Module


class Activation(Module):
    def __init__(self, *args: Any, **options: Any) -> None:
        if args or options:
            name = type(self).__name__
            raise TypeError(
                f"nn.{name} takes no arguments{''.join(f', not even {key}' for key in options)}: "
                f"it makes a layer, to call later. For a value now, write mt.{name.lower()}(x)."
            )


class ReLU(Activation):
    """`mt.relu` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return ops.relu(x)


class Sigmoid(Activation):
    """`mt.sigmoid` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Activation):
    """`mt.tanh` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return ops.tanh(x)


class Softplus(Activation):
    """`mt.softplus` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return ops.softplus(x)


class LeakyReLU(Module):
    """`mt.leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Tensor:
        return ops.leaky_relu(x, self.negative_slope)

    def _settings(self) -> str:
        return f"negative_slope={self.negative_slope}"


class GELU(Module):
    """`mt.gelu` as a layer."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Tensor:
        return ops.gelu(x, self.approximate)

    def _settings(self) -> str:
        return f"approximate={self.approximate!r}"


class AlongAxis(Module):
    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def _settings(self) -> str:
        return f"dim={self.dim}"


class Softmax(AlongAxis):
    """`mt.softmax` along the axis `dim`, as a layer. Leave it out before `mt.cross_entropy`."""

    def forward(self, x: Any) -> Tensor:
        return ops.softmax(x, self.dim)


class LogSoftmax(AlongAxis):
    """`mt.log_softmax` along the axis `dim`, as a layer."""

    def forward(self, x: Any) -> Tensor:
        return ops.log_softmax(x, self.dim)
