"""Declaring ops, and the tables that dispatch, methods, docs and checks are made from."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from microtape._engine import Op, add_method

Rule = Callable[..., Any] | None
F = TypeVar("F", bound=Callable[..., Any])

PRIMITIVES: dict[str, Op] = {}  # every built-in op that is one node in a picture
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # every public `mt.f`
NUMPY: dict[Any, Callable[..., Any]] = {}  # what `np.f(tensor)` calls


def op(name: str, forward: Callable[..., Any], *rules: Rule) -> Op:
    """Declare a differentiable function: how to compute it, and one rule for each input.

    `forward` takes ndarrays. A rule takes the incoming gradient `g`, the result `out` and the
    inputs, all as tensors, and returns the gradient for its input. Write it in microtape ops, and
    the op has derivatives of every order. A rule of None means zero gradient. Keyword arguments
    of a call go to `forward` and to the rules.

    >>> cube = mt.op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> x = mt.tensor(2.0, requires_grad=True)
    >>> mt.grad(cube(x), x).item()
    12.0
    """
    if not isinstance(name, str) or not callable(forward):
        raise TypeError(
            "mt.op takes a name, a forward function and then one rule for each input, as in "
            'mt.op("double", lambda x: 2 * x, lambda g, out, x: 2 * g).'
        )
    for position, rule in enumerate(rules):
        if rule is not None and not callable(rule):
            raise TypeError(
                f"The rule of {name} for its input {position} is {type(rule).__name__}. "
                "Give each rule as an argument of its own: a function, or None for zero gradient."
            )
    declared = Op(str(name), forward, rules)
    declared.__name__ = name
    return declared


def primitive(name: str, forward: Callable[..., Any], *rules: Rule, variadic: bool = False) -> Op:
    """`op` for the built-in ops.

    A variadic op takes any number of inputs and has one rule, `rule(g, out, inputs, position)`.
    """
    declared = PRIMITIVES[name] = Op(name, forward, rules, variadic)
    declared.__name__ = name
    declared.pure = True
    return declared


def public(function: F, *aliases: str, method: bool = False) -> F:
    """Offer a function as `mt.f`, through `np.f` if NumPy has one, and perhaps as a method."""
    for name in (function.__name__, *aliases):
        FUNCTIONS[name] = function
        if hasattr(np, name):
            NUMPY[getattr(np, name)] = function
    if method:
        add_method(function.__name__, function)
    return function
