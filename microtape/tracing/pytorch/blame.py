"""PyTorch says that a backward pass met a freed or a changed value. A tape can say which."""

import re

from microtape.tracing.model import Blame, Trace
from microtape.tracing.pytorch.entry import Entry
from microtape.tracing.pytorch.notes import Log
from microtape.tracing.pytorch.real_passes import reached_from
from microtape.tracing.pytorch.torch_source import TorchSource

FREED = "through the graph a second time"
CHANGED = re.compile(r"inplace operation: \[\S+ \[([\d, ]*)\]\].*expected version (\d+)", re.S)


def blame_for(trace: Trace, source: TorchSource, log: Log) -> Blame | None:
    """None for any other failure, and wherever the culprit would be a guess."""
    assert trace.failure is not None
    outputs, message = list(source.nodes[trace.failure.id].inputs), trace.failure.message
    if FREED in message and (spent := first_spent(outputs, log)):
        return Blame("spent_output" if spent in outputs else "spent", source.ids[spent])
    if (match := CHANGED.search(message)) is None:
        return None
    shape, version = tuple(map(int, re.findall(r"\d+", match[1]))), int(match[2])
    reached = reached_from(outputs)
    writes = [
        source.ids[entry]
        for entry, (old, old_version) in log.overwrites.items()
        if old in reached and (old.shape, old_version) == (shape, version) and entry in source.ids
    ]
    if writes:
        is_one_place = len({trace.sites[id] for id in writes}) == 1
        return Blame("overwritten", writes[-1]) if is_one_place else None
    for entry in reversed(reached):  # a linear layer saves its weight transposed
        if source.ids.get(entry) in trace.updated and shape in (entry.shape, entry.shape[::-1]):
            return Blame("updated", source.ids[entry])
    return None


def first_spent(outputs: list[Entry], log: Log) -> Entry | None:
    """The first op that a pass from these comes to, of those that an earlier pass has freed."""
    spent = reached_from([y for real in log.passes if real.frees_graph for y in real.outputs])
    # An LSTM's state goes with its output, although the pass came only to that.
    calls = {entry.how for entry in spent if getattr(entry.how, "one_of", "")}
    shared = (
        entry
        for entry in reached_from(outputs)
        if not entry.leaf and (entry in spent or entry.how in calls)
    )
    return max(shared, key=lambda entry: entry.serial, default=None)
