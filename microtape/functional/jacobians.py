"""A Jacobian, column by column in forward mode or row by row in reverse mode."""

from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.functional.call import Call, pull_back
from microtape.functional.forward import Direction, Tangents, swept
from microtape.functional.history import history_since
from microtape.functional.trees import with_tips
from microtape.ops import stack
from microtape.ops.tensors import value_of


def unit(like: Tensor, element: int) -> np.ndarray:
    seed = np.zeros(like.shape)
    seed.flat[element] = 1
    return seed


def no_block(y: Tensor, x: Tensor) -> Tensor:
    return Tensor(np.zeros(y.shape + x.shape, x.dtype))


def check_real(call: Call) -> None:
    if any(x.dtype.kind == "c" for x in call.inputs):
        raise TypeError(
            f"{call.name} needs real arguments: a complex number can move in two directions, so "
            "one slope may not describe it. Pass its real and imaginary parts, or use jvp or vjp."
        )


def by_rows(call: Call) -> Any:
    check_real(call)
    return with_tips(
        call.result, [with_tips(call.argument, rows_of(y, call)) for y in call.outputs]
    )


def rows_of(y: Tensor, call: Call) -> list[Tensor]:
    """The Jacobian of one output for each input. Seeding one element with 1 gives one row."""
    if y.size == 0:
        return [no_block(y, x) for x in call.inputs]
    rows = [row_of(y, unit(y, element), call) for element in range(y.size)]
    return [
        stack(block).reshape(y.shape + x.shape)
        for x, block in zip(call.inputs, zip(*rows, strict=True), strict=True)
    ]


def row_of(y: Tensor, seed: np.ndarray, call: Call) -> list[Tensor]:
    row = pull_back([y], [seed], call.inputs, call.tracked)
    if y.dtype.kind != "c":
        return row
    imaginary = pull_back([y], [1j * seed], call.inputs, call.tracked)
    return [a + 1j * b for a, b in zip(row, imaginary, strict=True)]


def unit_directions(call: Call) -> list[Direction]:
    """Moving one element of one input, at speed 1, gives one column."""
    check_real(call)
    return [
        [unit(x, element) if other is x else None for other in call.inputs]
        for x in call.inputs
        for element in range(x.size)
    ]


def from_columns(call: Call, tangents: Tangents) -> Any:
    def blocks(y: Tensor, columns: list[Tensor]) -> Any:
        found, start = [], 0
        for x in call.inputs:
            own, start = columns[start : start + x.size], start + x.size
            block = stack(own, -1).reshape(y.shape + x.shape) if own else no_block(y, x)
            dtype = np.result_type(x.dtype, 1j) if y.dtype.kind == "c" else x.dtype
            found.append(block if block.dtype == dtype else block.astype(dtype))
        return with_tips(call.argument, found)

    return with_tips(call.result, map(blocks, call.outputs, tangents))


def by_fewer_passes(call: Call) -> Any:
    """Only now is the size of the result known, so forward passes run over the recorded graph."""
    if sum(x.size for x in call.inputs) < sum(y.size for y in call.outputs) and modes_agree(call):
        columns = []
        for direction in unit_directions(call):
            column = swept(call.inputs, direction, call.outputs, call.tracked)
            # An infinite slope times a zero tangent is NaN, where reverse mode may mask it out.
            if column is None or not all(np.isfinite(value_of(part)).all() for part in column):
                return by_rows(call)
            columns.append(column)
        return from_columns(call, [[each[i] for each in columns] for i in range(len(call.outputs))])
    return by_rows(call)


def modes_agree(call: Call) -> bool:
    """A hook may change a gradient, and forward mode would not call it."""
    history = history_since(call.inputs, [y._node for y in call.outputs])
    nodes = [*history, *(x._node for x in call.inputs)]
    return not any(node.account is not None and node.account.hooks for node in nodes)
