"""One snapshot on show: its steps, its findings, and its drawing in each view."""

from typing import Any

from microtape.graph import Graph
from microtape.graph.diagnose import marked
from microtape.graph.folding import Unit, View
from microtape.graph.snapshot import Snapshot
from microtape.graph.steps import Steps
from microtape.render.picture import Drawing, render
from microtape.widgets.scene import describe_scene

MAX_DIAGNOSED = 5000  # nodes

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
    def __init__(self, snapshot: Snapshot, quiz: bool, like: Drawing | None = None) -> None:
        self.snapshot, self.steps, self.graph = snapshot, Steps(snapshot), Graph(snapshot)
        self._quiz, self._drawing = quiz, like
        # In a quiz, "dead relu" would give the answer away.
        self._causes = {} if quiz or len(snapshot.subject) > MAX_DIAGNOSED else marked(snapshot)

    def successor(self, snapshot: Snapshot) -> "Exhibit":
        """One that keeps this layout, if its graph has the same structure."""
        return Exhibit(snapshot, self._quiz, self._drawing)

    def shares(self, other: Snapshot, id: int | None) -> bool:
        """Whether an id means the same node in another snapshot."""
        if id is None or id >= min(len(self.snapshot), len(other)):
            return False
        mine, theirs = (
            (s.ops[id], s.inputs[id], s.labels.name(id)) for s in (self.snapshot, other)
        )
        return mine == theirs

    def unit_of(self, id: int) -> Unit | None:
        """What stands for a node in the last scene."""
        return None if self._drawing is None else self._drawing.folding.unit_of(id)

    def scene(self, settings: Settings) -> dict[str, Any]:
        drawing = self._drawing = self._render(settings)
        focus = settings["focus"]
        return describe_scene(self.steps, drawing.folding, self._quiz) | {
            "svg": drawing.svg,
            "focusLabel": None if focus is None else self.snapshot.labels.label(focus),
            "findings": [
                {"node": id, "text": f"{cause.what} {cause.remedy}"}
                for id, cause in reversed(self._causes.items())
            ],
        }

    def still(self, settings: Settings, step: int | None, selected: int | None) -> Drawing:
        """The picture for a file, or for a viewer that cannot run the widget."""
        return self._render(settings, step=step, selected=selected, hide_gradients=self._quiz)

    def _render(self, settings: Settings, **options: Any) -> Drawing:
        sets = {name: frozenset(settings[name]) for name in ("folded", "unfolded", "reveal")}
        marks = {id: cause.mark for id, cause in self._causes.items()}
        view = View(**settings | sets)
        return render(self.snapshot, view, marks=marks, like=self._drawing, **options)
