"""SVG elements for cards, frames, arrows and text. ElementTree keeps the user's text as text."""

import math
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from microtape.render.cards import LEADING, Arrow, Card, Frame, Look
from microtape.render.layout import CORNER, Box, Point, clear_spot
from microtape.render.palette import colour
from microtape.text.lines import Line
from microtape.text.measure import printable

DASHES = "5 3"
# Where the sheets behind a box lie: folded nodes, a call, turns in series, turns side by side.
SHEETS = {
    "stack": [(3, -3)],
    "sheets": [(4, 4)],
    "series": [(8, 0), (4, 0)],
    "pile": [(0, 8), (0, 4)],
}


def add(parent: Element, tag: str, classes: str = "", **attributes: Any) -> Element:
    written = {
        name.replace("_", "-"): f"{round(value, 1):g}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
        if value is not None
    }
    return SubElement(parent, tag, ({"class": classes} if classes else {}) | written)


def classes_of(element: Element) -> set[str]:
    return set(element.get("class", "").split())


def add_group(parent: Element, classes: list[str], data: dict[str, object]) -> Element:
    return add(parent, "g", " ".join(classes), **{f"data_{key}": data[key] for key in data})


def add_text(
    parent: Element,
    classes: str,
    at: Point,
    text: str,
    size: float,
    tone: str,
    strong: str = "",
    centred: bool = False,
) -> Element:
    anchor = "middle" if centred else None
    element = add(
        parent,
        "text",
        classes,
        x=at[0],
        y=at[1],
        font_size=size,
        fill=colour(tone),
        text_anchor=anchor,
    )
    if strong:
        bold = add(element, "tspan", font_weight="bold")
        bold.text, bold.tail = printable(strong), printable(text)
    else:
        element.text = printable(text)
    return element


def front_of(box: Box, look: Look) -> Box:
    """The part of a box that the sheets behind it leave."""
    right, down = SHEETS.get(look.shape, [(0, 0)])[0]
    return Box(box.x, box.y - min(down, 0), box.width - right, box.height - abs(down))


def add_line(parent: Element, line: Line, middle: float, top: float) -> float:
    """Returns where the next line starts."""
    classes, at = line.role + " answer" * line.answer, (middle, top + line.size)
    add_text(parent, classes, at, line.text, line.size, line.tone, line.strong, centred=True)
    return top + LEADING * line.size


def add_box(parent: Element, box: Box, look: Look, classes: str = "box") -> None:
    box = front_of(box, look)
    for offset in SHEETS.get(look.shape, ()):
        add_box(parent, box.moved(offset), look._replace(shape="box", weight=1), "behind")
    add(
        parent,
        "rect",
        classes,
        **box._asdict(),
        rx=box.height / 2 if look.shape == "oval" else min(CORNER, box.height / 3),
        fill=colour(look.fill),
        stroke=colour(look.stroke),
        stroke_width=look.weight,
        stroke_dasharray=DASHES if look.dashed else None,
    )


def add_card(parent: Element, card: Card, box: Box) -> Element:
    group = add_group(parent, card.classes, card.data)
    if card.tooltip:
        add(group, "title").text = printable(card.tooltip)
    add_box(group, box, card.look)
    # In a layout kept from other numbers, the text gives way rather than the box.
    height = LEADING * sum(line.size for line in card.lines)
    squeeze = min(1, (box.height - 4) / height)
    top = box.y + (box.height - squeeze * height) / 2 + (card.look.shape == "stack") * 1.5
    for line in card.lines:
        size = line.size * min(squeeze, (box.width - 8) / max(line.width, 1))
        classes = line.role.replace("tag", "title") + " answer" * line.answer
        at = box.x + box.width / 2, top + squeeze * line.size
        add_text(group, classes, at, line.text, size, line.tone, line.strong, centred=True)
        top += LEADING * squeeze * line.size
    return group


def add_frame(parent: Element, frame: Frame, box: Box) -> None:
    """A frame's title. It is drawn after the arrows, on a patch that hides those beneath."""
    group, title = add_group(parent, frame.classes, frame.data), frame.title
    fill = colour(frame.look.fill)
    add(group, "rect", x=box.x + 6, y=box.y + 3, width=title.width + 4, height=12, fill=fill)
    at = box.x + 8, box.y + 12.5
    add_text(group, "frame-title", at, title.text, title.size, title.tone, title.strong)


def add_arrow(parent: Element, arrow: Arrow, points: list[Point], cards: list[Box]) -> None:
    group = add_group(parent, arrow.classes, arrow.data)
    add_curve(group, points, arrow.tone, arrow.dashed, arrow.weight)
    if "cut" in arrow.classes:
        add_scissors(group, clear_spot(points[:-1], cards))


def add_curve(parent: Element, points: list[Point], tone: str, dashed: bool, weight: float) -> None:
    start, *curve, tip = points
    add(
        parent,
        "path",
        "line",
        d=f"M{joined([start])}C{joined(curve)}",
        fill="none",
        stroke=colour(tone),
        stroke_width=weight,
        stroke_dasharray=DASHES if dashed else None,
    )
    (x, y), length = curve[-1], math.dist(curve[-1], tip) or 1
    half = 2.2 + 0.85 * weight  # the head's width
    across = half * (y - tip[1]) / length, half * (tip[0] - x) / length
    corners = [(x + across[0], y + across[1]), (x - across[0], y - across[1])]
    add(parent, "path", "head", d=f"M{joined([tip])}L{joined(corners)}Z", fill=colour(tone))


def add_polyline(
    parent: Element,
    classes: str,
    points: list[Point],
    tone: str,
    weight: float,
    dashed: bool = False,
) -> None:
    way, dashes = f"M{joined(points[:1])}L{joined(points[1:])}", DASHES if dashed else None
    look = {"stroke": colour(tone), "stroke_width": weight, "stroke_dasharray": dashes}
    add(parent, "path", classes, d=way, fill="none", **look)


def add_scissors(parent: Element, at: Point) -> None:
    disc = Box(at[0] - 9, at[1] - 9, 18, 18)
    add_box(parent, disc, Look("alarm", "paper", 1, shape="oval"), "disc")
    add_text(parent, "scissors", (at[0], at[1] + 4.5), "✂", 13, "alarm", centred=True)


def joined(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
