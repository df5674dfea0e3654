"""Pictures of graphs: wording, layout, SVG and files."""

from microtape.render.picture import draw

__all__ = ["draw"]
