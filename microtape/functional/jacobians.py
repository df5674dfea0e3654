"""A Jacobian, column by column in forward mode or row by row in reverse mode."""

from itertools import islice
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.functional.call import Call, pull_back
from microtape.functional.complex_slopes import from_gradients, from_tangents
from microtape.functional.forward import Direction, Tangents, swept
from microtape.functional.history import history_since
from microtape.functional.trees import with_tips
from microtape.ops import stack
from microtape.ops.tensors import is_complex, value_of


def unit(like: Tensor, element: int) -> np.ndarray:
    seed = np.zeros(like.shape)
    seed.flat[element] = 1
    return seed


def speeds_for(x: Tensor) -> tuple[complex, ...]:
    """Each part of a complex number takes a pass."""
    return (1.0, 1j) if is_complex(x) else (1.0,)


def passes_for(tensors: list[Tensor]) -> int:
    return sum(x.size * len(speeds_for(x)) for x in tensors)


def dtype_of_block(y: Tensor, x: Tensor) -> np.dtype[Any]:
    return np.result_type(x.dtype, 1j) if is_complex(y) else x.dtype


def no_block(y: Tensor, x: Tensor) -> Tensor:
    return Tensor(np.zeros(y.shape + x.shape, dtype_of_block(y, x)))


def by_rows(call: Call) -> Any:
    return with_tips(
        call.result, [with_tips(call.argument, rows_of(y, call)) for y in call.outputs]
    )


def rows_of(y: Tensor, call: Call) -> list[Tensor]:
    """The Jacobian of one output for each input. Seeding one element with 1 gives one row."""
    if y.size == 0:
        return [no_block(y, x) for x in call.inputs]
    rows = [pull_back([y], [unit(y, i)], call.inputs, call.tracked) for i in range(y.size)]
    if is_complex(y):
        rows = [with_imaginary_part(row, y, i, call) for i, row in enumerate(rows)]
    return [
        stack(block).reshape(y.shape + x.shape)
        for x, block in zip(call.inputs, zip(*rows, strict=True), strict=True)
    ]


def with_imaginary_part(row: list[Tensor], y: Tensor, element: int, call: Call) -> list[Tensor]:
    imaginary = pull_back([y], [1j * unit(y, element)], call.inputs, call.tracked)
    return [from_gradients(call.name, *pair) for pair in zip(row, imaginary, strict=True)]


def unit_directions(call: Call) -> list[Direction]:
    """Moving one element of one input, at speed 1, gives one column."""
    return [
        [np.asarray(speed * unit(x, element)) if other is x else None for other in call.inputs]
        for x in call.inputs
        for speed in speeds_for(x)
        for element in range(x.size)
    ]


def from_columns(call: Call, tangents: Tangents) -> Any:
    def blocks(y: Tensor, columns: list[Tensor]) -> Any:
        found, remaining = [], iter(columns)
        for x in call.inputs:
            if not x.size:
                found.append(no_block(y, x))
                continue
            parts = [stack(list(islice(remaining, x.size)), -1) for _ in speeds_for(x)]
            block = from_tangents(call.name, *parts) if is_complex(x) else parts[0]
            block, dtype = block.reshape(y.shape + x.shape), dtype_of_block(y, x)
            found.append(block if block.dtype == dtype else block.astype(dtype))
        return with_tips(call.argument, found)

    return with_tips(call.result, map(blocks, call.outputs, tangents))


def by_fewer_passes(call: Call) -> Any:
    """Only now is the size of the result known, so forward passes run over the recorded graph."""
    if passes_for(call.inputs) >= passes_for(call.outputs):
        return by_rows(call)
    nodes = history_since(call.inputs, [y._node for y in call.outputs])
    nodes += [x._node for x in call.inputs]
    if any(node.accumulator is not None and node.accumulator.hooks for node in nodes):
        return by_rows(call)  # they may change a gradient, and forward mode would not call them
    columns = []
    for direction in unit_directions(call):
        column = swept(call.inputs, direction, call.outputs, call.tracked)
        # An infinite slope times a zero tangent is NaN, where reverse mode may mask it out.
        if column is None or not all(np.isfinite(value_of(part)).all() for part in column):
            return by_rows(call)
        columns.append(column)
    return from_columns(call, [[each[i] for each in columns] for i in range(len(call.outputs))])
