"""Refusing a function whose whole dependence on its arguments went through NumPy."""

from collections.abc import Callable
from typing import Any, NoReturn

from microtape.ops.dispatch import ESCAPES, Escape


def run_watched(run: Callable[[], Any]) -> tuple[Any, list[Escape]]:
    """The result, and the tracked values that left the graph meanwhile."""
    escapes: list[Escape] = []
    outer = ESCAPES.get()
    try:
        ESCAPES.set(escapes)
        return run(), escapes
    finally:
        ESCAPES.set(outer)


def pass_on(escapes: list[Escape]) -> None:
    """An outer transform judges those that do not depend on this one's arguments."""
    if (outer := ESCAPES.get()) is not None:
        outer += escapes


def refuse_escapes(name: str, escapes: list[Escape]) -> NoReturn:
    places = {f"{each.file}, line {each.line}": each.how for each in escapes}
    routes = [f"{how} at {place}" for place, how in places.items()]
    raise RuntimeError(
        f"{name} would give only zeros: the function's result depends on no argument, because "
        f"numbers left the graph through {' and '.join(routes[-3:])}. Stay in tensors: "
        "write mt.stack([[a, b], [c, d]]) for np.array([[a, b], [c, d]]), assign into "
        "mt.zeros(shape) instead of np.zeros(shape), use mt.exp for math.exp, and t.copy() "
        "for mt.tensor(t). If no gradient should flow, say so with .item(), .numpy() or "
        ".detach()."
    )
