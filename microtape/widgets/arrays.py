"""An array as the browser gets it: its numbers if they are few, or else a small heatmap."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape.graph.numbers import number, shape_text

MAX_TABLE = (8, 8)  # rows and columns written as numbers
MAX_HEATMAP = (32, 64)  # rows and columns of cells
LEVELS = 127  # of colour on each side of zero
NOT_FINITE = -128
FREED = "Freed by a backward pass. To keep it, pass retain_graph=True or use mt.record()."


def describe_array(value: NDArray[Any] | None, shape: tuple[int, ...]) -> dict[str, Any]:
    if value is None or value.size == 0:
        return {"shape": shape, "missing": FREED if value is None else "An empty array."}
    if value.ndim == 0:
        return {"shape": shape, **numbers_of(value, digits=6)}

    rows = value.reshape(-1, value.shape[-1]).astype(float, copy=False)
    cells = shrunk(rows)
    is_finite = np.isfinite(cells)
    largest = np.abs(cells[is_finite]).max(initial=0)
    levels = np.where(is_finite, np.rint(cells / (largest or 1) * LEVELS), NOT_FINITE)
    is_table = rows.shape[0] <= MAX_TABLE[0] and rows.shape[1] <= MAX_TABLE[1]
    remarks = [] if is_table else [statistics(rows)]
    if value.ndim > 2:
        remarks.append(f"Its {shape_text(shape)} numbers are laid out as {shape_text(rows.shape)}.")
    if cells.shape != rows.shape:
        remarks.append("Each cell shows the largest of the numbers that it covers.")
    return {
        "shape": shape,
        "columns": cells.shape[1],
        "levels": base64.b64encode(levels.astype(np.int8).tobytes()).decode(),
        "largest": number(largest, 3),
        "remark": " ".join(remarks),
        **(numbers_of(value, digits=4) if is_table else {"numbers": [exact(rows[0, 0])]}),
    }


def numbers_of(value: NDArray[Any], digits: int) -> dict[str, list[str]]:
    items = value.ravel().tolist()
    return {"texts": [number(item, digits) for item in items], "numbers": list(map(exact, items))}


def exact(item: float) -> str:
    """For the quiz. It is text that JavaScript can read, since JSON has no NaN."""
    return repr(float(item)).replace("inf", "Infinity")


def shrunk(rows: NDArray[Any]) -> NDArray[Any]:
    """Each patch's number of largest size. A mean would hide an outlier, and sampling a NaN."""
    high = low = rows
    for axis, limit in enumerate(MAX_HEATMAP):
        if rows.shape[axis] > limit:
            starts = np.arange(limit) * rows.shape[axis] // limit
            high = np.maximum.reduceat(high, starts, axis)
            low = np.minimum.reduceat(low, starts, axis)
    return np.where(-low > high, low, high)


def statistics(rows: NDArray[Any]) -> str:
    finite = rows[np.isfinite(rows)]
    sentences = []
    if finite.size:
        low, high, mean = finite.min(), finite.max(), (finite / finite.size).sum()
        sentences.append(f"{number(low, 3)} to {number(high, 3)}, mean {number(mean, 3)}.")
    if finite.size < rows.size:
        sentences.append(f"NaN or infinite: {rows.size - finite.size:,}, shown in purple.")
    return " ".join(sentences)


def typical_size(value: NDArray[Any] | None) -> float:
    """The mean size of an array's finite numbers, or 0 if there are none."""
    if value is None:
        return 0.0
    finite = np.abs(value[np.isfinite(value)], dtype=float)
    return float((finite / max(finite.size, 1)).sum())
