"""What `diagnose` returns, and how it shows itself."""

import html
import textwrap
from collections.abc import Iterable
from typing import Any

from microtape.graph.diagnosis.flow import Cause
from microtape.graph.prose import WIDTH, page, paragraph
from microtape.graph.public import GraphNode

RED, GREEN = "var(--jp-error-color1, #c62828)", "var(--jp-success-color1, #2e7d32)"


class Finding:
    """One reason why a gradient is missing, zero, not finite, or far too small or large.

    - `kind`: a word such as "dead_relu".
    - `node`: where the trouble starts, as a node of `mt.Graph`.
    - `message`: what happened, and what to do.
    - `source`: `(file, line, text)` for an op on a tape, else None.
    """

    def __init__(self, cause: Cause, node: GraphNode, source: Any) -> None:
        self.kind = cause.kind
        self.message = cause.message
        self.node = node
        self.source = source
        self._what, self._remedy = cause.what, cause.remedy

    def __repr__(self) -> str:
        text = textwrap.fill(f"[{self.kind}] {self.message}", WIDTH, subsequent_indent="  ")
        return text if self.source is None else f"{text}\n  {self._line()}"

    def _line(self) -> str:
        return f"line {self.source.line}: {self.source.text}".rstrip(": ")

    def _repr_html_(self) -> str:
        parts = [
            f"<b>{self.kind}</b>",
            paragraph(self._what),
            paragraph(self._remedy, quiet=True),
        ]
        if self.source is not None:
            parts.append(f"<code>{html.escape(self._line())}</code>")
        return card("".join(parts), RED)


class Diagnosis(list[Finding]):
    """A list of findings, causes before their effects. It is empty if all is well."""

    def __init__(self, findings: Iterable[Finding], remarks: list[str]) -> None:
        super().__init__(findings)
        self._remarks = remarks

    def __repr__(self) -> str:
        remarks = [textwrap.fill(remark, WIDTH) for remark in self._remarks]
        return "\n".join([*(map(repr, self) if self else ["No problems found."]), *remarks])

    def _repr_html_(self) -> str:
        cards = [finding._repr_html_() for finding in self]
        remarks = [paragraph(remark, quiet=True) for remark in self._remarks]
        return page("".join((cards or [card("✓ No problems found.", GREEN)]) + remarks))


def card(content: str, colour: str) -> str:
    style = f"border-left: 4px solid {colour}; padding: 0.1em 0.8em; margin: 0.5em 0"
    return page(f'<div style="{style}">{content}</div>')
