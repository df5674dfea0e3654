"""Paint our SVG as PNG or PDF with matplotlib, so that no system library is needed.

It reads only the few elements and attributes that `shapes` writes.
"""

import io
import re
import warnings
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from microtape.text.measure import width_of

POINTS = 72  # to the inch; one SVG pixel is one point
PNG_SCALE = 2.0
MAX_PNG_PIXELS = 60e6
MAX_PNG_SIDE = 60_000
# For the characters that DejaVu Sans lacks, if they are installed.
FALLBACK_FONTS = ("Noto Sans CJK SC", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
ANCHORS = {"start": 0, "middle": 0.5, "end": 1}  # the share of a text that is left of its x
CODES = {"M": Path.MOVETO, "L": Path.LINETO, "C": Path.CURVE4}
CORNERS = [np.asarray(Path.arc(90 * turn, 90 * turn + 90, 1).vertices) for turn in range(4)]


def painted(svg: str, format: str, max_pixels: float = MAX_PNG_PIXELS) -> bytes:
    root = fromstring(svg)
    width, height = float(root.attrib["width"]), float(root.attrib["height"])
    scale = min(PNG_SCALE, (max_pixels / width / height) ** 0.5, MAX_PNG_SIDE / max(width, height))
    settings = {"pdf.fonttype": 42, "text.hinting": "none", "text.parse_math": False}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        painter = Painter(Figure((width / POINTS, height / POINTS)), height)
        painter.paint(root, 1.0)
        file = io.BytesIO()
        metadata = {"CreationDate": None} if format == "pdf" else None
        painter.figure.savefig(file, format=format, dpi=POINTS * scale, metadata=metadata)
    return file.getvalue()


class Painter:
    def __init__(self, figure: Figure, height: float) -> None:
        self.figure = figure
        to_inches = Affine2D().translate(0, -height).scale(1 / POINTS, -1 / POINTS)
        self._transform = to_inches + figure.dpi_scale_trans
        installed = set(fontManager.get_font_names())
        self._fonts = ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)]

    def paint(self, element: Element, alpha: float) -> None:
        alpha *= float(element.get("opacity", 1))
        match element.tag.rpartition("}")[2]:
            case "svg" | "g":
                for child in element:
                    self.paint(child, alpha)
            case "rect":
                sides = (float(element.get(key, 0)) for key in ("x", "y", "width", "height", "rx"))
                self._outline(rounded(*sides), element, alpha)
            case "path":
                self._outline(path_of(element.attrib["d"]), element, alpha)
            case "text":
                self._text(element, alpha)

    def _outline(self, path: Path, element: Element, alpha: float) -> None:
        weight = float(element.get("stroke-width", 0))
        patch = PathPatch(
            path,
            facecolor=element.get("fill"),
            edgecolor=element.get("stroke", "none"),
            linewidth=weight,
            alpha=alpha,
            transform=self._transform,
        )
        if dashes := element.get("stroke-dasharray"):
            patch.set_linestyle((0, [float(length) / weight for length in dashes.split()]))
        self.figure.add_artist(patch)

    def _text(self, element: Element, alpha: float) -> None:
        x, y, size = (float(element.attrib[key]) for key in ("x", "y", "font-size"))
        runs = [(element.text, False)]
        for bold in element:
            runs += [(bold.text, True), (bold.tail, False)]
        widths = [width_of(text or "", size, is_bold) for text, is_bold in runs]
        x -= sum(widths) * ANCHORS[element.get("text-anchor", "start")]
        for (text, is_bold), width in zip(runs, widths, strict=True):
            font: dict[str, Any] = {"size": size, "weight": "bold" if is_bold else "normal"}
            if text:
                self.figure.text(
                    x,
                    y,
                    text,
                    color=element.get("fill"),
                    alpha=alpha,
                    family=self._fonts,
                    transform=self._transform,
                    **font,
                )
            x += width


def path_of(description: str) -> Path:
    vertices, codes = [], []
    for command, points in re.findall(r"([MLC])([^MLCZ]+)", description):
        for point in points.split():
            vertices.append([float(part) for part in point.split(",")])
            codes.append(CODES[command])
    return Path(vertices, codes)


def rounded(x: float, y: float, width: float, height: float, radius: float) -> Path:
    left, right, top, bottom = x + radius, x + width - radius, y + radius, y + height - radius
    vertices, codes = [], []
    for turn, centre in enumerate([(right, bottom), (left, bottom), (left, top), (right, top)]):
        corner = CORNERS[turn] * radius + centre
        vertices += corner.tolist()
        codes += [Path.LINETO if turn else Path.MOVETO, *[Path.CURVE4] * 3]
    return Path([*vertices, vertices[0]], [*codes, Path.CLOSEPOLY])
