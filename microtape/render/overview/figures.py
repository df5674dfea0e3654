"""Paint one card of the overview: its lines, and between them its heat maps or its bars."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from microtape.analysis.arrays import as_reals, largest_finite, root_mean_square, shrunk
from microtape.analysis.outline.level import MAX_BARS
from microtape.render.cards import LEADING, Card
from microtape.render.layout import Box
from microtape.render.palette import colour
from microtape.render.shapes import SHEETS, add, add_box, add_group, add_line, front_of
from microtape.text.card_lines import Bars, CardText, Tile
from microtape.text.measure import printable
from microtape.tracing.model import Array

MIN_WIDTH, PADDING = 104.0, (9.0, 6.0)
MAP, MAP_GAP, CELLS = (52.0, 28.0), 10.0, (8, 16)  # cells: the most rows and columns
OUTLIER = 4.5  # times the rms
SHADES = 6  # on each side of zero
BARS, BAR, LOWEST_BAR = (140.0, 20.0), 16.0, 3.0
DECADES = 2  # the least that bars span, so that like gradients look alike
FIGURE_GAP = 3.0


@dataclass(eq=False)
class FigureCard(Card):
    text: CardText = field(default_factory=lambda: CardText([], [], [], [], []))

    @cached_property
    def size(self) -> tuple[int, int]:
        width = max(MIN_WIDTH - 2 * PADDING[0], self.figure_size[0], *(x.width for x in self.lines))
        lines = LEADING * sum(line.size for line in self.text.above + self.text.below)
        right, down = SHEETS.get(self.look.shape, [(0, 0)])[0]
        height = lines + self.figure_size[1] + 2 * PADDING[1]
        return math.ceil(width + 2 * PADDING[0] + right), math.ceil(height + down)

    @property
    def figure_size(self) -> tuple[float, float]:
        tiles, bars = self.text.tiles, self.text.bars
        if tiles:
            width = sum(map(room_for, tiles)) + MAP_GAP * (len(tiles) - 1)
            return width, MAP[1] + 2 * FIGURE_GAP + 2 * LEADING * tiles[0].caption.size - 2
        width = min(max(BAR * len(bars[0].sizes), 96), BARS[0]) if bars else 0.0
        return width, sum(BARS[1] + 2 * FIGURE_GAP + LEADING * row.caption.size for row in bars)


def room_for(tile: Tile) -> float:
    return max(MAP[0], tile.caption.width, tile.caption._replace(text=tile.heading).width)


def add_figure_card(parent: Element, card: FigureCard, box: Box, chosen: int | None) -> Element:
    """`chosen` is the turn that is open, if it is a repeat."""
    group = add_group(parent, card.classes, card.data)
    add(group, "title").text = printable(card.tooltip)
    add_box(group, box, card.look)
    front = front_of(box, card.look)
    middle, top = front.x + front.width / 2, box.y + (box.height - card.size[1]) / 2 + PADDING[1]
    for line in card.text.above:
        top = add_line(group, line, middle, top)
    width, height = card.figure_size
    left = middle - width / 2
    for tile in card.text.tiles:
        centre = left + room_for(tile) / 2
        y = add_line(group, tile.caption._replace(text=tile.heading, answer=False), centre, top)
        add_heat_map(group, tile, Box(centre - MAP[0] / 2, y + FIGURE_GAP, *MAP))
        add_line(group, tile.caption, centre, y + MAP[1] + FIGURE_GAP + 1)
        left += room_for(tile) + MAP_GAP
    foot = top
    for bars in card.text.bars:
        add_bars(group, bars, Box(left, foot + FIGURE_GAP, width, BARS[1]), card.turns, chosen)
        foot = add_line(group, bars.caption, middle, foot + BARS[1] + 2 * FIGURE_GAP)
    top += height
    for line in card.text.below:
        top = add_line(group, line, middle, top)
    return group


def add_heat_map(parent: Element, tile: Tile, box: Box, most: tuple[int, int] = CELLS) -> None:
    """The cells of one shade are one path, for a small file."""
    is_gradient = tile.caption.answer
    group = add(parent, "g", "heat-map" + " answer" * is_gradient)
    add(group, "rect", **box._asdict(), fill=colour("paper"))
    is_filled = tile.array is not None and tile.array.size
    cells = shades_of(sample_of(tile.array, most)) if is_filled else np.zeros((1, 1))
    rows, columns = cells.shape
    digits = int(most == CELLS)  # a large map has many cells, and whole pixels keep its file small
    xs = [f"{box.x + box.width / columns * each:.{digits}f}" for each in range(columns + 1)]
    ys = [f"{box.y + box.height / rows * each:.{digits}f}" for each in range(rows + 1)]
    by_shade = defaultdict(list)
    for (y0, y1), row in zip(pairwise(ys), cells.tolist(), strict=True):
        for (x0, x1), shade in zip(pairwise(xs), row, strict=True):
            by_shade[shade].append(f"M{x0},{y0}L{x1},{y0} {x1},{y1} {x0},{y1}Z")
    by_shade.pop(0, None)
    for shade, squares in sorted(by_shade.items()):
        tone = "not-finite" if shade > SHADES else "above-zero" if shade > 0 else "below-zero"
        opacity = f"{min(abs(shade) / SHADES, 1):.2f}"
        add(group, "path", d="".join(squares), fill=colour(tone), opacity=opacity)
    stroke = colour(tile.caption.tone if is_gradient else "ghost")
    add(
        group,
        "rect",
        **box._asdict(),
        fill="none",
        stroke=stroke,
        stroke_width=0.6 + 0.7 * is_gradient,
    )


def sample_of(array: Any, most: tuple[int, int]) -> Array:
    """Some of a matrix, unless that is all one number or would hide a NaN or an outlier."""
    array = as_reals(np.atleast_2d(array))
    counts = np.minimum(array.shape, most)
    picks = [np.arange(count) * n // count for n, count in zip(array.shape, counts, strict=True)]
    cells = array[np.ix_(*picks)]
    is_telling = (cells != cells.flat[0]).any() and np.isfinite(array).all()
    is_telling = is_telling and largest_finite(array) < OUTLIER * (root_mean_square([array]) or 0)
    return cells if is_telling else shrunk(array, most)


def shades_of(cells: Array) -> Array:
    shades = np.rint(cells / (largest_finite(cells) or 1) * SHADES)
    return np.where(np.isfinite(cells), shades, SHADES + 1)


def add_bars(parent: Element, bars: Bars, box: Box, turns: int, chosen: int | None) -> None:
    """On a log scale. A gradient of zero has no bar, and one that is not finite a red one."""
    sizes, group = bars.sizes, add(parent, "g", "bars" + " answer" * bars.caption.answer)
    tone = bars.caption.tone if bars.caption.answer else "faint"
    logs = [math.log10(size) for size in sizes if size and math.isfinite(size)] or [0.0]
    top, span = max(logs), max(max(logs) - min(logs), DECADES)
    pitch, foot = box.width / len(sizes), box.y + box.height
    stride = -(-turns // MAX_BARS)
    for index, size in enumerate(sizes):
        is_finite = size is None or math.isfinite(size)
        share = 1 + (math.log10(size) - top) / span if size and is_finite else float(not is_finite)
        height = LOWEST_BAR + share * (box.height - LOWEST_BAR) if size else 0.0
        width = pitch * (0.76 if pitch > 3 else 1.0)
        bar = Box(box.x + pitch * (index + 0.5) - width / 2, foot - height, width, height)
        is_lit = chosen is not None and chosen // stride == index
        paint = {
            "fill": colour(tone if is_finite else "alarm"),
            "opacity": 1 if is_lit else 0.55,
        }
        add(group, "rect", "bar", **bar._asdict(), **paint, data_turn=index * stride)
    add(group, "rect", x=box.x, y=foot, width=box.width, height=0.8, fill=colour("ghost"))
