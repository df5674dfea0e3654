"""Tapes: a full record of a stretch of computation, for inspection."""

import html
import linecache
import warnings
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

from microtape._engine import Block, Node, Tensor, current_mode, wrap
from microtape._streams import printable
from microtape.autograd.failures import LIBRARIES, Attempt, Failure, failure_of
from microtape.autograd.printing import brief
from microtape.ops.callers import frame_outside

MAX_ROWS = 60


class Source(NamedTuple):
    file: str
    line: int
    text: str


class Entry(NamedTuple):
    node: Node
    source: Source
    escape: str | None  # how the node's value left the graph, or None if this entry is its op


class ForeignRecorder(Protocol):
    """Records another library's calls while a tape is open."""

    failure: Failure | None

    @property
    def has_entries(self) -> bool: ...
    def open(self) -> None: ...
    def close(self) -> None: ...
    def note_error(self, error: Exception) -> None: ...
    def entries(self) -> list[Entry]: ...


class Tape(Block):
    """What `mt.record()` saw. Print it for a table, or give it to `mt.draw` or `mt.inspect`."""

    # `tracing` sets these.
    _new_recorder: Callable[[], ForeignRecorder | None] = staticmethod(lambda: None)
    _why_no_recorder: Callable[[], str | None] = staticmethod(lambda: None)

    def __init__(self) -> None:
        self._foreign: ForeignRecorder | None = None
        self._entries: list[Entry] = []
        self._passes: list[list[Node]] = []  # the outputs of each `backward()`
        self._held: list[Tensor] = []  # a value with a handle is never freed
        self._saved_options: list[object] = []  # nor is an index array with one of these
        self._sources: dict[tuple[str, int], Source] = {}
        self._was_recording: bool | None = None
        self._attempt: Attempt | None = None  # an op that raised, until the program carries on
        self._failure: Failure | None = None

    def __enter__(self) -> Self:
        if self._was_recording is not None:
            raise RuntimeError("This tape is already recording. Open another with mt.record().")
        self._foreign = (
            self._foreign or Tape._new_recorder()
        )  # first, since an interrupt can land in a call
        mode = current_mode()
        self._was_recording, self._attempt, self._failure = mode.recording, None, None
        mode.recording, mode.tapes = True, (*(mode.tapes or ()), self)
        if self._foreign is not None:
            self._foreign.open()
        return self

    def _close(self) -> None:
        if self._was_recording is not None:
            if self._foreign is not None:
                self._foreign.close()
            mode = current_mode()
            mode.tapes = tuple(tape for tape in mode.tapes or () if tape is not self) or None
            mode.recording, self._was_recording = self._was_recording, None
            if not (self._foreign or self._entries) and (reason := Tape._why_no_recorder()):
                warnings.warn(f"This tape is empty. {reason}", RuntimeWarning, stacklevel=2)

    @property
    def _is_foreign(self) -> bool:
        """Whether it is the other library's program. Ours comes first: its ops may call that."""
        if self._foreign is None or self._attempt or any(e.node.tracked for e in self._entries):
            return False
        return bool(self._foreign.failure or self._foreign.has_entries)

    def _shown(self) -> list[Entry]:
        return self._foreign.entries() if self._foreign and self._is_foreign else self._entries

    def __len__(self) -> int:
        return sum(entry.escape is None for entry in self._shown())

    def _note_op(self, node: Node) -> None:
        self._entries.append(Entry(node, self._source(), None))
        self._attempt = None
        self._held += [wrap(item) for item in (node, *node.inputs) if item.shape]
        if (saved_options := node.saved_options) is not None:
            self._saved_options.append(saved_options)

    def _note_escape(self, node: Node, how: str) -> None:
        self._entries.append(Entry(node, self._source(), how))
        self._held.append(wrap(node))

    def _note_attempt(self, node: Node) -> None:
        frame = frame_outside(*LIBRARIES)
        self._attempt = Attempt(node, frame.f_code, frame.f_lasti)
        self._held += [wrap(item) for item in node.inputs if item.shape]

    def _note_error(self, error: Exception) -> None:
        if self._foreign is not None:
            self._foreign.note_error(error)
        self._failure = failure_of(error, self._attempt)
        self._held += [wrap(item) for item in self._failure.attempt.node.inputs if item.shape]

    def _source(self) -> Source:
        """The line of the user's code that is running."""
        frame = frame_outside(*LIBRARIES)
        place = frame.f_code.co_filename, frame.f_lineno
        if place not in self._sources:
            self._sources[place] = Source(*place, linecache.getline(*place).strip())
        return self._sources[place]

    def _table(self) -> list[tuple[str, ...]]:
        entries = self._shown()
        ops = (entry.node for entry in entries if entry.escape is None)
        numbers = {node: number for number, node in enumerate(ops, 1)}

        def mention(node: Node) -> str:
            if node.name is not None:
                return node.name
            return f"#{numbers[node]}" if node in numbers else brief(node)

        def row(entry: Entry) -> tuple[str, ...]:
            node, line = entry.node, f"{entry.source.line}: {entry.source.text}".rstrip(": ")
            if entry.escape is not None:
                return "", entry.escape, mention(node), brief(node), "left the graph", line
            inputs = ", ".join(mention(item) for item in node.inputs[:4])
            inputs += ", …" if len(node.inputs) > 4 else ""
            status = "tracked" if node.tracked else "no_grad" if node.no_grad else "constant"
            name = node.op.name if node.op else ""
            return f"#{numbers[node]}", name, inputs, brief(node), status, line

        table: list[tuple[str, ...]] = [("", "op", "inputs", "value", "gradient", "line")]
        if len(entries) <= MAX_ROWS:
            return table + [row(entry) for entry in entries]
        half = MAX_ROWS // 2
        gap = ("…", f"{len(entries) - MAX_ROWS} more", "", "", "", "")
        return [*table, *map(row, entries[:half]), gap, *map(row, entries[-half:])]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return printable(
            "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        )

    def _repr_html_(self) -> str:
        def cells(row: tuple[str, ...], tag: str) -> str:
            # MathJax skips <code>, so a name with dollar signs stays text.
            start = f'<{tag} style="text-align: left"><code style="background: none">'
            return "".join(f"{start}{html.escape(cell)}</code></{tag}>" for cell in row)

        heading, *rows = self._table()
        body = "".join(f"<tr>{cells(row, 'td')}</tr>" for row in rows)
        return f"<table><thead><tr>{cells(heading, 'th')}</tr></thead><tbody>{body}</tbody></table>"


def record() -> Tape:
    """Record in this block, even inside `no_grad`, and keep all that inspection can use.

    The tape holds every op in order, with its source line and its full value. That includes ops
    on constants and under `no_grad`, and each place where a tracked value left the graph.
    If an exception ends the block, pictures of the tape end with the op that failed.
    Once PyTorch is imported, it records PyTorch's calls in the same way.

    >>> x = mt.tensor(2.0, requires_grad=True, name="x")
    >>> with mt.record() as tape:
    ...     y = mt.sin(x) * x
    >>> len(tape)
    2
    """
    return Tape()
