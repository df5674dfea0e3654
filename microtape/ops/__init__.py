"""The mathematics: one declaration for each op, one file for each family."""

from microtape.ops import dispatch, starter  # noqa: F401
from microtape.ops.registry import FUNCTIONS, op
from microtape.ops.tensors import tensor

globals().update(FUNCTIONS)
__all__ = ["op", "tensor", *FUNCTIONS]
