"""Checking a state dict against a model, before anything in the model changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtape._engine import Tensor


def checked_state(model: str, wanted: Mapping[str, Tensor], state: Any) -> dict[str, Any]:
    """An array for each tensor, in its shape and dtype, or one error that lists every misfit."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict of arrays, not {type(state).__name__}. "
            'Pass other_model.state_dict(), or np.load("weights.npz").'
        )
    problems = []
    if missing := [path for path in wanted if path not in state]:
        problems.append(f"It lacks {', '.join(map(repr, missing))}.")
    if unexpected := [path for path in state if path not in wanted]:
        problems.append(f"The model has no {', '.join(map(repr, unexpected))}.")
    if "arr_0" in unexpected:
        problems.append("Save with two stars: np.savez(file, **model.state_dict()).")
    arrays = {}
    for path, tensor in wanted.items():
        if path not in state:
            continue
        try:
            given = state[path]
            array = Tensor(given._node.value if isinstance(given, Tensor) else given).numpy()
            arrays[path] = array.astype(tensor.dtype, casting="same_kind")
        except (TypeError, ValueError) as error:
            problems.append(f"{path!r} cannot be read as {tensor.dtype}: {error}")
            continue
        if np.shape(array) != tensor.shape:
            problems.append(f"{path!r} has shape {array.shape}, but must have {tensor.shape}.")
    if problems:
        raise ValueError(
            f"The state dict does not fit this {model}, so nothing was loaded. "
            + " ".join(problems)
            + " Build the model as it was when the state was saved."
            + " To keep its own values for what is missing, load {**model.state_dict(), **state}."
            * bool(missing)
        )
    return arrays
