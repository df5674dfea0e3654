"""Calling a module with other tensors in the place of its own."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from microtape._engine import Tensor
from microtape.nn.module import BORROWED, STAND_INS, Module, is_parameter, searched_in
from microtape.nn.traversal import each_once, parts_at
from microtape.ops.tensors import as_tensor

RETURNED = threading.Condition()  # guards BORROWED


def functional_call(
    module: Module,
    parameters: Mapping[str, Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """`module(*args, **kwargs)`, with the given tensors as its parameters and buffers, by path.

    Gradients flow to those tensors, which may be results of other ops, as in meta-learning. Paths
    that are left out keep the module's own. Afterwards the module has all its own again.
    Threads that call it on one module take turns.

    >>> layer = mt.nn.Linear(1, 1, bias=False)
    >>> def loss(parameters):
    ...     return mt.functional.functional_call(layer, parameters, mt.tensor([3.0])).sum() ** 2
    >>> mt.functional.grad(loss)({"weight": np.ones((1, 1))})
    {'weight': tensor([[18.]])}
    """
    if not isinstance(module, Module) or not isinstance(parameters, Mapping):
        raise TypeError(
            "functional_call takes a Module and a dict of tensors by path, such as "
            f"dict(model.named_parameters()), not {type(module).__name__} and "
            f"{type(parameters).__name__}."
        )
    args = args if isinstance(args, tuple) else (args,)
    parts = [part for _, part in each_once(module, searched_in) if isinstance(part, Module)]
    thread, mine = threading.get_ident(), []
    try:
        with RETURNED:  # a module can hold only one thread's tensors at a time
            RETURNED.wait_for(lambda: all(BORROWED.get(id(m), thread) == thread for m in parts))
            mine = [id(part) for part in parts if id(part) not in BORROWED]
            BORROWED.update(dict.fromkeys(mine, thread))
        return with_stand_ins(module, parameters, lambda: module(*args, **(kwargs or {})))
    finally:
        with RETURNED:
            for key in mine:
                BORROWED.pop(key, None)
            RETURNED.notify_all()


def with_stand_ins(module: Module, given: Mapping[str, Any], call: Callable[[], Any]) -> Any:
    stand_ins = stand_ins_for(module, given)
    changes = [
        (holder, key, old, new)
        for holder in holders_in(module)
        for key, old in (holder.items() if isinstance(holder, dict) else enumerate(holder))
        if (new := replaced(old, stand_ins)) is not old
    ]
    outer = STAND_INS.get()
    as_parameters = {new for old, new in stand_ins.items() if is_parameter(old)}
    try:
        STAND_INS.set(outer | as_parameters)
        for holder, key, _, new in changes:
            holder[key] = new
        return call()
    finally:
        STAND_INS.set(outer)
        for holder, key, old, _ in changes:
            holder[key] = old


def stand_ins_for(module: Module, given: Mapping[str, Any]) -> dict[Tensor, Tensor]:
    """By the tensor that each replaces, so that a shared one is replaced everywhere."""
    stand_ins: dict[Tensor, Tensor] = {}
    parts = parts_at(module, map(str, given), searched_in)
    for path, value in given.items():
        old, new = parts[str(path)], as_tensor(value)
        if not isinstance(old, Tensor):
            raise ValueError(
                f"This {type(module).__name__} has no parameter or buffer {path!r}. "
                "Use the paths that named_parameters() gives."
            )
        if new.shape != old.shape:
            raise ValueError(f"{path!r} must have shape {old.shape}, but has {new.shape}.")
        first = stand_ins.setdefault(old, new)
        if first is not new and (
            first.requires_grad or new.requires_grad or not (first == new).all()
        ):
            raise ValueError(
                f"{path!r} is shared with another path, and the two were given different tensors. "
                "Give it once, as named_parameters() does."
            )
    return stand_ins


def holders_in(module: Module) -> list[Any]:
    """The lists and dicts that hold its parts, modules' own attributes included."""
    parts = [part for _, part in each_once(module, searched_in)]
    holders = [vars(part) if isinstance(part, Module) else part for part in parts]
    return [holder for holder in holders if isinstance(holder, list | dict)]


def replaced(item: Any, stand_ins: Mapping[Tensor, Tensor]) -> Any:
    """A tuple cannot change, so one that holds a replaced tensor is made anew."""
    if isinstance(item, Tensor):
        return stand_ins.get(item, item)
    if isinstance(item, tuple):
        items = [replaced(each, stand_ins) for each in item]
        if any(new is not old for new, old in zip(items, item, strict=True)):
            return item._make(items) if hasattr(item, "_make") else tuple(items)
    return item
