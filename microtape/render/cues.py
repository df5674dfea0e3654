"""Write on a painted SVG when each part shows. `stills` and the browser only obey these cues.

- `data-card`: the key by which a step or the details name a card.
- `data-appears`: the step before which the part is pending.
- `data-active`: the steps that light it. A badge shows only then.
- `data-selected`, `data-linked`, `data-traced`: the cards whose selection lights it.
- `data-questions`: what must be answered before it shows. Until then it reads `data-mask`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast
from xml.etree.ElementTree import Element

from microtape.render.cards import Key, Look
from microtape.render.layout import Box, Point
from microtape.render.palette import colour
from microtape.render.playback import Playback
from microtape.render.shapes import add, add_box, add_text, classes_of, joined
from microtape.text.measure import width_of
from microtape.text.narration import shown

MAX_LINKED = 2000  # members of a card whose links are followed
LINKS_DRAWN = 12  # more lines than this hide the picture; the rest are only lit
LAST_MEMBERS = 8  # those whose numbers a card of many may show
BADGE_SIZE = 11.0


class Cues:
    def __init__(self, root: Element, playback: Playback, numbers: Iterable[int]) -> None:
        """Only the steps in `numbers` get their lights and badges."""
        self._root, self._playback = root, playback
        keys = {str(key): key for key in playback.cards}
        self.groups: dict[Key, Element] = {}
        self.edges: list[tuple[Key, Key, Element]] = []
        self._stand_ins: dict[Key, list[Element]] = defaultdict(list)
        levels = {part: g.get("data-level", "") for g in root.iter("g") for part in g}
        for group in (g for g in root.iter("g") if "frame" not in classes_of(g)):
            named = {name[5:]: value + levels.get(group, "") for name, value in group.items()}
            data = {name: keys[value] for name, value in named.items() if value in keys}
            if "from" in named:  # in an open card, the source may be outside
                self._cue_edge(data.get("from", named["from"]), data["to"], group)
            elif "for" in data:
                self._stand_ins[data.get("ref", "")].append(group)
                cue(group, appears=playback.appears(data["for"]))
            elif (key := data.get("id", data.get("block"))) is not None:
                self.groups[key] = group
                cue(group, appears=playback.appears(key), card=key)
                (self._cue_overview_card if levels.get(group) else self._cue_card)(key, group)
        self._cue_steps(numbers)
        self._cue_links()
        self._cue_paths()

    def flowing(self) -> list[tuple[Key, Key, Element]]:
        """The forward edges along which gradient can come back."""
        made_in, cards = self._playback.trace.made_in, self._playback.cards
        return [
            (source, consumer, edge)
            for source, consumer, edge in self.edges
            if source in cards
            and not cards[source].level
            and made_in[cards[consumer].members[-1]] is None
            and not classes_of(edge) & {"cut", "detached", "no-grad"}
        ]

    def _cue_edge(self, source: Key, consumer: Key, edge: Element) -> None:
        playback = self._playback
        self.edges.append((source, consumer, edge))
        steps = [playback.appears(key) for key in (source, consumer) if key in playback.cards]
        if "returning" in classes_of(edge):
            steps.append(playback.spans.returns(consumer))
            # Its width tells the size of a gradient, and a gap among such arrows tells a zero.
            ends = (key for key in (source, consumer) if key in playback.cards)
            asked = [question for key in ends for question in playback.questions_of(key)]
            hide(edge, asked or playback.card_questions, "?")
        cue(edge, appears=max(steps))

    def _cue_overview_card(self, key: Key, group: Element) -> None:
        playback, card = self._playback, self._playback.cards[key]
        cue(group, selected=card.data["id"])
        completes = max(map(playback.steps.completes, card.shows), default=-1)
        returns = playback.spans.returns(key) if card.narrate else completes
        own = playback.quiz.of_value(cast(int, card.data["id"]))
        for part in group:
            classes = classes_of(part)
            if "answer" in classes or "grad" in classes:
                cue(part, appears=max(playback.appears(key), completes if returns < 0 else returns))
                hide(part, self._given_away(key, classes) if "answer" in classes else own, "?")
            elif classes & {"value", "heat-map"}:
                cue(part, appears=playback.appears(key))
                hide(part, own, "?")

    def _given_away(self, key: Key, classes: set[str]) -> list[str]:
        """Bars tell of every turn, also of one that is open. A zero may have no question itself."""
        playback, card = self._playback, self._playback.cards[key]
        asked = playback.questions_of(key)
        is_seed = card.data["id"] in playback.trace.outputs
        return playback.card_questions if "bars" in classes or not (asked or is_seed) else asked

    def _cue_card(self, key: Key, group: Element) -> None:
        playback, quiz = self._playback, self._playback.quiz
        ids, appears = playback.cards[key].members[-LAST_MEMBERS:], playback.appears(key)
        cue(group, selected=key)
        for line in group.iter():
            classes = classes_of(line)
            is_stored = "grad" in classes and isinstance(key, int)
            if "answer" in classes and (is_stored or playback.trace.made_in[ids[-1]] is None):
                filled = map(playback.steps.completes, ids) if playback.trace.first_pass else ()
                cue(line, appears=max([appears, *filled]))
                hide(line, [q for id in ids for q in quiz.of_stored(id)], "grad ?")
            elif classes & {"value", "grad", "answer"}:
                cue(line, appears=appears)
                hide(line, [q for id in ids if "answer" in classes for q in quiz.of_value(id)], "?")

    def _cue_steps(self, numbers: Iterable[int]) -> None:
        playback, home = self._playback, self._playback.home
        arriving, badges = defaultdict(list), {}
        for source, consumer, edge in self.edges:
            arriving[consumer].append((source, edge))
        for number in numbers:
            step = playback.steps[number]
            lit = [self.groups[key] for key in playback.active(number)]
            if span := playback.span(number):
                edges = (edge for _, edge in arriving[span.key])
                lit += [e for e in edges if ("returning" in classes_of(e)) == span.is_backward]
            elif playback.is_in_lanes(acting := step.acting):
                ends = home.get(step.input), str(step.input)
                lit += [e for key, e in arriving[home[acting]] if not step.made or key in ends]
            for latest in playback.open_sums(number):
                if latest not in badges:
                    badges[latest] = self._add_badge(latest)
                lit.append(badges[latest])
            for element in lit:
                cue(element, active=number)

    def _add_badge(self, number: int) -> Element:
        playback = self._playback
        step, badge = playback.steps[number], add(self._root, "g", "mt-badge")
        text = f"so far {shown(playback.labels, step.total)}"
        questions = playback.quiz.of_step(step)
        # In a quiz, the width would hint at the answer.
        width = width_of("so far −0.0000" if questions else text, BADGE_SIZE) + 14
        x, y = side_of(box_of(self.groups[step.target]), (0, 1))
        pill = Look("lane1", "lane1", 1, shape="oval")
        add_box(badge, Box(x - width / 2, y - 6, width, 17), pill, "pill")
        line = add_text(badge, "", (x, y + 6.5), text, BADGE_SIZE, "paper", centred=True)
        hide(line, questions, "so far ?")
        return badge

    def _cue_links(self) -> None:
        """A card is linked with its gradients, with what its rule made, and with its ovals."""
        playback, trace = self._playback, self._playback.trace
        linked: dict[Key, dict[Key, None]] = defaultdict(dict)
        for key, card in playback.cards.items():
            ids = () if card.level else card.members[:MAX_LINKED]
            found = [made.gradients.get(id) for made in trace.passes for id in ids]
            for id in found + [trace.origins[id] for id in ids]:
                if playback.is_in_lanes(id) and (other := playback.home[id]) != key:
                    linked[key][other] = linked[other][key] = None
        # Links pass over the frames and under the cards, so that they never cross a number.
        layer = Element("g", {"class": "mt-links"})
        for parent in self._root.iter("g"):
            for outline in [child for child in parent if "outline" in classes_of(child)]:
                parent.remove(outline)
                layer.append(outline)
        self._root.insert(2, layer)  # after the style and the background
        for key, group in self.groups.items():
            others = [self.groups[other] for other in linked[key]] + self._stand_ins[key]
            for part in others:
                cue(part, linked=key)
            for part in others[:LINKS_DRAWN]:
                link = add_link(layer, box_of(group), box_of(part))
                cue(link, linked=key, appears=part.get("data-appears", -1))

    def _cue_paths(self) -> None:
        """Selecting a leaf traces every path by which gradient reaches it."""
        playback, edges = self._playback, self.flowing()
        consumers, sources = defaultdict(list), defaultdict(list)
        for source, consumer, _ in edges:
            consumers[source].append(consumer)
            sources[consumer].append(source)
        before = reached([playback.home.get(id, "") for id in playback.trace.outputs], sources)
        for leaf in playback.results.intersection(playback.trace.leaves):
            after = reached([leaf], consumers)
            for source, consumer, edge in edges:
                if source in after and consumer in before:
                    cue(edge, traced=leaf)


def cue(element: Element, **cues: object) -> None:
    """Add to the words of each `data-` attribute."""
    for name, word in cues.items():
        element.set(f"data-{name}", f"{element.get(f'data-{name}', '')} {word}".lstrip())


def hide(element: Element, questions: list[str], mask: str) -> None:
    if questions:
        cue(element, questions=" ".join(dict.fromkeys(questions)), mask=mask)


def reached(starts: list[Key], neighbours: dict[Key, list[Key]]) -> set[Key]:
    found, stack = set(starts), list(starts)
    while stack:
        new = set(neighbours[stack.pop()]) - found
        found |= new
        stack += new
    return found


def box_of(group: Element) -> Box:
    (box,) = group.iterfind("rect[@class='box']")
    return Box(*(float(box.attrib[name]) for name in Box._fields))


def side_of(box: Box, towards: tuple[int, int]) -> Point:
    return box.x + box.width * (1 + towards[0]) / 2, box.y + box.height * (1 + towards[1]) / 2


def add_link(parent: Element, a: Box, b: Box) -> Element:
    """A dotted line between the facing sides of two boxes."""
    down = (a.y + a.height < b.y) - (b.y + b.height < a.y)
    right = 0 if down else 1 if a.x < b.x else -1
    (x1, y1), (x2, y2) = side_of(a, (right, down)), side_of(b, (-right, -down))
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    bends = [(x1, y), (x2, y)] if down else [(x, y1), (x, y2)]
    path = f"M{joined([(x1, y1)])}C{joined([*bends, (x2, y2)])}"
    look = {"stroke": colour("select"), "stroke_width": 1.6, "stroke_dasharray": "2 4"}
    return add(parent, "path", "mt-link", d=path, fill="none", **look)
