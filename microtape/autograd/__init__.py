"""Asking for gradients: passes, streams, collectors, recording switches and tapes."""

from microtape.autograd import (  # noqa: F401  (they register)
    conversions,
    keeping,
    mistakes,
    printing,
    storage,
)
from microtape.autograd.passes import backward
from microtape.autograd.passes import grad_tuple as grad
from microtape.ops.translations import translating

__all__ = ["backward", "grad"]
__getattr__ = translating("autograd")
