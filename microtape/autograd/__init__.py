"""Asking for gradients: passes, streams, collectors, recording switches and tapes."""

from microtape.autograd import keeping, printing, storage  # noqa: F401  (they add Tensor methods)
from microtape.autograd.passes import backward
from microtape.autograd.passes import grad_tuple as grad

__all__ = ["backward", "grad"]
