"""The closed forms of a ladder's rungs. SymPy finds them, and the engine's numbers check them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from microtape.analysis.arrays import has_complex
from microtape.analysis.ladder import Rung, history
from microtape.analysis.workers import ask
from microtape.tracing.model import Trace

TIME_LIMIT = 3.0  # seconds of computing, for all the rungs together
PATIENCE = 6  # times as long by the clock, since a class may share one busy machine
MAX_NODES = 120
MAX_DIGITS = 10  # a longer number was computed, and gets a letter
WORKER = Path(__file__).with_name("algebra_worker.py")
UNCHANGED = ("identity", "reshape", "total", "average", "cast")  # on a single number
FUNCTIONS: dict[str, Any] = {  # those that NumPy does not have under the same name
    "add": lambda *terms: reduce(np.add, terms),
    "multiply": lambda *factors: reduce(np.multiply, factors),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: np.heaviside(x, 0),
    "pi": lambda: np.pi,
}

# ("number", top, bottom), ("symbol", index), ("pi",), or a function's name and its arguments
Tree = tuple[Any, ...]


class ClosedForms(NamedTuple):
    trees: Sequence[Tree] = ()  # of the first rungs
    symbols: Sequence[int] = ()  # the node that each stands for, variables first
    variables: Sequence[int] = ()  # for each derivative, the index of its symbol
    nodes: Sequence[int] = ()  # those that the function was read from
    has_decimals: bool = False  # the user wrote some


def closed_forms(trace: Trace, rungs: list[Rung]) -> ClosedForms:
    """They end at the first rung that is too hard, or whose number is not the engine's."""
    if trace.mode == "forward" and len(trace.wrt) > 1:  # no one variable moves
        return ClosedForms()
    given = {rung.variable for rung in rungs}
    held = {id for id in range(trace.recorded) if not (trace.tracked[id] and trace.ops[id])}
    nodes = history(trace, rungs[0].id, given | held)
    if len(nodes) > MAX_NODES or any(trace.shapes[id] or trace.value(id) is None for id in nodes):
        return ClosedForms()
    if has_complex(trace, *nodes, *given):  # the algebra is that of real numbers
        return ClosedForms()
    variables = [stand_in(trace, rung.variable, given, nodes) for rung in rungs[1:]]
    symbols = list(dict.fromkeys(id for id in variables if id is not None))
    if None in variables or any(trace.shapes[id] for id in symbols):
        return ClosedForms()
    steps: list[Tree] = []
    for id in nodes:
        op = trace.ops[id]
        if id in trace.literals and (exact := as_written(np.asarray(trace.value(id)))):
            steps.append(exact)
        elif op is None or id in given or id in held:
            symbols += [id] * (id not in symbols)
            steps.append(("symbol", symbols.index(id)))
        elif op.is_own or id in trace.truncated:  # only a built-in op's name is its meaning
            return ClosedForms()
        else:
            steps.append(
                ("same" if op.role in UNCHANGED else op.name, *map(nodes.index, trace.inputs[id]))
            )
    indexes = [symbols.index(id) for id in variables if id is not None]
    point, trees = [trace.value(id) for id in symbols], []
    for rung, tree in zip(rungs, solved((*steps,), (*indexes,), TIME_LIMIT), strict=False):
        if not agrees(trace, rung, evaluated(tree, point)):
            break
        trees.append(tree)
    has_decimals = any(
        step[0] == "number" and step[2] > 1 and 10**99 % step[2] == 0 for step in steps
    )
    return ClosedForms(trees, symbols, indexes, nodes, has_decimals)


def stand_in(trace: Trace, variable: int, given: set[int], nodes: list[int]) -> int | None:
    """The node that a variable is in the formula. None if another variable was made from it."""
    for other in given.intersection(nodes) - {variable}:
        between = history(trace, other, {variable})
        if variable in between:
            is_copy = all(trace.roles[id] == "identity" for id in between if id != variable)
            return other if is_copy and variable not in nodes else None
    return variable


def as_written(value: Any) -> Tree | None:
    """The short number that a Python literal was, if it was one: 0.1, 1/3, 2π."""
    if not np.isfinite(value):
        return None
    if value.dtype.kind != "f" or len(str(value).partition("e")[0].strip("-0.")) <= MAX_DIGITS:
        return "number", *Fraction(str(value + 0)).as_integer_ratio()
    for kind, unit in (("number", 1), ("pi", math.pi)):
        exact = Fraction(value.item() / unit).limit_denominator(360)
        if math.isclose(exact * unit, value.item(), rel_tol=1e-15):
            return kind, *exact.as_integer_ratio()
    return None


@lru_cache(maxsize=64)  # a slider asks for the same forms at each of its points
def solved(steps: tuple[Tree, ...], variables: tuple[int, ...], seconds: float) -> list[Tree]:
    """What the worker found before it ended, met an op that it does not know, or was stopped."""
    try:
        return list(map(frozen, ask(WORKER, [steps, variables, seconds], PATIENCE * seconds).parts))
    except OSError:  # no process can be started
        return []


def frozen(tree: Any) -> Any:
    return tuple(map(frozen, tree)) if isinstance(tree, list) else tree


@np.errstate(all="ignore")
def evaluated(tree: Tree, point: Sequence[Any]) -> Any:
    """NaN where it has no real value."""
    kind, *parts = tree
    if kind == "symbol":
        return np.asarray(point[parts[0]], float)
    if kind == "number":
        return parts[0] / parts[1] if abs(parts[0]) < parts[1] * 10**308 else np.nan
    function = FUNCTIONS.get(kind) or vars(np).get(kind)
    return function(*(evaluated(part, point) for part in parts)) if function else np.nan


def agrees(trace: Trace, rung: Rung, expected: float) -> bool:
    value = trace.value(rung.id)
    if value is None or value.shape or not (np.isfinite(value) and np.isfinite(expected)):
        return False
    precision = float(np.finfo(np.result_type(value, np.float32)).eps)
    # A sum that should be zero is left with the rounding of its terms.
    sizes = (np.abs(part).max() for id in rung.members if (part := trace.value(id)) is not None)
    rounding = 16 * precision * max(map(float, filter(np.isfinite, sizes)), default=0)
    return math.isclose(value.item(), expected, rel_tol=precision**0.5, abs_tol=rounding)
