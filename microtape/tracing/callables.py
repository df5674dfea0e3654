"""How a program would call the op behind a node."""

from contextlib import suppress

from microtape._engine import Op, Tensor
from microtape.ops.registry import FUNCTIONS
from microtape.tracing.engine_source import EngineSource
from microtape.tracing.model import Trace


def callable_of(trace: Trace, id: int) -> tuple[str | None, Op]:
    """Its path from `mt`, if a public function is that op with those options, and the op."""
    assert isinstance(trace.source, EngineSource)
    node = trace.source.nodes[id]
    if not isinstance(op := node.op, Op):
        raise ValueError(
            f"A value on the way was made by {op and op.name}, which no code can run again. "
            "Compute with plain ops, or give a wrt that comes after it."
        )
    inputs = [Tensor(trace.value(i), requires_grad=trace.tracked[i]) for i in trace.inputs[id]]
    paths = (path for path in FUNCTIONS if path.rpartition(".")[2] == op.name) if op.pure else ()
    for path in paths:
        with suppress(Exception):  # it takes other arguments than the op does
            made = FUNCTIONS[path](*inputs, **node.options or {})._node
            is_same = repr(made.options or {}) == repr(node.options or {}) and made.op is op
            if is_same and list(made.inputs) == [tensor._node for tensor in inputs]:
                return path, op
    return None, op
