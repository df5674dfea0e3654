"""Whether the user's PyTorch has what we need of it. Its private names change without notice."""

import sys
from operator import attrgetter

TESTED_VERSIONS = ">=2.9,<2.15"
# Within `torch`: the private names that this package uses, and the newest of the public ones.
NEEDED = (
    "Tensor._backward_hooks",
    "Tensor._base",
    "Tensor._version",
    "_C.DisableTorchFunction",
    "_C._DisableAutocast",
    "_C._EnableTorchFunction",
    "_C._are_functorch_transforms_active",
    "_C._functions.AccumulateGrad._input_metadata",
    "_C._functions.AccumulateGrad._sequence_nr",
    "_C._is_torch_function_mode_enabled",
    "autograd.function.BackwardCFunction",
    "autograd.graph._engine_run_backward",
    "compiler.is_compiling",
    "get_autocast_dtype",
    "get_device_module",
    "nn.modules._functions.BackwardHookFunction",
    "utils._python_dispatch.TorchDispatchMode",
)


def is_imported() -> bool:
    return hasattr(sys.modules.get("torch"), "autograd")


def incompatibility() -> str | None:
    """Why the PyTorch that the user has imported cannot be read, if there is one that cannot."""
    for name in NEEDED if is_imported() else ():
        torch = sys.modules["torch"]
        try:
            attrgetter(name)(torch)
        except AttributeError:
            return (
                f"microtape cannot record or show programs of PyTorch {torch.__version__}, which "
                f"has no torch.{name}. Install a version that it is tested with, by "
                f'`pip install "torch{TESTED_VERSIONS}"`, and restart Python.'
            )
    return None


def check_compatibility() -> None:
    if reason := incompatibility():
        raise RuntimeError(reason)
