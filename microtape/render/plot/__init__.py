"""Plots on matplotlib. Each takes `ax=` to draw on, and returns the axes for further changes."""

from microtape.render.plot.function import derivatives
from microtape.render.plot.layers import gradient_sizes
from microtape.render.plot.surface import optimizer_path
from microtape.render.plot.training import training_curve

__all__ = ["derivatives", "gradient_sizes", "optimizer_path", "training_curve"]
