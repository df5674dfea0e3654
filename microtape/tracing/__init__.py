"""The Trace: a computation as plain data. Only this layer reads the engine's nodes.

The package is not called `trace`, because importing it would then replace the op `mt.trace`.
"""

import sys

# The layers above accept tensors from users, and hand them down here to be read.
from microtape._engine import OBSERVERS, Observer, Tensor
from microtape.autograd import tape

__all__ = ["OBSERVERS", "Observer", "Tensor"]


def pytorch_guest() -> tape.Guest | None:
    """A tape records PyTorch's calls too, if the user has imported it."""
    if not hasattr(sys.modules.get("torch"), "autograd"):
        return None
    from microtape.tracing.pytorch.guest import TorchGuest

    return TorchGuest()


tape.Tape._invite = staticmethod(pytorch_guest)
