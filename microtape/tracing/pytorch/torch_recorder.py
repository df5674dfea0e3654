"""PyTorch's part of one tape."""

import weakref
from collections.abc import Iterator
from typing import Any

from microtape.autograd import tape
from microtape.autograd.failures import Attempt, Failure, message_of
from microtape.tracing.pytorch.entry import Entry, Spot
from microtape.tracing.pytorch.interception import THREAD, Listener
from microtape.tracing.pytorch.library import is_library, torch
from microtape.tracing.pytorch.notes import Escape, Log
from microtape.tracing.pytorch.real_passes import RealPass
from microtape.tracing.sites import Sites

LOGS: weakref.WeakKeyDictionary[Log, None] = weakref.WeakKeyDictionary()  # oldest first


class TorchRecorder:
    """Tapes inside each other share a log, and each has its own stretch of that."""

    def __init__(self) -> None:
        self.log = Log()
        self.failure: Failure | None = None
        self._events: list[Entry | Escape] = []
        self._passes: list[RealPass] = []
        self._listener: Listener | None = None
        self._starts: tuple[int, int] | None = None

    def open(self) -> None:
        listener = self._listener = getattr(THREAD, "listener", None) or Listener(self.log)
        self.log, self.failure = listener.log, None
        self._starts = len(self.log.events), len(self.log.passes)
        LOGS[self.log] = None
        listener.tapes.add(self)
        if len(listener.tapes) == 1:
            listener.start()

    def close(self) -> None:
        self._events, self._passes, self._starts = self.events, self.passes, None
        if self._listener is not None:
            self._listener.tapes.discard(self)
            if not self._listener.tapes:
                self._listener.stop()

    @property
    def events(self) -> list[Entry | Escape]:
        return self._events + (self.log.events[self._starts[0] :] if self._starts else [])

    @property
    def has_entries(self) -> bool:
        return any(isinstance(each, Entry) for each in self.events) or bool(self.passes)

    @property
    def passes(self) -> list[RealPass]:
        return self._passes + (self.log.passes[self._starts[1] :] if self._starts else [])

    def note_error(self, error: Exception) -> None:
        """A layer may have put the error of the op that raised in other words."""
        accident = self._listener.accident if self._listener else None
        errors = (error, error.__cause__, error.__context__)
        if accident is not None and accident.error in map(id, errors):
            entry = accident.entry
            place = next(users_code(entry.spot), None)
        else:
            entry, place, step = (
                Entry(None, (), (), torch.float64, False),
                None,
                error.__traceback__,
            )
            while step is not None:
                if place is None or not is_library(step.tb_frame.f_code):
                    place = step.tb_frame.f_code, step.tb_lasti
                step = step.tb_next
        if place is not None and (entry.op or self._events):
            attempt = Attempt(entry, *place)  # type: ignore[arg-type]
            self.failure = Failure(attempt, type(error).__name__, message_of(error))

    def entries(self) -> list[tape.Entry]:
        sites = Sites()

        def row(entry: Any, spot: Spot, escape: str | None) -> tape.Entry:
            place = next(users_code(spot), (spot.call.code, spot.offset))
            return tape.Entry(entry, sites.at(*place).source, escape)

        return [
            row(each.entry, each.spot, each.how)
            if isinstance(each, Escape)
            else row(each, each.spot, None)
            for each in self.events
        ]


def users_code(spot: Spot) -> Iterator[tuple[Any, int]]:
    """Each of the user's frames with its running instruction, innermost first."""
    call, offset = spot.call, spot.offset
    while call is not None:
        if not is_library(call.code):
            yield call.code, offset
        call, offset = call.parent, call.offset
