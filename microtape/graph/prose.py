"""What explanations and diagnoses share: how they mention a node, and their HTML."""

import html

from microtape.graph.formulas import Term
from microtape.graph.snapshot import Snapshot

WIDTH = 92  # of wrapped text in a terminal
MAX_SPELLED = 36  # characters of a formula that stands in for a missing name
MAX_DEPTH = 3


def has_name(snapshot: Snapshot, id: int) -> bool:
    is_result = snapshot.subject.ends == [id]  # pictures call it y
    return is_result or snapshot.labels.name(id) is not None or not snapshot.labels.formula(id)


def spelled_out(snapshot: Snapshot, id: int, depth: int = MAX_DEPTH) -> Term:
    """A node's formula. With no picture beside it, `sum(x × x)` says more than `sum(v₁)`."""
    labels = snapshot.labels
    inputs = [
        spelled_out(snapshot, source, depth - 1)
        if depth and place < 4 and not has_name(snapshot, source)
        else labels.term(source)
        for place, source in enumerate(snapshot.inputs[id])
    ]
    term = labels.applied(id, inputs)
    is_short = len(term.text) <= MAX_SPELLED
    return term if is_short or not depth else spelled_out(snapshot, id, depth - 1)


def page(content: str) -> str:
    # The classes keep MathJax out, so that a name with dollar signs stays text.
    style = "max-width: 62em; line-height: 1.5; overflow-wrap: anywhere"
    return f'<div class="mathjax_ignore tex2jax_ignore" style="{style}">{content}</div>'


def paragraph(text: str, quiet: bool = False) -> str:
    style = "margin: 0.2em 0; opacity: 0.78" if quiet else "margin: 0.2em 0"
    return f'<div style="{style}">{html.escape(text)}</div>'
