"""The contributions of one pass, looked up by who sends them or by who receives them."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from microtape.tracing.model import Pass, Trace

Ids = NDArray[np.intp]


class Index:
    """The places at which each id stands in a column. A dict of lists would be slow to fill."""

    def __init__(self, column: Ids) -> None:
        self.order = np.argsort(column, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(column)))

    def __getitem__(self, id: int) -> Ids:
        is_within = id + 1 < len(self._starts)
        return self.order[self._starts[id] : self._starts[id + 1]] if is_within else self.order[:0]


class Traffic:
    """A contribution goes by its place in the pass. A seed's sender is `nobody`."""

    def __init__(self, trace: Trace, made: Pass) -> None:
        self.nobody, self._versions = len(trace), trace.versions
        senders = [self.nobody if c.consumer is None else c.consumer for c in made.contributions]
        self._senders = np.array(senders, np.intp)
        self._targets = np.array([sent.target for sent in made.contributions], np.intp)
        self.sent = Index(self._senders)

    @cached_property
    def _received(self) -> Index:
        owners = np.arange(self.nobody)
        owners[list(self._versions)] = [versions[0] for versions in self._versions.values()]
        return Index(owners[self._targets])

    def received(self, id: int) -> Ids:
        """All versions of a leaf share one sum."""
        return self._received[self._versions.get(id, (id,))[0]]

    def received_by(self, ids: Sequence[int]) -> Ids:
        """From other nodes, so not their seeds."""
        return np.flatnonzero(np.isin(self._targets, ids) & (self._senders != self.nobody))

    def sent_by(self, ids: Sequence[int], only_outward: bool = False) -> Ids:
        """By these nodes' rules, node by node; perhaps only what they send to other nodes."""
        is_member = np.zeros(self.nobody + 1, bool)
        is_member[ids] = True
        is_wanted = is_member[self._senders]
        if only_outward:
            is_wanted &= ~is_member[self._targets]
        return self.sent.order[is_wanted[self.sent.order]]


known: WeakKeyDictionary[Pass, Traffic] = WeakKeyDictionary()


def traffic_of(trace: Trace, made: Pass) -> Traffic:
    if made not in known:
        known[made] = Traffic(trace, made)
    return known[made]
