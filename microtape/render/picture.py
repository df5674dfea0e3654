"""`mt.draw`, and the drawing of any view of a Trace."""

import operator
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

from microtape.analysis.derivatives import Wrt, checked_order, differentiated
from microtape.analysis.timeline import Steps
from microtape.render.caption import captions_of
from microtape.render.cards import Panel
from microtape.render.cues import Cues
from microtape.render.dot import to_dot
from microtape.render.files import write_whole
from microtape.render.mime import picture_bundle
from microtape.render.page import Section, svg_page, width_for
from microtape.render.playback import Playback
from microtape.render.stills import freeze
from microtape.render.views import Open, Views, checked_view, wanted_in
from microtape.reports.diagnosis import marked
from microtape.text.labels import Labels
from microtape.tracing.capture import Drawable, collector_paused, trace_of

FORMATS = ("svg", "png", "pdf", "dot")


class Picture:
    """What `mt.draw` returns. It shows itself in a notebook.

    `svg` is the picture as text, and `dot` is its graph in Graphviz's language.
    """

    def __init__(self, svg: str, dot: str) -> None:
        self.svg, self.dot = svg, dot

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .svg, .png, .pdf or .dot file. If that fails, an existing file stays whole."""
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f'save takes a path, as in "graph.svg", not {type(path).__name__}.')
        format = Path(path).suffix.lower().removeprefix(".")
        if format not in FORMATS:
            raise ValueError(
                f"Cannot save {path}: the name must end in .svg, .png, .pdf or .dot. "
                "For a web page, use mt.inspect(y).save('graph.html')."
            )
        if format in ("svg", "dot"):
            content = getattr(self, format).encode()
        else:
            from microtape.render.paint import painted  # matplotlib is slow to import

            content = painted(self.svg, format)
        write_whole(path, content)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return picture_bundle(self.svg)

    def __repr__(self) -> str:
        return "<Picture: show it in a notebook, or call .save('graph.svg')>"


@dataclass(repr=False)
class Drawing:
    """One view, laid out. It is the same for every step, selection and answer."""

    labels: Labels
    sections: list[Section]
    key: bool = True

    @property
    def panels(self) -> list[Panel]:
        return [panel for section in self.sections for panel in section.panels]

    def still(
        self, step: int | None = None, selected: int | None = None, playback: Playback | None = None
    ) -> Picture:
        """The picture as the inspector shows it. A quiz's `playback` hides the answers."""
        if step is None and selected is None and not (playback and playback.quiz.is_on):
            root = svg_page(self.sections, key=self.key)
            return Picture(tostring(root, "unicode"), to_dot(self.panels))
        playback = playback or Playback(self.labels, Steps(self.labels.trace), self.panels)
        step = None if step is None else checked_step(step, len(playback.steps))
        if step is not None and playback.spans:  # or it would tell of ops that are not on show
            step = playback.stop_at(step)
        caption = None
        if step is not None:
            stories = [playback.story(number) for number in [*playback.stops, step]]
            caption = captions_of(stories, width_for(self.sections))[-1]
        root = svg_page(self.sections, caption, self.key)
        cues = Cues(root, playback, [] if step is None else [step])
        freeze(root, step, selected)
        panels = map(without_returning, self.panels) if playback.quiz.is_on else self.panels
        return Picture(tostring(root, "unicode"), to_dot(list(panels), cues.groups))


def without_returning(panel: Panel) -> Panel:
    """Which edges have an arrow back tells which gradients are zero."""
    return replace(panel, arrows=[a for a in panel.arrows if "returning" not in a.classes])


def draw(
    y: Drawable,
    order: int = 0,
    wrt: Wrt = None,
    *,
    mode: str = "reverse",
    step: int | None = None,
    view: str = "auto",
    open: Open = None,
    key: bool = True,
) -> Picture:
    """Draw the graph behind a tensor, a list or dict of them, or a tape. Drawing changes nothing.

    `order` adds that many derivative lanes, for the tensors in `wrt` or else for all of them.
    Orders above 1 need `wrt`, unless there is only one leaf. With `step`, the picture shows the
    computation after that step, numbered as in `mt.inspect`; negative steps count from the end.

    With `mode="forward"` the lanes hold tangents: how fast each value changes as `wrt` does. There
    is then at least one.

    `view` is "ops" for a box for each op, "overview" for a card for each thing that you wrote, or
    "auto" for the ops if they fit on one screen. `open` names cards to show opened: a path such
    as "blocks.2", a tensor, or a list of these. `key=False` leaves out the key, for slides.

    >>> x = mt.tensor(1.5, requires_grad=True)
    >>> y = x**3 * mt.sin(x)
    >>> "∂²y/∂x²" in mt.draw(y, order=2).svg
    True
    """
    with collector_paused():
        view, order = checked_view(view, open), checked_order(order)
        order = max(order, 1) if isinstance(mode, str) and mode == "forward" else order
        labels = Labels(differentiated(trace_of(y, backward_pass=-1), order, wrt, mode))
        views = Views(labels, {id: words.mark for id, words in marked(labels).items()})
        sections = views.sections(view, wanted_in(labels.trace, open))
        return Drawing(labels, sections, bool(key)).still(step)


def checked_step(step: Any, count: int) -> int:
    if isinstance(step, bool) or not hasattr(step, "__index__"):
        raise TypeError(f"step must be a whole number, not {type(step).__name__}.")
    if not -count <= operator.index(step) < count:
        raise IndexError(
            f"There is no step {step}: this picture has {count}, counted from 0. "
            "A higher order has more."
        )
    return operator.index(step) % count
