"""`mt.explain`: the chain rule, as a sum over paths."""

from functools import cached_property

import numpy as np

from microtape._streams import printable
from microtape.analysis.chain_rule import ChainRule, Share, Value
from microtape.analysis.flow import settle_result
from microtape.reports.graph import GraphNode, graph_node
from microtape.text import typeset
from microtape.text.derivation import Derivation, in_numbers, label_of, route_of
from microtape.text.labels import Labels
from microtape.tracing import Tensor
from microtape.tracing.capture import Drawable, collector_paused, trace_of
from microtape.tracing.model import Array
from microtape.tracing.peeking import is_tensor, zeros_for


class Path:
    """One way back from the output to the input.

    `value` is the gradient that it carries: a number, an array of the input's shape, or None if
    that needs a value that was not kept.
    """

    def __init__(self, labels: Labels, start: int, share: Share) -> None:
        self.value = plain(share.value)
        self._labels, self._start, self._edges = labels, start, share.edges

    @cached_property
    def nodes(self) -> list[GraphNode]:
        """The nodes on the way, from the output to the input, as in `mt.Graph`."""
        ids = [self._start, *(edge.source for edge in self._edges)]
        return [graph_node(self._labels, id) for id in ids]

    def __repr__(self) -> str:
        route = route_of(self._labels, self._edges)
        return printable(f"<Path {route or 'of no steps'}: {in_numbers(self.value)}>")


class Explanation:
    """A derivative as a sum over paths. It shows itself in a notebook and in a terminal.

    - `total`: the derivative, from the engine's own pass.
    - `paths`: the paths that add up to it, largest first. Of very many, only the largest.
    - `count`: how many paths there are in all.
    - `cut_paths`: the paths that a detach cuts, each with the value that it would have added.
    """

    def __init__(self, labels: Labels, chain: ChainRule, name: str) -> None:
        self.total, self.count = plain(chain.total), chain.live.count
        self.paths = [Path(labels, chain.output, share) for share in chain.shares]
        self.cut_paths = [Path(labels, chain.output, share) for share in chain.cut_shares]
        self._report = Derivation(labels, chain, name).report()

    def __repr__(self) -> str:
        return printable(typeset.as_text(self._report))

    def _repr_html_(self) -> str:
        return typeset.as_html(self._report)

    def _repr_latex_(self) -> str:
        return typeset.as_latex(self._report)


def explain(y: Drawable, x: Tensor) -> Explanation:
    """Show the derivative of `y` for `x` as a sum over paths, and check it by finite differences.

    `y` is a tensor or a tape; an array is summed, or weighted by the seed of its last pass.
    Paths that a detach cuts are listed apart. Nothing is changed.

    >>> x = mt.tensor(3.0, requires_grad=True)
    >>> explanation = mt.explain(x**2 + 5 * x, x)
    >>> [path.value for path in explanation.paths], explanation.total
    ([6.0, 5.0], 11.0)
    """
    if not is_tensor(x):
        raise TypeError(
            f"explain takes one tensor as x, not {type(x).__name__}. "
            "Pass the tensor whose gradient you want explained, as in mt.explain(loss, w)."
        )
    if not x.requires_grad:
        raise ValueError(
            f"explain was asked about {x.name or 'a tensor'} of shape {tuple(x.shape)}, which does "
            "not require grad. Make it with requires_grad=True before you compute with it."
        )
    with collector_paused(), np.errstate(all="ignore"):
        trace = settle_result(trace_of(y, surroundings=True))
        if trace.failure and not trace.outputs:
            raise ValueError(
                f"This tape ended in {trace.failure.kind} before it had a result, so there is no "
                "derivative to explain. mt.diagnose(tape) and mt.draw(tape) show where."
            )
        output, *others = trace.outputs or trace.ends[-1:]
        if others:
            raise ValueError(
                f"explain takes one output, not {len(others) + 1}. Add them up, or explain each."
            )
        labels, goals = Labels(trace), {id for id in trace.source.versions(x) if trace.tracked[id]}
        name = (
            label_of(labels, min(goals)) if goals else Labels(own := trace_of(x)).name(own.ends[0])
        )
        chain = ChainRule(trace, output, goals, zeros_for(x))
        return Explanation(labels, chain, name or "x")


def plain(value: Value) -> complex | Array | None:
    if value is None or np.ndim(value):
        return None if value is None else np.array(value)
    return complex(value) if np.iscomplexobj(value) else float(value)
