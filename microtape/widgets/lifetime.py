"""How long an inspector lives in IPython: while a variable holds it, or it may be on show.

ipywidgets would keep every widget until the kernel stops, and with an inspector, its graph.
"""

import weakref
from typing import Any

from IPython.core.getipython import get_ipython
from ipywidgets import Widget  # type: ignore[import-untyped]
from ipywidgets.widgets import widget as ipywidgets_core  # type: ignore[import-untyped]

# The cells whose output has each widget. None stands for the cell that is running.
SHOWN_BY: dict[Widget, set[str | None]] = {}
# How many views of each the browser has, as far as it has told us.
VIEWS: weakref.WeakKeyDictionary[Widget, int] = weakref.WeakKeyDictionary()
UNKNOWN_CELL = ""  # where a front end gives its cells no ids, none is ever seen to run again


def hold_weakly(widget: Widget) -> None:
    """Make weak the two references of ipywidgets. A widget closes itself when it is freed."""
    if get_ipython() is None or widget.comm is None:
        return
    widgets = getattr(ipywidgets_core, "_instances", None) or Widget.widgets  # as in version 7
    widgets[widget.model_id] = proxy = weakref.proxy(widget)
    widget.comm.on_msg(lambda message: proxy._handle_msg(message))
    widget.on_msg(count_views)


def count_views(widget: Widget, message: dict[str, int], buffers: object) -> None:
    VIEWS[widget] = VIEWS.get(widget, 0) + message.get("views", 0)
    release_if_unseen(widget)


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
            cells.discard(cell or None)
        release_if_unseen(widget)


def release_if_unseen(widget: Widget) -> None:
    """The browser may show it in another place too, as in a copy of the cell or an Output."""
    shell = get_ipython()
    if shell is None or SHOWN_BY.get(widget) != set() or VIEWS.get(widget, 0) > 0:
        return
    forget(widget)
    # IPython keeps the last value of each run as `Out[n]` and `_n`, even once its output is gone.
    history = shell.user_ns.get("_oh", {})
    for number in [number for number, value in history.items() if value is widget]:
        del history[number]
        shell.drop_by_id({f"_{number}": widget})
