"""The gradients that a reader looks for in a picture."""

from microtape.tracing.model import Trace


def kept_gradients(trace: Trace) -> dict[int, int]:
    """Those that a retained tensor's `.grad` is expected to hold, with that tensor."""
    gradients = trace.first_pass.gradients if trace.first_pass else {}
    return {gradients[id]: id for id in trace.retained if id in gradients}


def asked_gradients(trace: Trace) -> set[int]:
    """Those of `wrt` or the leaves, in the added passes or else in the recorded ones.

    Of tangents, it is those of the outputs.
    """
    passes = [made for made in trace.passes if made.added] or trace.passes
    return {
        made.gradients[id]
        for made in passes
        for id in (made.outputs if made.is_tangent else made.targets or trace.leaves)
        if id in made.gradients
    }
