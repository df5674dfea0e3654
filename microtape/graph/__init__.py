"""The graph as plain data: snapshots, names, derivative lanes, steps and folding."""

from microtape.graph.diagnose import diagnose
from microtape.graph.explain import explain
from microtape.graph.public import Graph

__all__ = ["Graph", "diagnose", "explain"]
