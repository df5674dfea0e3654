"""A program that does what `dot -Tjson0` does, with the Graphviz that comes with pygraphviz.

It runs in a process of its own, because Graphviz holds the GIL and ignores interrupts.
"""

import signal
import sys

GRAPH_END = "\n}\n"
NO_PYGRAPHVIZ = 3
LIFETIME = 60  # seconds, so that it ends even if its parent was killed


def main() -> int:
    if hasattr(signal, "alarm"):
        signal.alarm(LIFETIME)
    try:
        import pygraphviz  # type: ignore[import-untyped]
    except ImportError:
        return NO_PYGRAPHVIZ
    for source in sys.stdin.buffer.read().decode().split(GRAPH_END)[:-1]:
        graph = pygraphviz.AGraph(string=source + GRAPH_END)
        sys.stdout.buffer.write(graph.draw(format="json0", prog="dot"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
