"""The backward pass written out, and checks of what students work by hand or build themselves."""

from microtape.coursework.by_hand import check_gradients
from microtape.coursework.own_engine import check_engine
from microtape.coursework.written_out import derive

__all__ = ["check_engine", "check_gradients", "derive"]
