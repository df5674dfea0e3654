"""Recurrent cells. Each computes one time step; the loop over time is the user's."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from microtape._engine import Tensor
from microtape.nn.layers import affine, check_bias, count, name_steps
from microtape.nn.module import Module, Parameter
from microtape.ops import relu, sigmoid, split, tanh
from microtape.ops.sampling import generator
from microtape.ops.tensors import as_tensor


class Cell(Module):
    _gates: int  # their weights are stacked along the first axis

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: DTypeLike = float
    ) -> None:
        self.input_size = count(self, "input_size", input_size)
        self.hidden_size = count(self, "hidden_size", hidden_size)
        check_bias(bias)
        bound = self.hidden_size**-0.5

        def drawn(*columns: int) -> Parameter:
            shape = (self._gates * self.hidden_size, *columns)
            return Parameter(generator().uniform(-bound, bound, shape), dtype=dtype)

        self.weight_ih, self.weight_hh = drawn(input_size), drawn(hidden_size)
        self.bias_ih = drawn() if bias else None
        self.bias_hh = drawn() if bias else None

    def _checked(self, input: Any, *states: Any) -> list[Tensor]:
        """The input and the states as tensors. A state of None is zeros."""
        x = as_tensor(input)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{self!r} takes one time step, of shape (batch, {self.input_size}) or "
                f"({self.input_size},), but got {x._node}. Loop over a sequence, as in "
                "`for x in sequence: state = cell(x, state)`."
            )
        shape = (*x.shape[:-1], self.hidden_size)
        tensors = [x]
        for name, state in zip(("h0", "c0"), states, strict=False):
            if state is None:
                state = Tensor(np.zeros(shape, self.weight_hh.dtype), name=name)
            h = as_tensor(state)
            if h.shape != shape:
                raise ValueError(
                    f"For the input {x._node}, {self!r} needs a state of shape {shape}, but got "
                    f"{h._node}. Start each batch from None, which stands for zeros."
                )
            tensors.append(h)
        return tensors

    def _terms(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        return affine(x, self.weight_ih, self.bias_ih), affine(h, self.weight_hh, self.bias_hh)

    def _settings(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ", bias=False" * (self.bias_ih is None)


class RNNCell(Cell):
    """One step of a plain recurrent network: `h = cell(x, h)` is tanh(W x + U h + b)."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: DTypeLike = float,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity of RNNCell is "tanh" or "relu", not {nonlinearity!r}.')
        super().__init__(input_size, hidden_size, bias, dtype=dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        from_input, from_state = self._terms(*self._checked(input, hx))
        return (tanh if self.nonlinearity == "tanh" else relu)(from_input + from_state)

    def _settings(self) -> str:
        return super()._settings() + ", nonlinearity='relu'" * (self.nonlinearity == "relu")


class GRUCell(Cell):
    """One step of a gated recurrent unit: `h = cell(x, h)`. Its gates are reset, update and new."""

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        x, h = self._checked(input, hx)
        from_input, from_state = self._terms(x, h)
        x_reset, x_update, x_new = split(from_input, 3, axis=-1)
        h_reset, h_update, h_new = split(from_state, 3, axis=-1)
        reset = sigmoid(x_reset + h_reset)
        update = sigmoid(x_update + h_update)
        new = tanh(x_new + reset * h_new)
        name_steps(
            from_input=from_input, from_state=from_state, reset=reset, update=update, new=new
        )
        return (1 - update) * new + update * h


class LSTMCell(Cell):
    """One step of an LSTM: `h, c = cell(x, (h, c))`. Its gates are input, forget, new, output."""

    _gates = 4

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Tensor]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(
                f"The state of {self!r} is a pair, not {type(hx).__name__}. "
                "Write h, c = cell(x, (h, c))."
            )
        x, h, c = self._checked(input, *(hx or (None, None)))
        from_input, from_state = self._terms(x, h)
        gates = from_input + from_state
        name_steps(gates=gates)
        i, f, g, o = split(gates, 4, axis=-1)
        input_gate, forget_gate, new, output_gate = sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)
        name_steps(input_gate=input_gate, forget_gate=forget_gate, new=new, output_gate=output_gate)
        c = forget_gate * c + input_gate * new
        return output_gate * tanh(c), c
