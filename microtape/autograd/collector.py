"""Adding up the gradients of several passes, starting from nothing."""

import sys
import threading
from types import FrameType
from typing import Any, ClassVar, Self

from microtape._engine import Block, Tensor, forget_gradients, set_collecting
from microtape.autograd.passes import backward


class GradientCollector(Block):
    """A block in which backward passes add up, whatever each tensor's `grad_req`.

    Opening it clears every gradient in the process; they stay readable after it closes. Passes
    from all threads join it, so only one can be open at a time.

    >>> x = mt.tensor(1.0)
    >>> x.attach_grad("write")
    >>> with mt.GradientCollector() as collector:
    ...     collector.backward(2 * x)
    ...     collector.backward(2 * x)
    >>> x.grad.item()
    4.0
    """

    _lock: ClassVar[threading.Lock] = threading.Lock()
    _open: ClassVar["GradientCollector | None"] = None
    _opened_at = ""

    def __enter__(self) -> Self:
        try:
            self._open_from(sys._getframe(1))
        except KeyboardInterrupt:
            self._close()
            raise
        return self

    def _open_from(self, caller: FrameType) -> None:
        with self._lock:
            if (other := GradientCollector._open) is not None:
                raise RuntimeError(
                    f"A GradientCollector is already open, from {other._opened_at}. "
                    "Passes from every thread join it, so only one can be open. Use that one, "
                    "with .zero_gradients() to start over, or close it first."
                )
            self._opened_at = (
                f"{caller.f_code.co_filename}, line {caller.f_lineno}, "
                f"in {caller.f_code.co_name} (thread {threading.current_thread().name})"
            )
            GradientCollector._open = self
            forget_gradients()
            set_collecting(True)

    def _close(self) -> None:
        with self._lock:
            if GradientCollector._open is self:
                set_collecting(False)
                GradientCollector._open = None

    def backward(
        self,
        y: Tensor,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add the gradients of `y` to those collected so far, as `y.backward()` here does."""
        self._check_open("backward")
        backward(y, gradient, retain_graph, create_graph)

    def zero_gradients(self) -> None:
        """Start over from nothing."""
        self._check_open("zero_gradients")
        forget_gradients()

    def _check_open(self, caller: str) -> None:
        if GradientCollector._open is not self:
            raise RuntimeError(
                f"{caller} was called on a GradientCollector that is not open. "
                "Call it inside `with mt.GradientCollector() as collector:`."
            )
