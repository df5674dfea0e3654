"""How each layer of a model is doing in one step: gradient, update, and units that are stuck."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtape.analysis.arrays import root_mean_square
from microtape.analysis.causes.units import TOO_MANY, stuck
from microtape.analysis.flow import Flow
from microtape.tracing.model import Array, Trace

MANY_LAYERS, TOO_MANY_LAYERS = 24, 64
LAST_PART = re.compile(r"(?<=.)(\.[^.\[]*|\[[^\[]*\])$")
FAR = 4  # ops that a bias counts as being away, so that a unit belongs to its weights

Layers = dict[str, list[str]]  # the names of each one's parameters
Series = dict[str, dict[int, float]]  # by layer, then by step


@dataclass
class History:
    """What has been measured in a run. It holds plain numbers only."""

    layers: Layers
    length: int | None  # how many steps are planned, if that is known
    losses: dict[int, float]
    gradients: Series = field(default_factory=dict)
    updates: Series = field(default_factory=dict)
    stuck: Series = field(default_factory=dict)
    steps: int = 0  # how many have begun
    failed: int | None = None  # the step with a NaN or an infinity


def layers_of(names: list[str], in_modules: Iterable[str]) -> Layers:
    """A module's weight and bias are one layer. Too many are merged, along their names."""
    owned = set(in_modules)
    layers: Layers = defaultdict(list)
    for name in names:
        layers[LAST_PART.sub("", name) if name in owned else name].append(name)
    while len(layers) > MANY_LAYERS:
        merged: Layers = defaultdict(list)
        for layer, members in layers.items():
            merged[LAST_PART.sub("", layer)] += members
        if merged.keys() == layers.keys() or (len(merged) == 1 and len(layers) <= TOO_MANY_LAYERS):
            break
        layers = merged
    return dict(layers)


def sizes_by_layer(layers: Layers, arrays: Mapping[str, Array]) -> dict[str, float]:
    """The root mean square of each layer that has any of these arrays."""
    sizes = {}
    for layer, names in layers.items():
        if found := [arrays[name] for name in names if name in arrays]:
            sizes[layer] = root_mean_square(found) or 0.0
    return sizes


def updates(
    layers: Layers, before: Mapping[str, Array], after: Mapping[str, Array]
) -> dict[str, float]:
    """The size of the change over that of the weights. Weights that were all 0 have no ratio."""
    kept = {name: old for name, old in before.items() if name in after}
    kept = {name: old for name, old in kept.items() if old.shape == after[name].shape}
    moves = {
        name: np.subtract(after[name], old, dtype=np.result_type(old, after[name], float))
        for name, old in kept.items()
    }
    weights, changes = sizes_by_layer(layers, kept), sizes_by_layer(layers, moves)
    return {layer: changes[layer] / size for layer, size in weights.items() if size}


def stuck_shares(trace: Trace, layers: Layers, ids: Mapping[str, int | None]) -> dict[str, float]:
    """The share of dead or saturated units among the activations that each layer feeds."""
    layer_at = {ids.get(name): layer for layer, names in layers.items() for name in names}
    flow, feeders = Flow(trace), nearest_parameters(trace, {i for i in layer_at if i is not None})
    flags: dict[tuple[Any, ...], Any] = {}
    for id, (_, parameter) in feeders.items():
        if trace.roles[id] not in TOO_MANY or (value := trace.value(id)) is None or not value.size:
            continue
        now = stuck(flow, id)
        # A loop over samples or time uses the same relus again. A dead one is off in every use.
        use = np.shape(now) if trace.roles[id] == "rectifier" else id
        flags[parameter, use] = flags.get((parameter, use), True) & now
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for (parameter, _), units in flags.items():
        count = counts[layer_at[parameter]]
        count[0] += int(np.count_nonzero(units))
        count[1] += np.size(units)
    return {layer: off / total for layer, (off, total) in counts.items()}


def nearest_parameters(trace: Trace, parameters: set[int]) -> dict[int, tuple[float, int]]:
    """For each node of the forward pass that parameters feed: how far the nearest is, and which."""
    nearest: dict[int, tuple[float, int]] = {id: (0, id) for id in parameters}
    for id, inputs in enumerate(trace.inputs):
        if id in parameters or id in trace.ghosts or trace.orders[id] or not trace.tracked[id]:
            continue
        best = (math.inf, id)
        for source in inputs:
            if source in nearest:
                distance, parameter = nearest[source]
                is_bias = source in parameters and trace.roles[id] == "addition"
                distance += FAR if is_bias or trace.roles[source] in TOO_MANY else 1
                best = (distance, parameter) if distance < best[0] else best
        if best[0] < math.inf:
            nearest[id] = best
    return nearest
