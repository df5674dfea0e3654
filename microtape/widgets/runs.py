"""Calling the function that `mt.explore` was given: once for its graph, and often for its curve."""

import math
import sys
import time
from collections.abc import Callable
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.autograd.passes import grad
from microtape.autograd.switches import enable_grad
from microtape.autograd.tape import record
from microtape.graph.subject import Subject
from microtape.graph.variables import callers_variables
from microtape.widgets.controls import Menu, Slider, read_arguments

CURVE_POINTS = (9, 121)  # fewest and most
CURVE_SECONDS = 0.03  # a slow function gets as many points as fit in this time

Values = dict[str, Any]  # each slider's number and each menu's index


class Run:
    """One call: its graph, its output (summed, if an array) and the slope for each slider."""

    def __init__(self, subject: Subject, inputs: dict[str, Tensor], output: Tensor) -> None:
        self.subject = subject
        self.ids = {name: subject.find(tensor) for name, tensor in inputs.items()}
        self.slopes = {name: 0.0 if t.grad is None else t.grad.item() for name, t in inputs.items()}
        self.total, self.is_summed = total_of(output), output.size != 1


class Function:
    def __init__(self, f: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self._f = f
        self.controls, self._fixed = read_arguments(f, arguments)
        self.sliders = {name: c for name, c in self.controls.items() if isinstance(c, Slider)}
        self._variables = getattr(f, "__globals__", None) or callers_variables()

    def run(self, values: Values) -> Run:
        arguments = self._arguments(values)
        inputs = {name: arguments[name] for name in self.sliders}
        with record():
            result, own_variables = call_keeping_locals(self._f, arguments)
        output = as_output(result)
        if output.requires_grad:  # not `backward`, which would fill the .grad of f's own tensors
            leaves, seed = list(inputs.values()), np.ones(output.shape)
            slopes = grad(output, leaves, seed, retain_graph=True, allow_unused=True)
            for leaf, slope in zip(leaves, slopes, strict=True):
                leaf.grad = slope
        variables = own_variables | {
            k: v for k, v in self._variables.items() if k not in own_variables
        }
        return Run(Subject(output, variables), inputs, output)

    def curve(self, values: Values, name: str) -> tuple[list[float], list[float | None]]:
        """The output along one slider's range."""
        slider, start = self.sliders[name], time.perf_counter()
        self._sample(values)
        affordable = CURVE_SECONDS / max(time.perf_counter() - start, 1e-9)
        count = int(np.clip(affordable, *CURVE_POINTS)) | 1  # odd, so that it has the midpoint
        xs = np.linspace(slider.low, slider.high, count).tolist()
        return xs, [self._sample(values | {name: x}) for x in xs]

    def _sample(self, values: Values) -> float | None:
        try:
            with enable_grad(), np.errstate(all="ignore"):
                return finite(total_of(as_output(self._f(**self._arguments(values)))))
        except Exception:  # a gap in the curve; the error shows if the slider is moved there
            return None

    def _arguments(self, values: Values) -> dict[str, Any]:
        return self._fixed | {
            name: control.choices[values[name]]
            if isinstance(control, Menu)
            else Tensor(float(values[name]), requires_grad=True, name=name)
            for name, control in self.controls.items()
        }


def call_keeping_locals(
    f: Callable[..., Any], arguments: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Call `f`, and also return its local variables, which give the nodes their names."""
    if sys.getprofile() is not None:  # the hook belongs to a profiler
        return f(**arguments), {}
    frames: list[FrameType] = []

    def keep_first_frame(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            frames.append(frame)
            sys.setprofile(None)

    sys.setprofile(keep_first_frame)
    try:
        result = f(**arguments)
    finally:
        sys.setprofile(None)
    return result, dict(frames.pop().f_locals) if frames else {}


def as_output(result: Any) -> Tensor:
    if isinstance(result, Real):  # as from a branch that says `return 0`
        return Tensor(float(result))
    if not isinstance(result, Tensor):
        raise TypeError(
            f"The function given to mt.explore returned {type(result).__name__}. "
            "Have it return one tensor, computed from its arguments."
        )
    return result


def total_of(output: Tensor) -> float:
    with np.errstate(all="ignore"):
        return float(output.numpy().sum())


def finite(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return value if math.isfinite(value) else None
