"""The two views of a Trace, lanes of ops and the overview, and the choice between them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from microtape.analysis.folding import Folding, View
from microtape.render import graphviz
from microtape.render.directions import structure_of
from microtape.render.lane_scene import Scene
from microtape.render.lane_section import LaneSection
from microtape.render.layout import Geometry, lay_out
from microtape.render.overview.screen import Overview, Wanted
from microtape.render.page import MARGIN, Section, svg_page
from microtape.text.labels import Labels
from microtape.tracing import Tensor
from microtape.tracing.model import Trace
from microtape.tracing.peeking import is_tensor

VIEWS = ("auto", "overview", "ops")
WIDTH, HEIGHT = 1000, 640  # of one screen
LANE_MARGINS = 40  # the page's, and the bar beside a lane
FEW_NODES = 120  # more never read on one screen, so they are not laid out to see
MAX_CARDS, MAX_ARROWS = 1200, 2500  # more is not worth a try
FEW_ARROWS = 80  # if these are slow to lay out, it is the machine that is slow
COARSER_BUDGETS = (60, 0)
COARSER = "This view is folded further, because laying it out in full would take too long."
UNFOLDED = View()

Open = str | Tensor | list[str | Tensor] | tuple[str | Tensor, ...] | None


class Views:
    """Whatever has been laid out is kept, so that opening a card lays out only what is in it."""

    def __init__(
        self,
        labels: Labels,
        marks: Mapping[int, str],
        roomy: bool = False,
        like: "Views | None" = None,
        width: int = WIDTH,
    ) -> None:
        """Lanes with the structure of those last drawn by `like` take their layout.

        `roomy` boxes leave space for the longer numbers that such a later drawing may have.
        """
        self.labels, self._marks, self._roomy = labels, marks, roomy
        self.width = width
        self._layouts: dict[object, list[Geometry]] = {}
        self._inherited = like._layouts if like and like.width == width else {}
        self._lanes: dict[View, LaneSection] = {}

    @cached_property
    def overview(self) -> Overview:
        return Overview(self.labels, self._marks, self.width - 2 * MARGIN)

    def chosen(self, view: str, wanted: Wanted) -> str:
        """What "auto" comes to."""
        if view != "auto":
            return view
        return "ops" if wanted is None and self._ops_fit else "overview"

    def sections(self, view: str, wanted: Wanted, folding: View = UNFOLDED) -> list[Section]:
        if self.chosen(view, wanted) == "ops":
            return [self.lanes(folding)]
        folding = replace(folding, focus=None)
        return self.overview.sections(wanted, lambda ids: self.lanes(replace(folding, only=ids)))

    @cached_property
    def _ops_fit(self) -> bool:
        trace = self.labels.trace
        if len(trace) - len(trace.literals) > FEW_NODES:
            return False
        page = svg_page([self.lanes(UNFOLDED)])
        return int(page.attrib["width"]) <= self.width and int(page.attrib["height"]) <= HEIGHT

    def lanes(self, view: View) -> LaneSection:
        """The view that was asked for, or if that takes too long to lay out, a coarser one."""
        if view not in self._lanes:
            self._lanes[view] = self._finest(view)
        return self._lanes[view]

    def _finest(self, view: View) -> LaneSection:
        plain = replace(view, unfolded=frozenset(), reveal=frozenset())
        *firsts, last = view, *(replace(plain, budget=budget) for budget in COARSER_BUDGETS)
        for tried in firsts:
            with suppress(graphviz.LayoutError):
                return self._laid_out(tried, is_coarser=tried is not view, is_last=False)
        return self._laid_out(last, is_coarser=True, is_last=True)

    def _laid_out(self, view: View, is_coarser: bool, is_last: bool) -> LaneSection:
        folding = Folding(self.labels.trace, view)
        if len(folding.units) > MAX_CARDS or len(folding.links) > MAX_ARROWS:
            raise graphviz.LayoutError("This graph is too tangled to draw. Draw a part of it.")
        scene = Scene(self.labels, folding, self._marks)
        for card in scene.cards.values():
            card.roomy = self._roomy
        if is_coarser:
            scene.lanes[0].remarks.append(COARSER)
        structure = structure_of(scene.lanes), view.only  # other ops need other boxes
        layout = self._layouts.get(structure) or self._inherited.get(structure)
        room = self.width - LANE_MARGINS
        if layout is None:
            is_patient = is_last or len(folding.links) < FEW_ARROWS
            limit = graphviz.LAST_TIME_LIMIT if is_patient else graphviz.TIME_LIMIT
            layout = lay_out(scene.lanes, limit, room)
        self._layouts[structure] = layout
        return LaneSection(scene.lanes, layout, room)


def checked_view(view: Any, open: Any = None) -> str:
    if not (isinstance(view, str) and view in VIEWS):
        raise ValueError(f'view must be "auto", "overview" or "ops", not {view!r}.')
    if view == "ops" and open is not None:
        raise ValueError('view="ops" has no cards to open. Leave out either view or open.')
    return view


def wanted_in(trace: Trace, open: Any) -> Wanted:
    """The cards that `open=` names: paths as they are, and tensors as their nodes."""
    if open is None:
        return None
    wanted: list[str | int] = []
    for each in open if isinstance(open, list | tuple) else [open]:
        if not (isinstance(each, str) or is_tensor(each)):
            raise TypeError(
                'open takes a path, as in "blocks.2", or a tensor, or a list of these; '
                f"not {type(each).__name__}."
            )
        found = each if isinstance(each, str) else trace.find(each)
        if found is None:
            raise ValueError("open names a tensor that is not in this graph.")
        wanted.append(found)
    return wanted
