"""Which nodes a picture shows by themselves, which it folds into blocks, and the links between."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from microtape.analysis.blocks import Block, Blocks
from microtape.tracing.model import Trace

Unit = int | Block  # one visible thing
FILL = 0.5  # how much of the budget a graph that had to be folded may use
SMALL_BLOCK = 30  # nodes; unfolding one unfolds all that is in it
MAX_PARALLEL = 4  # edges between the same two nodes


@dataclass(frozen=True)
class View:
    folded: frozenset[str] = frozenset()  # block ids that override the automatic choice
    unfolded: frozenset[str] = frozenset()
    fold_rules: bool = False
    focus: int | None = None  # show only this node and its ancestors
    only: frozenset[int] | None = None  # show only these ops, with their leaves and constants
    hide_constants: bool = False
    reveal: frozenset[int] = frozenset()  # nodes to show even if their block is folded
    budget: int = 150  # a graph with more boxes folds by itself


class Link(NamedTuple):
    source: Unit
    consumer: Unit
    position: int | None  # None if it stands for several edges


class Folding:
    def __init__(self, trace: Trace, view: View) -> None:
        self._trace, self._view = trace, view
        shown = self._shown()
        literals = len(
            trace.literals.intersection(np.flatnonzero(shown)[: 8 * view.budget].tolist())
        )
        self._crowded = int(shown.sum()) - literals > view.budget
        self.blocks = Blocks(trace, shown, self._crowded)
        self.lanes = self.blocks.all_lanes
        self._landmarks = self._find_landmarks()
        self._opened = self._open_within_budget() if self._crowded else set()

        self.units: list[Unit] = []
        self.frames: dict[Unit, tuple[Block, ...]] = {}  # the open blocks drawn around a unit
        self.parents: dict[Unit, Block] = {}  # the innermost block that could hide it
        for root in self.blocks.roots:
            self._unfold(root, (), not self._crowded or len(root.members) <= view.budget / 5)
        self.units.sort(key=lambda unit: unit if isinstance(unit, int) else int(unit.members[-1]))
        self._index = np.full(len(trace), -1)
        for index, unit in enumerate(self.units):
            self._index[unit.members if isinstance(unit, Block) else unit] = index
        self.links = self._find_links()

    def unit_of(self, id: int) -> Unit | None:
        """The node itself, the block that hides it, or None if the view leaves it out."""
        return None if self._index[id] < 0 else self.units[self._index[id]]

    def lane_of(self, unit: Unit) -> int:
        return unit.lane if isinstance(unit, Block) else int(self.blocks.lanes[unit])

    def _shown(self) -> NDArray[np.bool_]:
        trace, focus = self._trace, self._view.focus
        shown = [focus is None] * len(trace)
        if focus is not None:
            shown[focus] = True
            for id in range(focus, -1, -1):
                for source in trace.inputs[id] if shown[id] else ():
                    shown[source] = True
        if (only := self._view.only) is not None:
            uses = (
                (source, id) for id in only for source in trace.inputs[id] if not trace.ops[source]
            )
            given = {source for source, id in uses if trace.made_in[source] is trace.made_in[id]}
            shown = [is_shown and (id in only or id in given) for id, is_shown in enumerate(shown)]
        if self._view.hide_constants:
            kept = {focus, *trace.ends}
            for id, is_tracked in enumerate(trace.tracked):
                if not is_tracked and trace.roles[id] not in ("detach", "zero"):
                    shown[id] = shown[id] and id in kept
        return np.array(shown)

    def _find_landmarks(self) -> list[int]:
        """The ends of each lane, which stay in sight when what lies between them is folded."""
        trace = self._trace
        inputs = [*self.blocks.main_inputs, *trace.wrt[:8]]
        landmarks = [*inputs, *trace.outputs[:8], *trace.ends[-8:]]
        for made in trace.passes[-8:]:
            landmarks += made.seeds[:8]
            ends = made.outputs[:8] if made.is_tangent else inputs
            landmarks += [made.gradients[id] for id in ends if id in made.gradients]
        return landmarks

    def _open_within_budget(self) -> set[str]:
        """Open each lane a level at a time, while there is room. Repeats stay folded."""
        roots, children = self.blocks.roots, self.blocks.children
        room = FILL * self._view.budget - len(self._landmarks)
        opened: set[str] = set()
        levels = [[root] for root in roots]
        while levels:
            growths = [sum(len(children(block)) - 1 for block in level) for level in levels]
            next_up = 0 if levels[0][0] in roots else growths.index(min(growths))
            level = levels.pop(next_up)
            if growths[next_up] > room and level[0] not in roots:
                continue
            room -= growths[next_up]
            opened.update(block.id for block in level)
            inner = [c for block in level for c in children(block) if isinstance(c, Block)]
            if inner := [block for block in inner if block.kind not in ("repeat", "inputs")]:
                levels.append(inner)
        return opened

    def _unfold(self, block: Block, frames: tuple[Block, ...], wholly: bool) -> None:
        view = self._view
        for child in self.blocks.children(block):
            if block not in self.blocks.roots:
                self.parents[child] = block
            if not isinstance(child, Block):
                self._show(child, frames)
                continue
            is_asked = child.id in view.unfolded
            is_open = wholly or child.id in self._opened
            if child.kind == "rule" and view.fold_rules:
                is_open = False
            if child.id in view.folded or not (is_asked or is_open):
                self._fold(child, frames)
                continue
            inner = frames
            is_everything = view.only is not None and len(child.members) == len(block.members)
            if is_asked or (child.kind == "scope" and not is_everything):
                inner = (*frames, child)
            self._unfold(child, inner, wholly or (is_asked and len(child.members) <= SMALL_BLOCK))

    def _fold(self, block: Block, frames: tuple[Block, ...]) -> None:
        spared = [*self._view.reveal, *([] if block.kind == "rule" else self._landmarks)]
        is_spared = np.isin(block.members, spared)
        if np.count_nonzero(~is_spared) < 2 and block.id not in self._view.folded:
            is_spared[:] = True
        elif is_spared.all():  # the reader asked for this block, so it must hide something
            is_spared = np.isin(block.members, list(self._view.reveal))
        for id in block.members[is_spared].tolist():
            self._show(id, frames)
        if not is_spared.all():
            block.members = block.members[~is_spared]
            self._show(block, frames)

    def _show(self, unit: Unit, frames: tuple[Block, ...]) -> None:
        self.units.append(unit)
        self.frames[unit] = frames

    def _find_links(self) -> list[Link]:
        sources, consumers = self._index[self.blocks.sources], self._index[self.blocks.consumers]
        crosses = (sources != consumers) & (sources >= 0) & (consumers >= 0)
        links = []
        for pair in np.unique(consumers[crosses] * len(self.units) + sources[crosses]).tolist():
            consumer, source = (self.units[index] for index in divmod(pair, len(self.units)))
            if isinstance(source, Block) or isinstance(consumer, Block):
                links.append(Link(source, consumer, None))
                continue
            positions = [i for i, id in enumerate(self._trace.inputs[consumer]) if id == source]
            links += [Link(source, consumer, position) for position in positions[:MAX_PARALLEL]]
        for id in self.units if self._view.only is not None else ():
            inputs = enumerate(self._trace.inputs[id] if isinstance(id, int) else ())
            links += [
                Link(i, id, n) for n, i in inputs if self._index[i] < 0 and self._trace.tracked[i]
            ]
        return links
