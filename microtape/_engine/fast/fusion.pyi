from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")

class Fused(Generic[_P, _R]):
    formula: Callable[_P, _R]
    def __init__(self, formula: Callable[_P, _R]) -> None: ...
    def __call__(self, *arguments: _P.args, **none: _P.kwargs) -> _R: ...
