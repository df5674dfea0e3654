"""The graph as plain data: snapshots, names, derivative lanes, steps and folding."""

from microtape.graph.public import Graph

__all__ = ["Graph"]
