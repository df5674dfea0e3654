"""The graph as plain data: snapshots, names, derivative lanes, steps and folding."""

from microtape.graph.chain_rule import explain
from microtape.graph.diagnosis import diagnose
from microtape.graph.public import Graph

__all__ = ["Graph", "diagnose", "explain"]
