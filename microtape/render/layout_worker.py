"""A worker that does what `dot -Tjson0` does, with the Graphviz that comes with pygraphviz.

Graphviz holds the GIL and ignores interrupts, so it never runs in the user's process.
"""

from collections.abc import Iterator

GRAPH_END = "\n}\n"


def answer(source: str) -> Iterator[str]:
    """The layout of each graph; or none at all, if there is no pygraphviz."""
    try:
        import pygraphviz  # type: ignore[import-untyped]
    except ImportError:
        return
    for graph in source.split(GRAPH_END)[:-1]:
        yield pygraphviz.AGraph(string=graph + GRAPH_END).draw(format="json0", prog="dot").decode()
