"""Hear of each call of an `autograd.Function`, for which PyTorch offers no hook."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from microtape.tracing.pytorch.library import torch


@contextmanager
def hearing_functions(listener_at_work: Callable[[], Any]) -> Iterator[None]:
    """Wrap the compiled `apply`.

    Programs often store `MyFunction.apply` before the block. Up to PyTorch 2.13 that is a Python
    method which calls its base class's, so the wrapper goes there. Since 2.14 it goes past any
    wrapper, and is heard of when it makes its `ctx`.
    """
    public, context = torch.autograd.Function, torch.autograd.function.BackwardCFunction
    own = vars(public)["apply"]
    holder = public.__mro__[1] if isinstance(own, classmethod) else public
    compiled = inspect.getattr_static(holder, "apply")

    def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        function, listener = compiled.__get__(None, kind), listener_at_work()
        if listener is None:
            return function(*args, **kwargs)
        return listener.apply(kind, function, args, kwargs)

    def on_new_context(ctx: Any) -> None:
        kind, listener = ctx._forward_cls, listener_at_work()
        if listener is not None and listener.is_unheard(kind):
            wait_in_forward(ctx, compiled.__get__(None, kind), listener)

    holder.apply, context.__init__ = classmethod(apply), on_new_context
    try:
        yield
    finally:
        del holder.apply, context.__init__
        public.apply = own


def wait_in_forward(ctx: Any, apply: Callable[..., Any], listener: Any) -> None:
    """Wrap `forward` for the one call that is about to come, which shows the inputs."""
    kind, is_recording = ctx._forward_cls, torch.is_grad_enabled()
    forward, own = kind.forward, vars(kind).get("forward")

    def run(args: Any, kwargs: Any) -> Any:
        """PyTorch would put a view in the place of a returned input, and we would not see that."""
        result = forward(*args, **kwargs)
        unchanged = set(map(id, args)) - set(map(id, ctx.dirty_tensors or ()))
        return (
            result.view_as(result)
            if torch.is_tensor(result) and id(result) in unchanged
            else result
        )

    def heard(*args: Any, **kwargs: Any) -> Any:
        del kind.forward
        if own is not None:
            kind.forward = own
        inputs = args[1:] if args and args[0] is ctx else args
        return listener.run_function(
            kind, apply, inputs, kwargs, partial(run, args, kwargs), is_recording
        )

    kind.forward = staticmethod(heard)
