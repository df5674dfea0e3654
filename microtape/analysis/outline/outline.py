"""The levels of a program, from the whole of it down to single ops. Each is made when asked for."""

from collections import Counter
from dataclasses import replace

from microtape.analysis.outline.input_parts import input_parts, is_input
from microtape.analysis.outline.level import Level, last_uses
from microtape.analysis.outline.loops import in_stretches, with_repeats
from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.returning import Senders
from microtape.analysis.outline.statements import is_inside, is_layer, is_sequence, parts_of
from microtape.tracing.model import Call, Trace

# From fine to coarse: turns before a loop is one card, the most cards, and the most input cards.
GRAINS = ((4, 24, 8), (2, 24, 5), (2, 12, 3), (2, 12, 0), (2, 8, 2), (2, 6, 2), (2, 3, 1))
FEW_CARDS = 4  # with fewer, the whole program shows what its main call is made of
ROOM = 9  # if that makes no more than this many
NAMED_STEPS = 4  # with fewer, a layer opens straight into its ops


class Outline:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.spliced: set[str] = set()  # the titles of the calls that the top level shows open
        self._members = [id for id in range(trace.recorded) if not is_input(trace, id)]
        self._input_ends = [id for id in trace.ends if is_input(trace, id)]
        live = (id for id in self._members if id not in trace.detached and id not in trace.no_grad)
        calls = {trace.calls[id] for id in live} or {trace.calls[id] for id in trace.ends}
        self._senders, self._uses = Senders(trace), last_uses(trace)
        self._root = common_call(calls)
        self._divided: dict[tuple[Call, int, int, int], list[Part]] = {}

    def top(self, grain: int) -> Level:
        parts = self._folded(self._members, self._root, grain) if self._members else []
        while (main := main_call(parts)) is not None and main.call is not None:
            inner = self._made_of(main, main.call, grain)
            if len(parts) + len(inner) - 1 > ROOM or (len(inner) == 1 and inner[0].kind == "value"):
                break
            place = parts.index(main)
            self.spliced |= {main.call.title, main.call.name}
            parts = [*parts[:place], *inner, *parts[place + 1 :]]
        return self._level(parts, self._root, grain, self._input_ends)

    def inside(self, part: Part, turn: int, grain: int) -> Level | None:
        """What a part is made of, or one turn of it. None if that is only ops."""
        parts, call = part.turns[turn] if part.turns else [part], part.within
        if part.kind == "repeat":
            depth = shared_loops(part)
            parts = with_repeats(self.trace, parts, GRAINS[grain][0], depth)
        elif part.kind == "ghost":
            return None
        while len(parts) == 1 and parts[0].kind == "call" and self._has_steps(parts[0]):
            call = parts[0].call or call
            parts = self._made_of(parts[0], call, grain)
        if len(parts) == 1 and parts[0].kind != "repeat":
            return None
        return self._level(parts, call, grain)

    def _has_steps(self, part: Part) -> bool:
        """A layer such as a recurrent cell names its own, and those are its cards."""
        return has_parts(part) or len(self.trace.given.intersection(part.members)) >= NAMED_STEPS

    def without_inputs(self, top: Level) -> Level:
        """Only those stay that are asked about, or that are a cut."""
        steps = [part for part in top.parts if not is_input(self.trace, part.last)]
        inputs = input_parts(self.trace, steps, self._input_ends, top.call, 0)
        return Level(self.trace, steps + inputs, top.call, self._senders, self._uses)

    def _level(
        self, parts: list[Part], call: Call, grain: int, ends: list[int] | None = None
    ) -> Level:
        """Only the top level has `ends`: those of the program that are inputs too."""
        _, most, most_inputs = GRAINS[grain]
        parts = in_stretches(parts, most)
        inputs = input_parts(self.trace, parts, ends, call, most_inputs)
        return Level(self.trace, parts + inputs, call, self._senders, self._uses)

    def _folded(self, members: list[int], call: Call, grain: int) -> list[Part]:
        key = call, members[0], members[-1], len(members)
        if key not in self._divided:
            self._divided[key] = parts_of(self.trace, members, call)
        parts = with_repeats(self.trace, self._divided[key], GRAINS[grain][0])
        return [self._as_a_repeat(part) for part in parts]

    def _made_of(self, part: Part, call: Call, grain: int) -> list[Part]:
        """The arguments that are written into a call are still the caller's code."""
        trace = self.trace
        inside = {
            each for each in {trace.calls[id] for id in part.members} if is_inside(each, call)
        }
        own = [id for id in part.members if trace.calls[id] in inside]
        given = [id for id in part.members if trace.calls[id] not in inside]
        if all(trace.roles[id] == "detach" for id in given):  # which are cuts in arrows
            return self._folded(part.members, call, grain)
        arguments = [
            replace(each, is_argument=True) for each in parts_of(trace, given, part.within)
        ]
        return arguments + self._folded(own, call, grain)

    def _as_a_repeat(self, part: Part) -> Part:
        """A Sequential of like blocks is their repeat, under its own name."""
        call = part.call
        if part.kind != "call" or call is None or not is_sequence(call):
            return part
        repeat, *others = self._folded(part.members, call, 1)
        if others or repeat.kind != "repeat":
            return part
        turns, is_series = repeat.turns, repeat.is_series
        return Part("repeat", part.members, part.within, part.site, call, None, turns, is_series)


def common_call(calls: set[Call]) -> Call:
    """The innermost call that holds all these, and that has more to show than ops."""
    common = calls.pop()
    for call in calls:
        while not is_inside(call, common) and common.parent is not None:
            common = common.parent
    while (common.kind == "library" or is_layer(common)) and common.parent is not None:
        common = common.parent
    return common


def has_parts(part: Part) -> bool:
    return part.call is not None and not is_layer(part.call)


def main_call(parts: list[Part]) -> Part | None:
    """The call that holds most of a program with few cards, unless it is one of several alike."""
    shown = [part for part in parts if part.kind != "ghost"]
    if not 0 < len(shown) < FEW_CARDS:
        return None
    main = max(shown, key=lambda part: len(part.members))
    callees = Counter(part.call.callee for part in shown if part.call)
    is_alone = main.kind == "call" and main.call is not None and callees[main.call.callee] == 1
    return main if is_alone and has_parts(main) else None


def shared_loops(repeat: Part) -> int:
    """How many loops lie around the body of a repeat, its own included."""
    loops = [part.site.loops for turn in repeat.turns[:2] for part in turn if part.site]
    depth = 0
    while loops and all(each[depth:] and each[depth] is loops[0][depth] for each in loops):
        depth += 1
    return depth
