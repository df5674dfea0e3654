"""What must be true of the look of any overview."""

import re
from itertools import combinations

import numpy as np

from microtape.render.layout import spots_along
from microtape.text.measure import width_of


def text_boxes(element):
    for text in element.iterfind(".//{*}text"):
        x, y, size = (float(text.get(key)) for key in ("x", "y", "font-size"))
        bold = "".join(span.text or "" for span in text)
        width = width_of(bold, size, True) + width_of("".join(text.itertext())[len(bold) :], size)
        left = x - width / 2 * (text.get("text-anchor") == "middle")
        if width:
            yield (left, y - 0.75 * size, left + width, y + 0.2 * size), size


def box_of(card):
    box = card.find("{*}rect[@class='box']")
    x, y, width, height = (float(box.get(key)) for key in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def overlap(a, b):
    return min(a[2], b[2]) - max(a[0], b[0]) > 0.5 and min(a[3], b[3]) - max(a[1], b[1]) > 0.5


def audit_geometry(root):
    for level in (g for g in root.iterfind(".//{*}g") if g.get("class") == "level"):
        edges = [g for g in level if "edge" in g.get("class").split()]
        cards = [g for g in level if g not in edges]
        boxes = [box_of(card) for card in cards]
        assert not any(overlap(a, b) for a, b in combinations(boxes, 2)), "cards overlap"
        assert max(box[2] for box in boxes) <= 1000, "wider than a screen"
        for card, (left, top, right, bottom) in zip(cards, boxes, strict=True):
            for box, size in text_boxes(card):
                is_inside = (
                    left <= box[0] and top <= box[1] and box[2] <= right and box[3] <= bottom
                )
                assert is_inside and size >= 11, "text leaves its card, or is too small"
        inner, turns = np.array(boxes) + np.array([4, 4, -4, -4]), []
        for edge in edges:
            points = np.reshape(re.findall(r"-?[\d.]+", edge.find("{*}path").get("d")), (-1, 2))
            spots = spots_along(points.astype(float))
            spots = np.linspace(spots[:-1], spots[1:], 12).reshape(-1, 1, 2)
            is_within = ((inner[:, :2] < spots) & (spots < inner[:, 2:])).all(2)
            assert not is_within.any(), "a wire passes through a card"
            steps = np.diff(points[:, 0].astype(float))
            if "returning" not in edge.get("class") and steps.min() < -20:
                turns.append(round(float(points[steps.argmin(), 1])))
        assert all(abs(a - b) > 30 for a, b in combinations(turns, 2)), "a bundle turns the corner"
