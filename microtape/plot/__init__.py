"""Plots on matplotlib. Each takes `ax=` to draw on, and returns the axes for further changes."""

from microtape.plot.footprint import memory
from microtape.plot.function import derivatives
from microtape.plot.magnitudes import gradient_sizes
from microtape.plot.surface import optimizer_path
from microtape.plot.training import training_curve

__all__ = ["derivatives", "gradient_sizes", "memory", "optimizer_path", "training_curve"]
