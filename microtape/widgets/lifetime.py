"""How long an inspector lives in IPython: while a variable holds it, or it may be on show.

ipywidgets would keep every widget until the kernel stops, and with an inspector, its graph.
"""

import weakref
from typing import Any

from IPython.core.getipython import get_ipython
from ipywidgets import Widget
from ipywidgets.widgets import widget as ipywidgets_core

# The cells whose output has each widget. None stands for the cell that is running.
SHOWN_BY: dict[Widget, set[str | None]] = {}
UNKNOWN_CELL = ""  # where a front end gives its cells no ids, none is ever seen to run again


def hold_weakly(widget: Widget) -> None:
    """Make weak the two references of ipywidgets. A widget closes itself when it is freed."""
    if get_ipython() is None or widget.comm is None:
        return
    widgets = getattr(ipywidgets_core, "_instances", None) or Widget.widgets  # as in version 7
    widgets[widget.model_id] = proxy = weakref.proxy(widget)
    widget.comm.on_msg(lambda message: proxy._handle_msg(message))


def keep_while_shown(widget: Widget) -> None:
    if (shell := get_ipython()) is not None and widget.comm is not None:
        SHOWN_BY.setdefault(widget, set()).add(None)
        if after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", after_cell)


def forget(widget: Widget) -> None:
    SHOWN_BY.pop(widget, None)


def after_cell(result: Any) -> None:
    """The cell's new output has replaced its old one."""
    cell = getattr(getattr(result, "info", None), "cell_id", None)
    for widget, cells in list(SHOWN_BY.items()):
        if None in cells:
            cells.remove(None)
            cells.add(cell or UNKNOWN_CELL)
        else:
            cells -= {cell} - {UNKNOWN_CELL}
        # The browser may show it elsewhere too, as in a copy of the cell or an Output widget.
        if not cells and not widget._view_count:
            forget(widget)
            drop_from_history(widget)


def drop_from_history(widget: Widget) -> None:
    """IPython keeps the last value of each run as `Out[n]` and `_n`, even if its output is gone."""
    shell = get_ipython()
    history = shell.user_ns.get("_oh", {})
    for number in [number for number, value in history.items() if value is widget]:
        del history[number]
        shell.drop_by_id({f"_{number}": widget})
