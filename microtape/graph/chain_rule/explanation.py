"""What `explain` returns."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microtape._engine import Completion, Tensor, replay
from microtape.graph.chain_rule import typeset
from microtape.graph.chain_rule.check import finite_differences
from microtape.graph.chain_rule.paths import Edge, Paths, edges_to
from microtape.graph.chain_rule.report import (
    MAX_FACTORS,
    Report,
    Section,
    added_up,
    counted,
    definitions,
    in_numbers,
    label_of,
    row_for,
    verdict_of,
)
from microtape.graph.chain_rule.slopes import Slopes, Value
from microtape.graph.diagnosis.flow import is_same
from microtape.graph.public import Graph, GraphNode
from microtape.graph.snapshot import Snapshot
from microtape.graph.subject import Subject

MAX_LISTED = 100  # with more paths than this, only the largest are worked out
LARGEST = 10
MAX_SHOWN = 6
MAX_WORK = 200_000  # edges walked; fewer paths are listed if they are very long
ARRAY_EDGE = 10  # the work of an edge between arrays, and again for each
ELEMENTS = 5000  # this many of their elements

Gradient = float | NDArray[Any] | None


class Path:
    """One way back from the output to the input.

    `value` is the gradient that it carries: a float, an array of the input's shape, or None if
    that needs a value that was not kept.
    """

    def __init__(self, snapshot: Snapshot, start: int, edges: list[Edge], value: Value) -> None:
        self.value = plain(value)
        self._snapshot, self._start, self._edges = snapshot, start, edges

    @cached_property
    def nodes(self) -> list[GraphNode]:
        """The nodes on the way, from the output to the input, as in `mt.Graph`."""
        graph = Graph(self._snapshot)
        return [graph._node(id) for id in (self._start, *(edge.source for edge in self._edges))]

    def __repr__(self) -> str:
        row = row_for(Slopes(self._snapshot), self._edges, None)
        return f"<Path {row.route or 'of no steps'}: {in_numbers(self.value)}>"


class Explanation:
    """A derivative as a sum over paths. It shows itself in a notebook and in a terminal.

    - `total`: the derivative, from the engine's own pass.
    - `paths`: the paths that add up to it, largest first. Of very many, only the largest.
    - `count`: how many paths there are in all.
    - `cut_paths`: the paths that a detach cuts, each with the value that it would have added.
    """

    def __init__(self, snapshot: Snapshot, output: int, x: Tensor) -> None:
        self._snapshot, self._output, self._slopes = snapshot, output, Slopes(snapshot)
        self._goals = {id for id, node in enumerate(snapshot.engine) if is_same(node, x._node)}
        self._names = label_of(snapshot, output), self._name_of(x)
        y = snapshot.engine[output]
        given = snapshot.subject.seeds.get(output) if y.shape else None
        self._seed = np.ones(y.shape, y.dtype) if given is None else given._node.value

        edges = edges_to(snapshot, self._goals)
        has_cuts = any(edge.is_cut for onward in edges.values() for edge in onward)
        live = Paths(edges, output, self._goals, cut=False)
        cut = Paths(edges if has_cuts else {}, output, self._goals, cut=True)
        total = self._engines_total(x)
        self.total, self.count = plain(total), live.count
        self.paths, self.cut_paths = self._listed(live), self._listed(cut)
        self._report = self._write(x, live, cut, total)

    def __repr__(self) -> str:
        return typeset.as_text(self._report)

    def _repr_html_(self) -> str:
        return typeset.as_html(self._report)

    def _repr_latex_(self) -> str:
        return typeset.as_latex(self._report)

    # Numbers

    def _engines_total(self, x: Tensor) -> Value:
        y = self._snapshot.engine[self._output]
        if self._seed is None:
            return None
        events = replay([y], [self._seed], [x._node]) if y.tracked else []
        self._slopes.read_gains(events)
        for event in events:
            if isinstance(event, Completion) and event.gradient and is_same(event.node, x._node):
                return event.gradient.value
        return np.zeros(x.shape, x.dtype)

    def _listed(self, paths: Paths) -> list[Path]:
        sizes = [math.prod(self._snapshot.engine[id].shape) for id, _ in paths.ways]
        work = 1 if max(sizes, default=1) == 1 else ARRAY_EDGE * (1 + np.mean(sizes) / ELEMENTS)
        affordable = max(1, int(MAX_WORK / (work * paths.longest + 1)))
        if paths.count <= min(MAX_LISTED, affordable):
            ways = paths.largest(lambda edge: 1.0)
        else:
            ways = islice(paths.largest(self._slopes.gain), min(LARGEST, affordable))
        found = [
            Path(self._snapshot, self._output, way, self._slopes.along(way, self._seed))
            for way in ways
        ]
        return sorted(found, key=lambda path: -magnitude(path.value))

    # Words

    def _name_of(self, x: Tensor) -> str:
        if self._goals:
            return label_of(self._snapshot, min(self._goals))
        aside = Subject(x)
        return aside.names.get(aside.ends[0], "x")

    def _write(self, x: Tensor, live: Paths, cut: Paths, total: Value) -> Report:
        y, name = self._names
        heading = f"Multiply along the one path from {y} back to {name}."
        if live.count > 1:
            heading = (
                f"There are {counted(live.count, 'path')} from {y} back to {name}. "
                "Multiply along each, and add them up."
            )
        elif not live.count:
            heading = f"No gradient flows from {y} to {name}."
            heading += "" if cut.count else " mt.diagnose says why."
        elif not self.paths[0]._edges:
            heading = f"{y} is the input itself."
        sections = [self._section(heading, self.paths, live.count, total)]
        if cut.count:
            sections.append(self._cut_section(cut, total))
        verdict = ""
        if live.count and total is not None and self._seed is not None and x.size:
            check = finite_differences(self._snapshot, live, self._seed, total)
            ops: set[Any] = {self._snapshot.engine[id].op for id, _ in live.ways}
            verdict = verdict_of(check, x.size > 1, bool(cut.count), ops - {None})
        result = in_numbers(total)
        if live.count > 1 and live.count == len(sections[0].rows) and not x.shape:
            result = f"{added_up(sections[0].rows)} = {result}"
        return Report(y, name, result, sections, list(self._remarks(x, total)), verdict)

    def _section(self, heading: str, paths: list[Path], count: int, total: Value) -> Section:
        shown = to_show(paths)
        rows = [row_for(self._slopes, path._edges, as_array(path.value)) for path in shown]
        if not rows or count == len(rows):
            return Section(heading, rows, "")
        is_exact = count == len(paths) or all(row.is_scalar for row in rows)
        which = "the largest" if is_exact else "likely to be the largest"
        heading += f" {'This one is' if len(rows) == 1 else f'These {len(rows)} are'} {which}."
        values: list[Any] = [total, *(path.value for path in shown)]
        is_known = all(value is not None for value in values)
        rest = f" Together they give {in_numbers(values[0] - sum(values[1:]))}." if is_known else ""
        return Section(heading, rows, f"Not shown: {counted(count - len(rows), 'path')}.{rest}")

    def _cut_section(self, cut: Paths, total: Value) -> Section:
        added = self._slopes.total(cut, self._seed)
        ops = {self._snapshot.ops[e.consumer] for p in self.cut_paths for e in p._edges if e.is_cut}
        cause = (
            "A detach"
            if ops == {"detach"}
            else "A detach or no_grad"
            if "detach" in ops
            else "no_grad"
        )
        heading = f"{cause} cuts {counted(cut.count, 'path')}"
        if self._is_partly_known():
            heading += ", and perhaps more."
        elif added is None or total is None:
            heading += ". What that leaves out is unknown, because large values were not kept."
        else:
            heading += (
                f", which would have added {in_numbers(added)} and made the derivative "
                f"{in_numbers(total + added)}."
            )
        return self._section(heading, self.cut_paths, cut.count, added)

    def _is_partly_known(self) -> bool:
        """Whether a cut forgot some history that may lead to the input."""
        engine = self._snapshot.engine
        born = min((engine[id].serial for id in self._goals), default=0)
        return any(node.truncated and node.serial > born and node.tracked for node in engine)

    def _remarks(self, x: Tensor, total: Value) -> Iterator[str]:
        y, name = self._names
        shown = [path._edges for path in to_show(self.paths) + to_show(self.cut_paths)]
        yield from definitions(self._snapshot, shown)
        if not all(self._slopes.is_scalar(edge) for path in shown for edge in path):
            yield "Between arrays, each factor is a rule that takes the gradient g one step back."
        if self._seed is not None and np.any(self._seed != 1):
            yield f"The elements of {y} are weighted by the seed of its last pass."
        elif self._seed is not None and self._seed.size != 1:
            yield f"{y} is an array, so this is the derivative of its sum."
        is_unknown = total is None or any(path.value is None for path in self.cut_paths)
        if is_unknown or self._is_partly_known():
            yield "Not all of this graph was kept. To keep it, compute inside `with mt.record():`."
        account = x._node.account
        stored = None if account is None or not account.passes else account.grad
        if stored is None or total is None:
            return
        if not np.allclose(np.asarray(stored._node.value), total, 1e-4, 0, equal_nan=True):
            yield (
                f"{name}.grad holds something else ({in_numbers(stored._node.value)}), "
                "because of other passes, a seed, a hook or a later change."
            )


def to_show(paths: list[Path]) -> list[Path]:
    are_long = any(len(path._edges) > MAX_FACTORS for path in paths[:MAX_SHOWN])
    return [path for path in paths[: MAX_SHOWN // 2 if are_long else MAX_SHOWN] if path._edges]


def plain(value: Value) -> Gradient:
    return None if value is None else np.array(value) if np.ndim(value) else float(value)


def as_array(value: Gradient) -> Value:
    return None if value is None else np.asarray(value)


def magnitude(value: Gradient) -> float:
    size = 0.0 if value is None else float(np.abs(value).max(initial=0))
    return math.inf if math.isnan(size) else size
