"""Run Graphviz in a child process, with a time limit."""

import json
import shutil
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import Any

from microtape.analysis.workers import Answer, ask, prepare

WORKER = Path(__file__).with_name("layout_worker.py")
TIME_LIMIT = 3.0  # seconds for one try, after which a coarser view is tried
LAST_TIME_LIMIT = 30.0  # for a view that no folding would speed up


class LayoutError(RuntimeError):
    """Graphviz overran its time or gave up. A smaller graph may still work."""


def expect_layouts() -> None:
    prepare(WORKER)


@lru_cache(maxsize=16)
def run_dot(source: str, time_limit: float) -> list[dict[str, Any]]:
    """The layout of each graph in `source`, as Graphviz's JSON."""
    answer = ask(WORKER, source, time_limit)
    if not (answer.parts or answer.error):
        answer = ask_system_dot(source, time_limit)
    if answer.is_late:
        raise LayoutError(
            f"Laying out this graph took more than {time_limit:g} s. Draw a part of it."
        )
    if answer.error:
        raise LayoutError(
            f"Graphviz could not lay out this graph ({answer.error}). Draw a part of it."
        )
    layouts, output = [], "".join(answer.parts)
    while output := output.lstrip():
        layout, end = json.JSONDecoder().raw_decode(output)
        layouts.append(layout)
        output = output[end:]
    return layouts


def ask_system_dot(source: str, time_limit: float) -> Answer:
    dot = shutil.which("dot")
    if dot is None:
        raise ImportError(
            "Pictures need Graphviz, but pygraphviz does not import and there is no `dot` "
            'on the PATH. Run `pip install --only-binary :all: "pygraphviz>=2"`. If there is '
            "no wheel for this system, install Graphviz itself, as with `apk add graphviz` or "
            "`winget install Graphviz.Graphviz`, and put its `dot` on the PATH."
        )
    try:
        done = subprocess.run(
            [dot, "-Tjson0"], input=source.encode(), capture_output=True, timeout=time_limit
        )
    except subprocess.TimeoutExpired:
        return Answer([], is_late=True)
    words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    reason = words or f"exit status {done.returncode}"
    return Answer([done.stdout.decode()], error=reason if done.returncode else "")
