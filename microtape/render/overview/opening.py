"""The levels of an overview, and which of them the paths or tensors in `open=` ask for."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from microtape.analysis.outline.level import Level
from microtape.analysis.outline.outline import FEW_CARDS, GRAINS, Outline, has_parts
from microtape.analysis.outline.parts import Part
from microtape.render.overview.level_section import LevelSection
from microtape.render.overview.opened_section import INSET
from microtape.text.card_formulas import word_for
from microtape.text.labels import Labels
from microtape.tracing.model import Trace

WIDTH, HEIGHT = 984.0, 520.0  # of one screen, less its margins and its key
MAX_SEARCHED = 200  # cards that are opened in looking for a name


class Opening(NamedTuple):
    """A card that is open, and of a repeat, which turn."""

    section: LevelSection
    part: Part
    turn: int = 0

    @property
    def path(self) -> str:
        path = self.section.paths[self.part]
        return f"{path}.{self.turn}" if self.part.kind == "repeat" else path

    @property
    def members(self) -> list[int]:
        if self.part.kind != "repeat":
            return self.part.members
        return sorted(id for inner in self.part.turns[self.turn] for id in inner.members)


class Levels:
    """Each is laid out once, when it is first shown."""

    def __init__(
        self, labels: Labels, marks: Mapping[int, str], width: float, height: float
    ) -> None:
        self._labels, self._marks, self._outline = labels, marks, Outline(labels.trace)
        self._inside: dict[Opening, LevelSection | None] = {}
        top = self._fitted(map(self._outline.top, range(len(GRAINS))), None, width, height)
        self._width, self._height = width, height
        assert top is not None
        if top.is_stranded:  # without the cards of inputs, it may need no detour
            bare = LevelSection(labels, self._outline.without_inputs(top.level), marks, "", width)
            top = top if bare.is_stranded or bare.height > top.height else bare
        self.top = top

    def _fitted(
        self, levels: Iterator[Level | None], opening: Opening | None, width: float, height: float
    ) -> LevelSection | None:
        """The finest that fits. A picture never shrinks."""
        section = None
        for level in levels:
            if level is None:
                break
            path, outer = (opening.path, opening.section) if opening else ("", None)
            section = LevelSection(self._labels, level, self._marks, path, width, outer)
            if section.height <= height and section.width <= width:
                break
        return section

    def inside(self, opening: Opening) -> LevelSection | None:
        """The cards in an open card. None if there are only ops."""
        if opening not in self._inside:
            _, part, turn = opening
            levels = (self._outline.inside(part, turn, grain) for grain in range(len(GRAINS)))
            self._inside[opening] = self._fitted(levels, opening, self._width - 2 * INSET, HEIGHT)
        return self._inside[opening]

    def at_first(self) -> list[Opening]:
        """A program that is little more than one loop or one model shows inside it, given room."""
        parts = [part for part in self.top.level.parts if part.kind not in ("input", "ghost")]
        wholes = [part for part in parts if part.turns or has_parts(part)]
        for part in parts:
            if part.kind == "repeat":
                is_main = len(parts) < FEW_CARDS and (len(part.turns[0]) > 1 or not part.is_series)
            else:
                is_main = wholes == [part] and part.call is not None and part.call.has_calls
            if is_main:
                opening = Opening(self.top, part, self._typical_turn(part) if part.turns else 0)
                inside = self.inside(opening)
                if inside and self.top.height + inside.height + 50 <= self._height:
                    return [opening]
        return []

    def _typical_turn(self, repeat: Part) -> int:
        """The first of a series starts afresh. Of training steps, only the last has gradients."""
        usual, made = int(repeat.is_series), self._labels.trace.first_pass
        reached = (
            turn
            for turn in range(usual, len(repeat.turns))
            if made and any(inner.last in made.totals for inner in repeat.turns[turn])
        )
        return next(reached, usual)

    def down_to(self, id: int) -> list[Opening]:
        """The cards to open for a node to be on show: as a card's result, or among ops."""
        trace, way = self._labels.trace, []
        section: LevelSection | None = self.top
        is_gradient = id >= trace.recorded
        while id >= trace.recorded:
            id = user_of(trace, id)
        while section is not None:
            level, home = section.level, section.level.homes.get(id)
            if home is not None and id in level.results(home) and not is_gradient:
                break
            if home is None:  # a weight or a constant, which lies with the first op that uses it
                id = user_of(trace, id)
                is_gradient, home = True, level.homes.get(id)
            if home is None or home.kind == "input":
                break
            turns = (i for i, turn in enumerate(home.turns) if any(id in p.members for p in turn))
            way.append(Opening(section, home, next(turns, 0)))
            section = self.inside(way[-1])
        return way

    def at_node(self, id: int) -> list[Opening]:
        """The card whose result this is, or which holds it, after those around it."""
        way = self.down_to(id)
        section = self.inside(way[-1]) if way else self.top
        home = section.level.homes.get(id) if section else None
        if section is None or home is None or home.kind == "input":
            return way
        return [*way, Opening(section, home, len(home.turns) - 1 if home.kind == "repeat" else 0)]

    def at_path(self, path: str) -> list[Opening]:
        """The card at a path, after those around it. The path may leave out its first words."""
        wanted = dotted(path)
        queue: list[list[Opening]] = [[]]
        for way in queue:  # grows as it goes
            section = self.inside(way[-1]) if way else self.top
            if section is None:
                continue
            if (found := self._follow(section, wanted)) is not None:
                return way + found
            if len(queue) < MAX_SEARCHED:
                parts = (part for part in section.level.parts if part.call or part.turns)
                queue += [[*way, Opening(section, part)] for part in parts]
        start, _, rest = wanted.partition(".")
        if start in self._outline.spliced:  # it is open from the start
            return self.at_path(rest) if rest else []
        paths = [path for part, path in self.top.paths.items() if part.kind != "input"]
        near = difflib.get_close_matches(path, paths, 1)
        raise ValueError(
            f"open names {path!r}, but no card has that path. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"The cards at the top are {', '.join(map(repr, paths))}. "
            'For a turn of a repeat, or an inner card, join with dots, as in "blocks.2.mlp".'
        )

    def _follow(self, section: LevelSection, wanted: str) -> list[Opening] | None:
        for word, part in sorted(words_in(section), key=lambda pair: -len(pair[0])):
            if not f"{wanted}.".startswith(f"{word}."):
                continue
            rest, opening = wanted[len(word) + 1 :], Opening(section, part)
            turn, _, after = rest.partition(".")
            if part.kind == "repeat" and turn.isdecimal():
                if int(turn) >= len(part.turns):
                    raise ValueError(
                        f"open asks for turn {turn} of {section.paths[part]!r}, which has "
                        f"{len(part.turns)}, counted from 0."
                    )
                rest, opening = after, Opening(section, part, int(turn))
            inside = self.inside(opening) if rest else None
            deeper = self._follow(inside, rest) if inside else None
            if deeper is not None or not rest:
                return [opening, *(deeper or [])]
        return None


def words_in(section: LevelSection) -> Iterator[tuple[str, Part]]:
    """What a path may call each card: its own word first, then what it calls or assigns."""
    parts = [part for part in section.level.parts if part.kind != "input"]
    for part in parts:
        yield (
            dotted(section.paths[part].removeprefix(f"{section.path}." * bool(section.path))),
            part,
        )
    for part in parts:
        call = part.call
        others = [word_for(call), call.name, str(call.position)] if call else []
        variables = section.titles.variable(part) or ""
        words = [*others, variables, *variables.split(", "), section.titles.titles[part]]
        yield from ((dotted(word), part) for word in words if word)


def dotted(path: str) -> str:
    """`blocks[2]` is `blocks.2`."""
    return re.sub(r"\[(\d+)\]", r".\1", path.strip())


def user_of(trace: Trace, id: int) -> int:
    """The node whose rule made this one, or else the first that uses it; or else itself."""
    origin = trace.origins[id]
    users = (other for other in range(id + 1, len(trace)) if id in trace.inputs[other])
    return origin if origin is not None else next(users, min(id, trace.recorded - 1))
