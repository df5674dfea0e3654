"""Switching recording on and off, and naming parts of a computation."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

from microtape._engine import current_mode


def is_recording() -> bool:
    """Whether ops in this thread are being recorded for a backward pass. They are by default."""
    return current_mode().recording


class Switch:
    recording: ClassVar[bool]

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        switch = super().__new__(cls)
        return switch if function is None else switch(function)  # `@mt.no_grad` with no brackets

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        self._earlier: dict[int, list[bool]] = {}  # by thread, since one switch may serve several

    def __enter__(self) -> Self:
        mode = current_mode()
        self._earlier.setdefault(threading.get_ident(), []).append(mode.recording)
        mode.recording = self.recording
        return self

    def __exit__(self, *_: object) -> None:
        current_mode().recording = self._earlier[threading.get_ident()].pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise TypeError(
                f"{type(self).__name__} takes no argument. Use it in a `with` statement, "
                "or as a decorator."
            )

        def switched(*args: Any, **options: Any) -> Any:
            with type(self)():
                return function(*args, **options)

        def switched_generator(*args: Any, **options: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **options)
            resume, sent = generator.send, None
            while True:  # the caller's own mode holds between yields
                try:
                    with type(self)():
                        item = resume(sent)
                except StopIteration as end:
                    return end.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:
                    resume, sent = generator.throw, error

        is_generator = inspect.isgeneratorfunction(function)
        return functools.wraps(function)(switched_generator if is_generator else switched)


class no_grad(Switch):
    """Record nothing in this block or function, so that its results are constants.

    >>> x = mt.tensor(1.0, requires_grad=True)
    >>> with mt.no_grad():
    ...     (2 * x).requires_grad
    False
    """

    recording = False


class enable_grad(Switch):
    """Record in this block or function, even inside `no_grad`."""

    recording = True


class Scope(NamedTuple):
    """One run of a named block. Compare by identity: two runs of a block are two scopes."""

    name: str
    parent: "Scope | None"
    owner: Any = None  # a weak reference to the Module that opened it, if one did


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Group the ops in this block under a name, so that pictures can fold them into one box.

    >>> x = mt.tensor(1.0, requires_grad=True)
    >>> with mt.scope("neuron"):
    ...     y = mt.tanh(2 * x + 1)
    """
    if not isinstance(name, str):
        raise TypeError(f"A scope's name must be text, not {type(name).__name__}. Use str().")
    mode = current_mode()
    parent = mode.scope
    try:
        mode.scope = Scope(name, parent)
        yield
    finally:
        mode.scope = parent
