"""The Trace: a computation as plain data. Only this layer reads the engine's nodes.

The package is not called `trace`, because importing it would then replace the op `mt.trace`.
"""

# The layers above accept tensors from users, and hand them down here to be read.
from microtape._engine import OBSERVERS, Observer, Tensor
from microtape.autograd import tape
from microtape.tracing.pytorch import compatibility

__all__ = ["OBSERVERS", "Observer", "Tensor"]


def pytorch_recorder() -> tape.ForeignRecorder | None:
    """A tape records PyTorch's calls too, if the user has imported it."""
    if not compatibility.is_imported() or compatibility.incompatibility():
        return None
    from microtape.tracing.pytorch.torch_recorder import TorchRecorder

    return TorchRecorder()


tape.Tape._new_recorder = staticmethod(pytorch_recorder)
tape.Tape._why_no_recorder = staticmethod(compatibility.incompatibility)
