"""The backward pass written out, and checks of what students work by hand or build themselves."""

from microtape.coursework.derivation import derive

__all__ = ["derive"]
