"""`mt.explain`: the chain rule, as a sum over paths."""

import numpy as np

from microtape._engine import Tensor
from microtape.graph.chain_rule.explanation import Explanation
from microtape.graph.diagnosis.flow import subject_of
from microtape.graph.snapshot import Snapshot
from microtape.graph.subject import Drawable
from microtape.graph.table import collector_paused


def explain(y: Drawable, x: Tensor) -> Explanation:
    """Show the derivative of `y` for `x` as a sum over paths, and check it by finite differences.

    `y` is a tensor or a tape; an array is summed, or weighted by the seed of its last pass.
    Paths that a detach cuts are listed apart. Nothing is changed.

    >>> x = mt.tensor(3.0, requires_grad=True)
    >>> explanation = mt.explain(x**2 + 5 * x, x)
    >>> [path.value for path in explanation.paths], explanation.total
    ([6.0, 5.0], 11.0)
    """
    if not isinstance(x, Tensor):
        raise TypeError(
            f"explain takes one tensor as x, not {type(x).__name__}. "
            "Pass the tensor whose gradient you want explained, as in mt.explain(loss, w)."
        )
    if not x.requires_grad:
        raise ValueError(
            f"explain was asked about {x._node}, which does not require grad. "
            "Make it with requires_grad=True before you compute with it."
        )
    with collector_paused(), np.errstate(all="ignore"):
        snapshot = Snapshot(subject_of(y))
        outputs = snapshot.outputs or snapshot.subject.ends[-1:]
        if len(outputs) > 1:
            raise ValueError(
                f"explain takes one output, not {len(outputs)}. Add them up, or explain each."
            )
        return Explanation(snapshot, outputs[0], x)
