"""The outlines that tell kinds of node apart, in pictures and in their legend."""

from microtape.render.cards import Look
from microtape.render.palette import lane_tone

GHOST = Look("ghost", "paper", dashed=True)
RETAINED = Look("retained", "retained-fill", 3)
FINDING = Look("alarm", "alarm-fill", 2.5)


def plain_look(order: int, shape: str = "box") -> Look:
    return Look(lane_tone(order), f"{lane_tone(order)}-fill", shape=shape)


def leaf_look(order: int) -> Look:
    return Look(lane_tone(order), "paper", 2.4)
