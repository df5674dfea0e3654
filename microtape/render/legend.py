"""The key under a picture. It explains only the signs that the picture uses."""

from xml.etree.ElementTree import Element

from microtape.analysis.lanes import LAST_ORDER
from microtape.render.cards import Look, Panel
from microtape.render.layout import Box
from microtape.render.looks import FINDING, GHOST, RETAINED, leaf_look, plain_look
from microtape.render.shapes import add, add_box, add_curve, add_scissors, add_text
from microtape.text.lines import lane_tone
from microtape.text.measure import width_of
from microtape.text.remarks import order_name

SIZE = 11.0
SWATCH = 24
ROW = 18
GAP = 18
# By the class that calls for each.
ENTRIES: dict[str, tuple[Look | str, str]] = {
    "leaf": (leaf_look(0), "leaf: an input that requires grad"),
    "retained": (RETAINED._replace(weight=2), "★ retained: its gradient is kept in .grad"),
    "detached": (GHOST, "no gradient comes back to this"),
    "cut": ("✂", "detach stops the gradient"),
    "by-no-grad": ("✂", "no_grad stops the gradient"),
    "no-grad": (plain_look(0)._replace(dashed=True), "cut off by no_grad"),
    "stand-in": (plain_look(0, "oval"), "the same as the box with this name"),
    "literal": (Look("lane0", "paper", 1, shape="oval"), "a number in the code"),
    "block": (plain_look(0, "stack"), "several ops, folded"),
    "returning": ("lane1", "the gradient going back; thicker is larger"),
    "call": (plain_look(0, "sheets"), "a call, with more steps inside"),
    "with-maps": ("±", "positive, negative; a scale for each map"),
    "off-the-scale": (Look("not-finite", "not-finite"), "∞ or NaN"),
    "with-sizes": ("", "rms: root mean square, or typical size"),
    "magnitudes": ("", "Maps of complex numbers show their magnitudes."),
    "with-bars": ("", "One bar for each repeat, on a log scale."),
    "recomputed": ("", "↻ a checkpoint runs it again in the backward pass"),
    "finding": (FINDING._replace(weight=2), "⚠ a likely problem; run mt.diagnose on it"),
}

FOR_TANGENTS: dict[str, tuple[Look | str, str]] = {
    "returning": ("→", "the tangent going forward; thicker is larger"),
}


def add_legend(parent: Element, lanes: list[Panel], left: float, top: float, width: float) -> float:
    """Returns the height that it takes."""
    cards = (card.classes for lane in lanes for card in lane.cards)
    arrows = (arrow.classes for lane in lanes for arrow in lane.arrows)
    used = {name for classes in (*cards, *arrows) for name in classes}
    if all("by-no-grad" in a.classes for lane in lanes for a in lane.arrows if "cut" in a.classes):
        used.discard("cut")
    raised = {
        f"raised-{order}": (lane_tone(order), f"{order_name(order)}: the gradient of a gradient")
        for order in range(2, LAST_ORDER)
    }
    is_forward = any(lane.has_tangents and not lane.order for lane in lanes)
    entries = ENTRIES | raised | (FOR_TANGENTS if is_forward else {})
    group = add(parent, "g", "legend")
    x, y = 0.0, top
    for name, (sign, text) in entries.items():
        if name not in used:
            continue
        indent = SWATCH + 6 if sign != "" else 0
        length = indent + width_of(text, SIZE)
        if x and x + length > width:
            x, y = 0.0, y + ROW
        add_sign(group, sign, Box(left + x, y, SWATCH, 14))
        add_text(group, "", (left + x + indent, y + 11), text, SIZE, "faint")
        x += length + GAP
    return y + ROW - top if x else 0.0


def add_sign(parent: Element, sign: Look | str, box: Box) -> None:
    """A box with some look, a heat map's colours, scissors, an arrow in some tone, or nothing."""
    y = box.y + box.height / 2
    if isinstance(sign, Look):
        add_box(parent, box, sign, "swatch")
    elif sign == "±":
        for half, tone in enumerate(("above-zero", "below-zero")):
            part = Box(box.x + half * box.width / 2, box.y, box.width / 2 - 1, box.height)
            add_box(parent, part, Look(tone, tone), "swatch")
    elif sign == "✂":
        add_scissors(parent, (box.x + box.width / 2, y))
    elif sign == "→":
        start, foot = (box.x, y), (box.x + box.width - 8, y)
        add_curve(parent, [start, start, foot, foot, (box.x + box.width, y)], "lane1", False, 2.4)
    elif sign:
        start, foot = (box.x + box.width, y), (box.x + 8, y)
        add_curve(parent, [start, start, foot, foot, (box.x, y)], sign, False, 2.4)
