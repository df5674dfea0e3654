"""The compiled engine, built from `_cext/`. Private: the layers above are its only callers."""

try:
    from microtape._engine import kernels, rows
except ImportError as error:
    raise ImportError(
        f"microtape's engine is not compiled in {__path__[0]}. If Python was started in a source "
        "checkout, it finds that folder before any installed copy: start it elsewhere, or build "
        "the engine in place with `uv sync` or `pip install -e .`."
    ) from error

from microtape._engine.account import Account, forget_gradients, set_collecting
from microtape._engine.blocks import Block, RecordingBlock
from microtape._engine.mode import Mode, current_mode
from microtape._engine.node import FreedValueError, Node
from microtape._engine.op import Op
from microtape._engine.passes import Stream, fill_grads, find_grads
from microtape._engine.plan import leaves_of
from microtape._engine.primitive import Primitive
from microtape._engine.replay import Completion, Contribution, pull_back, replay
from microtape._engine.shortcuts import use_shortcuts
from microtape._engine.tensor import Tensor, add_method, provide, wrap
from microtape._engine.walk import PassRecord

__all__ = [
    "Account",
    "Block",
    "Completion",
    "Contribution",
    "FreedValueError",
    "Mode",
    "Node",
    "Op",
    "PassRecord",
    "Primitive",
    "RecordingBlock",
    "Stream",
    "Tensor",
    "add_method",
    "current_mode",
    "fill_grads",
    "find_grads",
    "forget_gradients",
    "kernels",
    "leaves_of",
    "provide",
    "pull_back",
    "replay",
    "rows",
    "set_collecting",
    "use_shortcuts",
    "wrap",
]
