"""Rules that raised, and so left the gradients behind them unknown."""

from collections.abc import Iterator

from microtape.analysis.causes.cause import Cause
from microtape.analysis.flow import UNKNOWN, Flow


def refused(flow: Flow, targets: list[int]) -> Iterator[Cause]:
    """Only those on the way to the targets: an op's rule for another input does not matter."""
    if not flow.refusals:
        return
    unknown = [x for x in targets if flow.size(x) == UNKNOWN]
    senders = {
        sent.consumer
        for id in {*unknown, *flow.above(unknown)}
        for sent in flow.arrivals[id]
        if flow.length(sent.part) == UNKNOWN
    }
    for id, error in flow.refusals.items():
        if id in senders:
            yield Cause("rule_failed", "rule_failed", id, error=error)
