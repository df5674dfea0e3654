"""Checking the derivatives of elementwise functions against closed forms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from microtape._engine import Tensor
from microtape.autograd.switches import enable_grad
from microtape.testing.compare import (
    as_output,
    check_order,
    describe_input,
    excess,
    gradients_of,
    in_double_precision,
    random_seed,
    seed_for,
    values_of,
    worst_element,
)

Function = Callable[..., Any]
Partials = dict[int, list[Any]]  # by order; item k is taken k times by the second input


def check_nth_order_unary(
    x: Any,
    op: Function,
    grad_ops: Function | Sequence[Function],
    orders: int | Sequence[int],
    rtol: float = 1e-7,
    atol: float = 1e-10,
) -> bool:
    """Check derivatives of the elementwise function `op` at `x` against formulas for them.

    `grad_ops` holds a function for each of the `orders`, which gives that derivative at `x`.

    >>> mt.testing.check_nth_order_unary(
    ...     [0.5, 2.0], mt.log, [lambda x: 1 / x, lambda x: 2 / x**3], orders=[1, 3]
    ... )
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    checker = "check_nth_order_unary"
    formulas = formulas_by_order(checker, op, grad_ops, orders)
    partials = {order: [formula(in_double_precision(x))] for order, formula in formulas.items()}
    return compare(checker, [x], op, partials, rtol, atol)


def check_nth_order_binary(
    inputs: Sequence[Any],
    op: Function,
    grad_ops: Function | Sequence[Function],
    orders: int | Sequence[int],
    rtol: float = 1e-7,
    atol: float = 1e-10,
) -> bool:
    """Check partial derivatives of the elementwise `op(x, y)` at `inputs`, which may broadcast.

    `grad_ops` holds a function of `x` and `y` for each of the `orders`. For order n it returns
    n + 1 partials, from all by `x` to all by `y`: for order 2, ∂²/∂x², ∂²/∂x∂y and ∂²/∂y².
    If it returns only the first and the last, the mixed ones are not checked.

    >>> mt.testing.check_nth_order_binary(
    ...     ([1.0, 2.0], 3.0), lambda x, y: x * x * y, lambda x, y: (2 * y, 2 * x, 0), orders=2
    ... )
    True
    """
    __tracebackhide__ = True
    checker = "check_nth_order_binary"
    formulas = formulas_by_order(checker, op, grad_ops, orders)
    if not isinstance(inputs, list | tuple) or len(inputs) != 2:
        raise TypeError(f"{checker} takes its two inputs as one pair: {checker}((x, y), ...).")
    partials = {}
    for order, formula in formulas.items():
        given = formula(*map(in_double_precision, inputs))
        if not isinstance(given, list | tuple) or len(given) not in (2, order + 1):
            raise ValueError(
                f"The formula for order {order} must return a tuple of {order + 1} partial "
                "derivatives, from all by the first input to all by the second."
            )
        partials[order] = [given[0], *(given[1:-1] or [None] * (order - 1)), given[-1]]
    return compare(checker, inputs, op, partials, rtol, atol)


def formulas_by_order(checker: str, op: Any, grad_ops: Any, orders: Any) -> dict[int, Function]:
    formulas = list(grad_ops) if isinstance(grad_ops, list | tuple) else [grad_ops]
    orders = list(orders) if isinstance(orders, list | tuple | range) else [orders]
    if not all(map(callable, [op, *formulas])):
        raise TypeError(
            f"{checker} takes the point, the function, functions for its derivatives, and then "
            "their orders."
        )
    for order in orders:
        check_order(order, checker)
    if not len(formulas) == len(orders) == len(set(orders)) > 0:
        raise ValueError(
            f"{checker} got {len(formulas)} formula(s) for the orders {orders}. "
            "Give each order once, with one formula."
        )
    return dict(zip(orders, formulas, strict=True))


def compare(
    checker: str, inputs: Sequence[Any], op: Function, partials: Partials, rtol: float, atol: float
) -> bool:
    """Differentiate by the inputs in every sequence. The seeds on the way multiply up."""
    __tracebackhide__ = True
    generator = np.random.default_rng(0)
    variables = [in_double_precision(given).requires_grad_() for given in inputs]
    names = [describe_input(position, given) for position, given in enumerate(inputs)]
    with enable_grad():
        result = as_output(op(*variables), checker)
    shape = np.broadcast_shapes(*(x.shape for x in variables))
    if result.shape != shape:
        raise ValueError(
            f"{checker} checks elementwise functions, but this one turned shape {shape} into "
            f"{result.shape}. Use gradcheck for it."
        )
    last = max(partials)
    level: list[tuple[tuple[int, ...], Tensor, np.ndarray]] = [((), result, np.ones(shape))]
    for order in range(1, last + 1):
        below, level = level, []
        for path, y, weights in below:
            seed = random_seed(generator, y.shape) if path else seed_for(generator, y)
            for position, gradient in enumerate(gradients_of([y], [seed], variables, order < last)):
                level.append(((*path, position), gradient, weights * seed.conj()))
        for path, gradient, weights in level if order in partials else ():
            if (partial := partials[order][sum(path)]) is None:
                continue
            got, want = values_of(gradient), sum_to(weights * values_of(partial), gradient.shape)
            # A formula is a complex derivative, and a gradient is the conjugate of that.
            got, want = (got.conj(), want) if got.dtype.kind == "c" else (got, want.real)
            beyond = excess(got, want, rtol, atol)
            if (beyond > 0).any():
                by = ", then ".join(names[i] for i in path) if any(path) else names[0]
                point = values_of(variables[path[-1]])
                raise AssertionError(
                    f"The derivative of order {order} is wrong for {by}. "
                    + worst_element(got, want, beyond, point, "the formula gives")
                )
    return True


def sum_to(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo broadcasting in plain NumPy, since the engine's own way is under test."""
    padded = (1,) * (np.ndim(values) - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return np.asarray(np.sum(values, axes)).reshape(shape)
