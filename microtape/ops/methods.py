"""Every elementwise op and softmax as a method too: `x.tanh()` is `mt.tanh(x)`."""

from collections.abc import Callable, Iterable
from typing import Any

from microtape._engine import Tensor, add_method
from microtape.ops.registry import FUNCTIONS, METHODS, method

WITH_OPTIONS = ("angle", "gelu", "leaky_relu", "log_softmax", "nan_to_num", "softmax")
GENERATED: list[str] = []


def add_methods() -> None:
    """Call this once every op is declared."""
    for name, function in FUNCTIONS.items():
        is_wanted = name in WITH_OPTIONS or getattr(function, "is_elementwise", False)
        if is_wanted and name not in METHODS:
            GENERATED.append(name)
            method(as_method(name, function))


def as_method(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(self: Tensor, *args: Any, **options: Any) -> Tensor:
        return function(self, *args, **options)

    call.__name__, call.__qualname__, call.__doc__ = name, f"Tensor.{name}", function.__doc__
    return call


def prefer_mixins(subclass: type, base: type, names: Iterable[str]) -> None:
    """In `class Value(Tensor, Mixin)`, let the mixin's own `log` win over the one of `base`."""
    for name in names:
        owners = [kind for kind in subclass.__mro__ if name in vars(kind)]
        if len(owners) > 1 and owners[0] is base:
            setattr(subclass, name, vars(owners[1])[name])


def init_subclass(subclass: type[Tensor], **options: Any) -> None:
    super(Tensor, subclass).__init_subclass__(**options)
    prefer_mixins(subclass, Tensor, GENERATED)


add_method("__init_subclass__", classmethod(init_subclass))
