"""The JavaScript and CSS in `static/`, joined for the widget and for a page of its own."""

import html
import json
import re
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from microtape.render.palette import COLOURS, stylesheet

DARK_PAGES = ':is([data-jp-theme-light="false"], [data-mt-theme="dark"], .vscode-dark)'
STATIC = Path(__file__).parent / "static"
IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


@cache
def script(entry: str) -> str:
    """A module and all that it imports as one module, since anywidget loads only one.

    The files then share a scope, so no two may define the same name.
    """
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            source = (STATIC / name).read_text("utf-8")
            for imported in IMPORT.findall(source):
                add(imported)
            sources[name] = IMPORT.sub("", source)

    add(entry)
    return "\n".join(sources.values())


@cache
def style() -> str:
    light, dark = (
        ";".join(f"--mt-{name}:{forms[theme]}" for name, forms in COLOURS.items())
        for theme in (0, 1)
    )
    sheets = [stylesheet()]
    sheets += [path.read_text("utf-8") for path in sorted(STATIC.glob("*.css"))]
    return "\n".join(
        [f".mt-inspector{{{light}}}", f"{DARK_PAGES} .mt-inspector{{{dark}}}", *sheets]
    )


def page(title: str, state: dict[str, Any]) -> str:
    """An HTML page that holds the inspector and its state, and loads nothing."""
    return Template((STATIC / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=style(),
        script=script("offline.js"),
        state=json.dumps(state).replace("<", r"\u003c"),  # so that no name can end the <script>
    )
