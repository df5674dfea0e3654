"""Tensor methods that choose which gradients are kept, and that watch them."""

from collections.abc import Callable
from typing import Any, Literal

from microtape._engine import Accumulator, Tensor, add_method

Hook = Callable[[Tensor], Any]


def retain_grad(self: Tensor) -> None:
    """Keep this tensor's gradient in `.grad`, adding up over passes, as a leaf's is."""
    accumulator = tracked_accumulator(self, "retain_grad")
    accumulator.keeps, accumulator.overwrites = True, False


def drop_grad(self: Tensor) -> None:
    """Stop keeping this tensor's gradient, and clear `.grad`. Gradient still flows through."""
    accumulator = self._accumulator()
    accumulator.keeps = accumulator.attached = False
    self.grad = None


def attach_grad(self: Tensor, grad_req: Literal["write", "add", "null"] = "write") -> None:
    """Track this tensor, and start `.grad` at zeros.

    Each pass then overwrites `.grad` ("write"), adds to it ("add") or leaves it alone ("null").
    """
    if not isinstance(grad_req, str) or grad_req not in ("write", "add", "null"):
        raise ValueError(f'grad_req must be "write", "add" or "null", not {grad_req!r}.')
    self.requires_grad = True
    accumulator = self._accumulator()
    accumulator.keeps, accumulator.overwrites = grad_req != "null", grad_req == "write"
    accumulator.attached = True
    self.grad = 0


def zero_grad(self: Tensor) -> None:
    """Set `.grad` to None, so that the next pass starts afresh."""
    self.grad = None


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `requires_grad`, and return this tensor."""
    self.requires_grad = requires_grad
    return self


class HookHandle:
    """Removes a hook with `.remove()`, or at the end of a `with` block."""

    def __init__(self, hooks: dict[object, Hook], hook: Hook) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_hook(self: Tensor, hook: Hook) -> HookHandle:
    """Call `hook(gradient)` in each pass, once this tensor's gradient is complete.

    If it returns a value, that replaces the gradient. The result's `.remove()` removes the hook.
    """
    if not callable(hook):
        raise TypeError(
            f"register_hook takes a function of the gradient, not {type(hook).__name__}. "
            "Pass the function itself, as in t.register_hook(print)."
        )
    accumulator = tracked_accumulator(self, "register_hook")
    if accumulator.hooks is None:
        accumulator.hooks = {}
    return HookHandle(accumulator.hooks, hook)


def tracked_accumulator(tensor: Tensor, caller: str) -> Accumulator:
    if not tensor.requires_grad:
        raise RuntimeError(
            f"{caller} needs a tensor that requires grad, but {tensor._node} is a constant. "
            "Make it, or its inputs, with requires_grad=True, outside no_grad."
        )
    return tensor._accumulator()


for method in (retain_grad, drop_grad, attach_grad, zero_grad, requires_grad_, register_hook):
    add_method(method.__name__, method)
