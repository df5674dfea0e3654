"""`mt.explore`: an inspector with sliders, which runs a function again whenever one moves."""

from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Any
from xml.etree.ElementTree import tostring

import traitlets

from microtape.analysis.derivatives import differentiated, live_leaves
from microtape.render.page import svg_page
from microtape.render.picture import Picture
from microtape.render.tangent_plot import TangentPlot
from microtape.render.views import Open
from microtape.text.labels import Labels
from microtape.tracing.model import Trace
from microtape.widgets.controls import Control, Menu
from microtape.widgets.explored_function import Function, Run, Values
from microtape.widgets.inspector import Inspector, trait_of

OPTIONS = ("view", "open", "mode", "wrt")


class Explorer(Inspector):
    """What `mt.explore` returns: an inspector with two more traits."""

    _numbers_change = True

    values = traitlets.Dict(
        help="Each slider's number and each menu's index, by name. Assign those to change."
    ).tag(sync=True)
    plotted = traitlets.Unicode(
        help="The name of the input that the output is plotted against."
    ).tag(sync=True)

    _controls: "traitlets.List[Any]" = traitlets.List().tag(sync=True)
    _curve = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        function: Function,
        view: str = "auto",
        open: Open = None,
        mode: str = "reverse",
        wrt: Any = None,
    ) -> None:
        self._function = function
        self._values = {name: control.start for name, control in function.controls.items()}
        self._run = function.run(self._values)
        self._sampled: tuple[object, Any] = (None, None)
        self._followed: list[str] = []  # the names in `wrt`, which a branch may not have
        self._wrt_here: list[int] = []  # what became of them in this run
        chosen = sliders_named(function, wrt)
        plotted = (chosen or list(function.sliders))[0]
        chosen = chosen or [plotted] * (mode == "forward")
        super().__init__(
            differentiated(self._run.trace, 1, ids_named(self._run.trace, chosen), mode),
            view=view,
            open=open,
            values=self._values,
            plotted=plotted,
            _curve=self._describe_curve(plotted),
            _controls=[describe_control(*named) for named in function.controls.items()],
        )
        self.observe(self._follow_values, "values")
        self.observe(self._plot, "plotted")

    @traitlets.validate("plotted")
    def _check_plotted(self, proposal: Any) -> str:
        if proposal.value not in self._function.sliders:
            names = ", ".join(self._function.sliders)
            raise ValueError(f"plotted must name a slider ({names}), not {proposal.value!r}.")
        return proposal.value

    @traitlets.validate("values")
    def _run_with(self, proposal: Any) -> Values:
        """Running the function is the check: the sliders do not go from success to failure."""
        for name, value in proposal.value.items():
            check_value(self._function.controls, name, value)
        values = self._values | proposal.value
        if values != self._values:
            run = self._run_at(values)
            if self._latest.wrt != self._wrt_here:  # the user has chosen since
                labels = self._display.labels
                self._followed = [labels.name(id) or labels.label(id) for id in self._latest.wrt]
            wrt = ids_named(run.trace, self._followed)
            if not wrt and (self.order > 1 or self.mode == "forward"):
                wrt = live_leaves(run.trace)[:1]
            self._latest = differentiated(run.trace, self.order, wrt, self.mode)
            self._run, self._values, self._wrt_here = run, values, wrt
        return values

    def _run_at(self, values: Values) -> Run:
        try:
            run = self._function.run(values)
            if run.error and not self._run.error:
                raise run.error
        except Exception as error:
            error.add_note(self._function.fails_at(values))
            raise
        return run

    def _follow_values(self, _: object) -> None:
        with self.hold_sync():
            self.wrt = trait_of(self._latest.wrt)
            self._redraw()
            self._plot()

    def _plot(self, _: object = None) -> None:
        self._curve = self._describe_curve(self.plotted)

    def _describe_curve(self, name: str) -> dict[str, str]:
        failure = self._function.fails_at(self._values) if self._run.error else ""
        return {"svg": tostring(svg_page([self._plot_along(name)]), "unicode"), "failure": failure}

    def _plot_along(self, name: str) -> TangentPlot:
        run, others = self._run, {**self._values, name: None}
        if self._sampled[0] != others:  # moving along a curve does not change it
            self._sampled = others, self._function.curve(self._values, name)
        output = "the output" if run.error else Labels(run.trace).label(run.trace.ends[0])
        output = f"sum({output})" if run.is_summed else output
        xs, ys = self._sampled[1]
        point = float(self._values[name]), run.total, run.slopes[name]
        return TangentPlot(name, output, xs, ys, *point, run.trace.digits)

    def _still(self) -> Picture:
        return self._display.still(self.step, self.selected, self._plot_along(self.plotted))


def sliders_named(function: Function, wrt: Any) -> list[str]:
    names = [] if wrt is None else list(wrt) if isinstance(wrt, list | tuple) else [wrt]
    for name in names:
        if not (isinstance(name, str) and name in function.sliders):
            known = ", ".join(map(repr, function.sliders))
            raise ValueError(f"wrt of mt.explore must name a slider ({known}), not {name!r}.")
    return names


def ids_named(trace: Trace, names: list[str]) -> list[int]:
    """Of those that a gradient can be asked for."""
    if not names:
        return []
    labels = Labels(trace)
    ids = {labels.name(id) or labels.label(id): id for id in labels.known() if trace.tracked[id]}
    return [ids[name] for name in names if name in ids]


def describe_control(name: str, control: Control) -> dict[str, Any]:
    if isinstance(control, Menu):
        return {"name": name, "choices": control.labels}
    return {"name": name, "digits": control.digits, **control._asdict()}


def check_value(controls: dict[str, Control], name: str, value: Any) -> None:
    control = controls.get(name)
    if control is None:
        raise ValueError(f"There is no input {name!r}. The inputs are {', '.join(controls)}.")
    if isinstance(control, Menu):
        if not (isinstance(value, int) and 0 <= value < len(control.choices)):
            last = len(control.choices) - 1
            raise ValueError(f"{name} is a menu: give an index from 0 to {last}, not {value!r}.")
    elif not (isinstance(value, Real) and control.low <= float(value) <= control.high):
        raise ValueError(
            f"{name} must be a number from {control.low:.15g} to {control.high:.15g}, "
            f"not {value!r}. For another range, call mt.explore with {name}=(low, high)."
        )


def explore(f: Callable[..., Any], /, **inputs: Any) -> Explorer:
    """Open a function in the inspector, with a slider for each input and a plot of its tangent.

    A number gets a slider around it, and `(low, high)` or `(low, high, step)` one over that
    range; `f` receives these as tensors that require grad. A list or a bool gets a menu, whose
    choice `f` receives as it is, like any other argument. `mode`, `view` and `open` are as in
    `mt.draw`, and `wrt` names a slider, unless `f` takes arguments of those names.

    >>> explorer = mt.explore(lambda x, w: mt.tanh(w * x), x=2.0, w=(-3, 3))
    >>> explorer.values = {"w": 0.5}
    >>> explorer.values
    {'x': 2.0, 'w': 0.5}
    """
    options = {name: inputs.pop(name) for name in OPTIONS if is_option(f, name, inputs)}
    return Explorer(Function(f, inputs), **options)


def is_option(f: Callable[..., Any], name: str, inputs: dict[str, Any]) -> bool:
    try:
        signature(f).bind_partial(**{name: None})
    except (TypeError, ValueError):
        return name in inputs
    return False
