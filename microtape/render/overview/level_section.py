"""One level of the overview as a section of a page: its cards, and the arrows between them."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from xml.etree.ElementTree import Element

from microtape.analysis.outline.level import Edge, Level
from microtape.analysis.outline.parts import Part
from microtape.render.cards import Arrow, Card, Look, Panel
from microtape.render.layout import Box, Point, spots_along
from microtape.render.looks import FINDING, GHOST, RETAINED, leaf_look, plain_look
from microtape.render.overview.figures import FigureCard, add_figure_card
from microtape.render.overview.wires import towards, wired
from microtape.render.shapes import add, add_arrow, add_card
from microtape.text.card_lines import CardLines
from microtape.text.card_steps import narrate_card
from microtape.text.card_titles import CardTitles
from microtape.text.labels import Labels
from microtape.text.lines import Line, lane_tone
from microtape.text.notation import shortened

WEIGHTS = (1.0, 3.4)  # of the arrows that return, from the least gradient to the largest
DECADES = 2  # the least that they span, so that like gradients look alike
MANY_USERS = 3
PORT = 22  # the height that an edge takes on a card's side
KEY_WIDTH = 740.0  # so that the key under a narrow picture takes few rows
ROUND = Look("lane0", "paper", shape="oval")
ROOM = 5.0  # around the cards, for outlines and the sheets behind a stack


class LevelSection:
    def __init__(
        self,
        labels: Labels,
        level: Level,
        marks: Mapping[int, str],
        path: str,
        width: float,
        outer: "LevelSection | None" = None,
    ) -> None:
        """`path` is that of the card in `outer` which was opened, and "" for the whole."""
        self.level, self.path, self._marks = level, path, marks
        self.titles = CardTitles(labels, level, is_top=not path)
        self._lines = CardLines(self.titles, marks)
        self.paths = self._find_paths()
        self._depth = f"@{path.count('.') + bool(path)}"
        self.cards = {part: self._card(part) for part in level.parts}
        for part, card in self.cards.items():
            card.level, card.shows = self._depth, level.gradients_shown(part)
            card.title = self.titles.titles[part]
            card.source = part.site.source if part.site else None
            if part.kind != "input":
                card.narrate = cache(partial(narrate_card, self.titles, part))
                card.sends_to = [self.cards[other] for other in level.receivers(part)]
                card.turns = len(part.turns) if part.kind == "repeat" else 0
        self.chosen: dict[Part, int] = {}  # the parts that are open, each with its turn
        self._boxed, self._arrows = list(self.cards.values()), []
        sizes = (edge.returning.size for edge in level.edges.values())
        self._logs = [math.log10(size) for size in sizes if size and math.isfinite(size)]
        self._logs += outer._logs if outer else []  # so that widths compare across levels
        for edge in level.edges.values():
            self._arrows.append(self._arrows_of(edge, self._source_card(edge)))
        self._boxed.sort(key=lambda card: "stand-in" not in card.classes)
        places = {card: index for index, card in enumerate(self._boxed)}
        wires = [(places[a[0].source], places[a[0].consumer], len(a)) for a in self._arrows]
        self._wiring = wired(sizes_of(self._boxed, wires), wires, width - 2 * ROOM)
        self.width, self.height = self._wiring.width + 2 * ROOM, self._wiring.height + 2 * ROOM
        self.is_stranded = self._wiring.is_stranded
        self.width = self.width if path else max(self.width, KEY_WIDTH)
        arrows = [arrow for pair in self._arrows for arrow in pair]
        self.panels = [Panel(0, path or "Overview", [], [*self._boxed], self._boxed, [], arrows)]
        self.panels[0].has_tangents = level.trace.mode == "forward"

    def box_of(self, part: Part) -> Box:
        return self._wiring.boxes[self._boxed.index(self.cards[part])].moved((ROOM, ROOM))

    def paint(self, parent: Element, corner: Point) -> None:
        parent = add(parent, "g", "level", data_level=self._depth)
        corner = corner[0] + ROOM, corner[1] + ROOM
        boxes = [box.moved(corner) for box in self._wiring.boxes]
        curves = {}
        for arrows, wires in zip(self._arrows, self._wiring.wires, strict=True):
            for arrow, wire in zip(arrows, wires, strict=True):
                is_back = arrow.source is not arrows[0].source
                points = [(x + corner[0], y + corner[1]) for x, y in wire]
                curves[arrow] = with_head(points[:: -1 if is_back else 1], arrow)
        cuts = [arrow for arrow in curves if "cut" in arrow.classes]
        for arrow, curve in curves.items():
            if arrow not in cuts:
                add_arrow(parent, arrow, curve, boxes)
        turns = {self.cards[part]: turn for part, turn in self.chosen.items()}
        for card, box in zip(self._boxed, boxes, strict=True):
            if isinstance(card, FigureCard):
                group = add_figure_card(parent, card, box, turns.get(card))
            else:
                group = add_card(parent, card, box)
            if card in turns:
                group.set("class", f"{group.get('class')} open")
        for cut in cuts:  # last, so that nothing hides their scissors
            # These keep clear of other arrows too, which would look cut.
            others = [curve for arrow, curve in curves.items() if arrow is not cut]
            spots = [Box(x - 8, y - 8, 16, 16) for c in others for x, y in spots_along(c[:-1])]
            add_arrow(parent, cut, curves[cut], boxes + spots)

    def _find_paths(self) -> dict[Part, str]:
        """As in `blocks.2.mlp`. Cards of one name are counted, as in `Layer#2`."""
        paths, seen = {}, Counter[str]()
        titles = self.titles.titles
        for part in sorted(titles, key=lambda part: part.kind == "input"):  # which never opens
            title = titles[part]
            word = title.rpartition(" × ")[0] if part.kind == "repeat" else title
            if self.path and part.call and part.call.parent is self.level.call:
                word = word if part.call.position is None else str(part.call.position)
            seen[word] += 1
            word += f"#{seen[word]}" if seen[word] > 1 else ""
            paths[part] = f"{self.path}.{word}" if self.path else word
        return paths

    def _card(self, part: Part) -> Card:
        level, trace, members = self.level, self.level.trace, set(part.members)
        order = level.order_of(part)
        is_leaf = part.kind == "input" and part.last in trace.versions and trace.tracked[part.last]
        flags = {
            "retained": not members.isdisjoint(trace.retained),
            "detached": part.kind == "ghost",
            "recomputed": not members.isdisjoint(trace.recomputed),
            "leaf": is_leaf and not self.path,
            "finding": not members.isdisjoint(self._marks),
            "series" if part.is_series else "side-by-side": part.kind == "repeat",
        }
        classes = ["card", f"order-{order}", *(name for name, on in flags.items() if on)]
        data: dict[str, object] = {"id": level.results(part)[-1], "path": self.paths[part]}
        title, site = self.titles.titles[part], part.site
        tooltip = f"{title}; line {site.source.line}: {site.source.text[:300]}" if site else title
        is_port = part.kind == "input" and self.path and not flags["finding"]
        if is_port or (level.is_junction(part) and not flags["finding"]):
            line = Line("tag", title) if is_port else Line("value", "+")
            return Card([line], ROUND, [*classes, "round"], data, tooltip, part.members)
        text = self._lines.of(part)
        lines = [*text.above, *(tile.caption for tile in text.tiles), *text.below]
        card = FigureCard(
            lines, self._look(part, flags, order), classes, data, tooltip, part.members
        )
        card.text, card.tone = text, lane_tone(level.order_at(part))
        card.classes += ["heat-maps"] * (len(text.tiles) == 2) + ["with-bars"] * bool(text.bars)
        card.classes += text.signs
        return card

    def _look(self, part: Part, flags: dict[str, bool], order: int) -> Look:
        look = plain_look(order)
        if flags["finding"]:
            look = FINDING
        elif flags["detached"]:
            look = GHOST._replace(fill="ghost-fill")
        elif flags["retained"]:
            is_own = not order and self.level.results(part)[-1] in self.level.trace.retained
            look = RETAINED._replace(weight=2.4, fill=RETAINED.fill if is_own else look.fill)
        elif part.kind == "input":
            look = leaf_look(0) if flags["leaf"] else Look("ghost", "paper")
        if part.kind == "repeat":
            return look._replace(shape="series" if part.is_series else "pile")
        return look._replace(shape="sheets") if part.call or part.kind == "stretch" else look

    def _source_card(self, edge: Edge) -> Card:
        """An input that many cards use stands beside each later one as an oval, as in the lanes."""
        card = self.cards[edge.source]
        users = [consumer for source, consumer in self.level.edges if source is edge.source]
        if edge.source.kind != "input" or len(users) < MANY_USERS or edge.consumer is users[0]:
            return card
        data = {"ref": card.data["id"], "for": self.cards[edge.consumer].data["id"]}
        title = shortened(self.titles.taken_from(edge.source, edge.consumer), 12)
        self._boxed.append(Card([Line("tag", title)], ROUND, ["stand-in", "round"], data))
        return self._boxed[-1]

    def _arrows_of(self, edge: Edge, source: Card) -> list[Arrow]:
        consumer, trace = self.cards[edge.consumer], self.level.trace
        data = {"from": self.cards[edge.source].data["id"], "to": consumer.data["id"]}
        if edge.is_cut:
            classes = ["edge", "cut", *["by-no-grad"] * (edge.source.last in trace.no_grad)]
            return [Arrow(source, consumer, "alarm", classes, data, True)]
        if edge.consumer.kind == "ghost":
            return [Arrow(source, consumer, "ghost", ["edge", "detached"], data, True)]
        forward = Arrow(source, consumer, "lane0", ["edge"], data)
        size, order = edge.returning.size, edge.returning.order
        if size == 0 or trace.first_added is None or not (edge.returning.sums or trace.first_pass):
            return [forward]
        share, logs = float(size is not None), self._logs
        if size and math.isfinite(size):
            share += (math.log10(size) - max(logs)) / max(max(logs) - min(logs), DECADES)
        tone = lane_tone(order) if size is None or math.isfinite(size) else "alarm"
        classes = ["edge", "returning", f"order-{order}"]
        classes += [f"raised-{order}"] * (order > trace.first_added.order)
        weight = WEIGHTS[0] + share * (WEIGHTS[1] - WEIGHTS[0])
        ends = (source, consumer) if trace.mode == "forward" else (consumer, source)
        return [forward, Arrow(*ends, tone, classes, data, size is None, weight)]


def sizes_of(cards: list[Card], wires: list[tuple[int, int, int]]) -> list[tuple[float, float]]:
    """With room for their edges. Cards of nearly one height get the same, which looks calmer."""
    edges = Counter(wire[0] for wire in wires) | Counter(wire[1] for wire in wires)
    heights = [
        max(card.size[1], min(PORT * edges[place] + 14, 200) * isinstance(card, FigureCard))
        for place, card in enumerate(cards)
    ]
    evened = (max(h for h in heights if height <= h <= height + 16) for height in heights)
    return [(card.size[0], height) for card, height in zip(cards, evened, strict=True)]


def with_head(points: list[Point], arrow: Arrow) -> list[Point]:
    """Stop the line short, and end with the tip of its head."""
    tip, length = points[-1], 5.5 + 1.3 * arrow.weight
    before = next(point for point in reversed(points) if math.dist(point, tip) > 1)
    far = towards(tip, before, 1)
    share = length / math.dist(tip, far)
    foot = tip[0] + share * (far[0] - tip[0]), tip[1] + share * (far[1] - tip[1])
    while len(points) > 4 and math.dist(points[-4], tip) < length:
        points = points[:-3]
    bend = points[-2] if math.dist(points[-2], tip) > length else foot
    return [*points[:-2], bend, foot, tip]
