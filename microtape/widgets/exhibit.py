"""One snapshot on show: its steps, its findings, and its drawing in each view."""

from typing import Any

from microtape.graph import Graph
from microtape.graph.blocks import Block
from microtape.graph.folding import Unit, View
from microtape.graph.snapshot import Snapshot
from microtape.graph.steps import Steps
from microtape.graph.table import collector_paused
from microtape.render.picture import Drawing, findings, render
from microtape.widgets.scene import describe_scene

TOO_MUCH = (
    "That would take too long to lay out. Fold something else first, or select a node and "
    "choose Focus."
)

Settings = dict[str, Any]  # a View, in the form that the browser edits
PLAIN_VIEW: Settings = {
    "folded": [],
    "unfolded": [],
    "reveal": [],
    "focus": None,
    "fold_rules": False,
    "hide_constants": False,
}


class Exhibit:
    def __init__(
        self, snapshot: Snapshot, quiz: bool, roomy: bool, earlier: "Exhibit | None" = None
    ) -> None:
        """It keeps the layout of `earlier`, if their graphs have the same structure."""
        self.snapshot, self.steps, self.graph = snapshot, Steps(snapshot), Graph(snapshot)
        self.quiz, self.roomy = quiz, roomy
        self._drawing: Drawing | None = earlier._drawing if earlier else None
        self._unfolded: set[str] = earlier._unfolded if earlier else set()
        # In a quiz, "dead relu" would give the answer away.
        causes = {} if quiz else findings(snapshot)
        self._marks = {id: cause.mark for id, cause in causes.items()}
        self._messages = {id: cause.message for id, cause in causes.items()}

    def carried_over(self, id: int | None, other: Snapshot) -> int | None:
        """The id if it means the same node in another snapshot, or else None."""
        if id is None or id >= min(len(self.snapshot), len(other)):
            return None
        mine, theirs = (
            (s.ops[id], s.inputs[id], s.labels.name(id)) for s in (self.snapshot, other)
        )
        return id if mine == theirs else None

    def unit_of(self, id: int) -> Unit | None:
        """What stands for a node in the last scene."""
        return None if self._drawing is None else self._drawing.folding.unit_of(id)

    @collector_paused()
    def scene(self, settings: Settings) -> dict[str, Any]:
        drawing, unfolded = self._render(settings), set(settings["unfolded"])
        folded = {unit.id for unit in drawing.folding.units if isinstance(unit, Block)}
        if unfolded - self._unfolded and unfolded & folded:
            # The layout fell back to a coarser view, which would undo all the earlier unfolding.
            raise ValueError(TOO_MUCH)
        self._drawing, self._unfolded, focus = drawing, unfolded, settings["focus"]
        return describe_scene(self.steps, drawing.folding, self.quiz) | {
            "svg": drawing.svg,
            "focusLabel": None if focus is None else self.snapshot.labels.label(focus),
            "findings": [{"node": id, "text": self._messages[id]} for id in reversed(self._marks)],
        }

    def still(self, settings: Settings, step: int | None, selected: int | None) -> Drawing:
        """The picture for a file, or for a viewer that cannot run the widget."""
        if self._drawing and step is None and selected is None and not self.quiz:
            return self._drawing
        return self._render(settings, step=step, selected=selected, hide_gradients=self.quiz)

    def _render(self, settings: Settings, **options: Any) -> Drawing:
        sets: Settings = {k: frozenset(v) for k, v in settings.items() if isinstance(v, list)}
        view = View(**settings | sets)
        return render(
            self.snapshot, view, marks=self._marks, like=self._drawing, roomy=self.roomy, **options
        )
