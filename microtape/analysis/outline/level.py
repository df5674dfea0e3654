"""One level of the outline: its parts, the edges between them, and the gradients that return."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from microtape.analysis.arrays import root_mean_square
from microtape.analysis.derivatives import gradient_in
from microtape.analysis.outline.loops import carried
from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.returning import Returning, Senders
from microtape.analysis.outline.statements import sources_of
from microtape.tracing.model import Array, Call, Contribution, Trace

LAST_OPS = 200  # of a part, among which is what it hands on
MOST_SHOWN = 32


@dataclass(eq=False)
class Edge:
    source: Part
    consumer: Part
    is_cut: bool = True  # until a link is found that crosses no cut
    returning: Returning = field(default_factory=Returning)


class Level:
    def __init__(
        self, trace: Trace, parts: list[Part], call: Call, senders: Senders, uses: dict[int, int]
    ) -> None:
        """`uses` is what `last_uses` gives."""
        self.trace, self.call, self._senders, self._uses = trace, call, senders, uses
        self._results: dict[Part, list[int]] = {}
        self.parts = sorted(parts, key=turn_of)
        self.homes = dict[int, Part]()
        for part in parts:
            self.homes |= dict.fromkeys(part.members, part)
        # A gradient goes to one version of a leaf, which may not be the one that has a card.
        leaves = self.homes.keys() & trace.versions
        self._leaves = {each: self.homes[id] for id in leaves for each in trace.versions[id]}
        self.edges = self._find_edges()
        self._leaving = {part: senders.leaving(part.members) for part in parts}
        self._sent = {part: self._by_receiver(part) for part in parts}
        self.weights: dict[Part, Returning] = defaultdict(Returning)  # to leaves without a card
        self.before: dict[Part, set[Part]] = {part: set() for part in parts}
        for source, consumer in self.edges:  # in the order of their consumers
            self.before[consumer] |= {source, *self.before[source]}
        self.moved: dict[Part, list[int]] = defaultdict(list)  # what of `wrt` has no card
        self._add_contributions()
        self._crop_weights()
        self._add_tangents()
        self._drop_reads()

    def past_cuts(self, id: int) -> int:
        """A detach is no card of its own, but a cut in the arrow from what it detaches."""
        trace = self.trace
        while trace.roles[id] == "detach" and trace.inputs[id] and not trace.tracked[id]:
            home = self.homes.get(id)
            if home is None or home.kind == "input" or home.last == id:
                break
            id = trace.inputs[id][0]
        return id

    def _find_edges(self) -> dict[tuple[Part, Part], Edge]:
        trace, homes, edges = self.trace, self.homes, dict[tuple[Part, Part], Edge]()
        for part in self.parts:
            for source, is_detached in self._read_by(part):
                origin = self.past_cuts(source)
                home = homes.get(origin, part)
                if home is part or turn_of(home) > turn_of(part):
                    continue
                edge = edges.setdefault((home, part), Edge(home, part))
                is_severed = origin != source or is_detached
                is_cut = (is_severed and trace.tracked[origin]) or home.kind == "ghost"
                edge.is_cut &= is_cut and part.kind != "ghost"
        return edges

    def _read_by(self, part: Part) -> dict[tuple[int, bool], None]:
        """Once each, what a part may take from others, and whether it takes that to detach it."""
        trace, homes, read = self.trace, self.homes, dict[tuple[int, bool], None]()
        for id in part.members:
            is_detach = trace.roles[id] == "detach"
            if is_detach and self.past_cuts(id) != id:
                continue
            if part.kind == "input" and not is_detach:
                continue  # how an input was made is no part of this level, unless by a cut
            for source in sources_of(trace, id) if trace.made_in[id] else trace.inputs[id]:
                if homes.get(source, part) is not part or trace.roles[source] == "detach":
                    read[source, is_detach] = None
        return read

    def _add_contributions(self) -> None:
        homes, senders = self.homes, self._senders
        for part in self.parts:
            for home, returning in self._sent[part].items():
                if home is None:
                    self.weights[part].join(returning)
                elif (home, part) in self.edges:
                    self.edges[home, part].returning.join(returning)
        for id in homes.keys() & senders.through_rules.keys():
            for sent in senders.through_rules[id]:
                if sent.target not in self._leaves:
                    self.weights[homes[id]].join(returning := senders.together([sent]))
                    way = homes[id], homes.get(sent.consumer or -1, homes[id])
                    if way in self.edges:
                        self.edges[way].returning.join(returning)

    def _crop_weights(self) -> None:
        """A layer may pack several weights into one. A step's size is that of its own slice."""
        trace = self.trace
        for part, returning in self.weights.items():
            for id, array in returning.sums.items() if not part.within.is_written else ():
                users = [user for user in part.members if id in trace.inputs[user]]
                index = trace.options.get(users[0], {}).get("index") if len(users) == 1 else None
                axes = index if isinstance(index, tuple) else (index,)
                if array is not None and all(isinstance(axis, slice) for axis in axes):
                    returning.sums[id] = array[index]

    def _add_tangents(self) -> None:
        for part in self.parts:
            for id, tangent in self._senders.tangents_into(part.members).items():
                home = self.homes.get(id) or self._leaves.get(id)
                if home is None and id in self.trace.versions:
                    self.moved[part].append(id)
                elif home is not None and (edge := self.edges.get((home, part))):
                    edge.returning.join(Returning({id: tangent}, 1))

    def _by_receiver(self, part: Part) -> dict[Part | None, Returning]:
        trace, groups = self.trace, defaultdict[Part | None, list[Contribution]](list)
        for sent in self._leaving[part]:
            home = self.homes.get(sent.target) or self._leaves.get(sent.target)
            if home or (sent.target in trace.versions and not trace.made_in[sent.consumer or 0]):
                groups[home].append(sent)
        return {home: self._senders.together(g) for home, g in groups.items() if home is not part}

    def _drop_reads(self) -> None:
        """A pass reads all along its way, so what it sends back takes that way in the picture."""
        for (source, consumer), edge in list(self.edges.items()):
            if consumer.kind != "gradient" or not (way := self._way_round(source, consumer)):
                continue
            del self.edges[source, consumer]
            for other in way if self.trace.mode == "reverse" else ():
                other.returning.join(edge.returning)

    def _way_round(self, source: Part, consumer: Part) -> list[Edge]:
        """Edges from one part to another by way of others, if there is such a way with no cut."""
        way: list[Edge] = []
        while not way or (source, consumer) not in self.edges:
            ins = (e for e in self.edges.values() if e.consumer is consumer and not e.is_cut)
            onward = [edge for edge in ins if source in self.before[edge.source]]
            if not onward:
                return []
            way.append(max(onward, key=lambda edge: turn_of(edge.source)))
            consumer = way[-1].source
        last = self.edges[source, consumer]
        return [] if last.is_cut else [*way, last]

    # What a card shows

    def results(self, part: Part) -> list[int]:
        """The values that the user's code reads elsewhere. Of a series, those of its last turn."""
        if part.kind == "input":
            return part.members[-1:] if self._is_one_array(part) else part.members
        if part not in self._results:
            members, own = part.members, set(part.members)
            if part.turns and (part.is_series or part.kind == "stretch"):
                members = [id for inner in part.turns[-1] for id in inner.members]
            used = (id for id in members if self._uses.get(id, id) not in own)
            self._results[part] = [id for id in used if self.past_cuts(id) == id] or [part.last]
        return self._results[part]

    def _is_one_array(self, part: Part) -> bool:
        """An ndarray becomes a constant anew at each use."""
        trace, last = self.trace, self.trace.value(part.last)
        names = {trace.names.get(id) or trace.former_names.get(id) for id in part.members}
        if len(names) > 1 or trace.tracked[part.last] or last is None:
            return False
        values = (trace.value(id) for id in part.members[:-1])
        return all(value is not None and np.array_equal(value, last) for value in values)

    def gradients(self, ids: list[int]) -> list[Array | None]:
        """Those of these nodes that the first pass reaches. None if it cannot be worked out."""
        trace, made = self.trace, self.trace.first_added
        found = dict.fromkeys(gradient_in(trace, made, id) for id in ids) if made else {}
        return [trace.value(id) for id in found if id is not None]

    def gradients_shown(self, part: Part) -> list[int]:
        """The nodes whose gradients a card's numbers come from, as far as a quiz needs to know."""
        turns = [*part.turns[:1], *part.turns[-1:]]
        ends = [id for turn in turns for inner in turn for id in inner.members[-1:]]
        weights = list(self.weights[part].sums) if part in self.weights else []
        return self.results(part)[-MOST_SHOWN:] + ends[:MOST_SHOWN] + weights[:MOST_SHOWN]

    def sent_by(self, part: Part) -> dict[Part | None, Returning]:
        """What its rules send to each other part, and under None, to weights without a card."""
        found = {home: sent for home, sent in self._sent[part].items() if home}
        return found | ({None: self.weights[part]} if part in self.weights else {})

    def receivers(self, part: Part) -> list[Part]:
        """Those that its rules send to, and those that the picture passes that on by."""
        edges = (edge for edge in self.edges.values() if edge.consumer is part)
        return [*filter(None, self._sent[part]), *(e.source for e in edges if e.returning.sums)]

    def order_at(self, part: Part) -> int:
        """The highest derivative in the gradient of a part's results."""
        return max(map(self._senders.order_into, self.results(part)))

    def sizes(self, repeat: Part, most: int) -> tuple[list[float | None], bool]:
        """The gradient at each turn: of what it hands on, or with True, what it sends back."""
        trace, turns = self.trace, repeat.turns
        turns = turns[:: -(-len(turns) // most)]
        if not repeat.is_series and (sent := self._sent_back(repeat, turns)):
            return sent, True
        handed = set(carried(trace, *repeat.turns[:2]))
        places = {place for id, place in self._places_in(repeat.turns[0]) if id in handed}
        variables = {
            part.site.variable for part in repeat.turns[0] if part.site and part.last in handed
        }
        usual = {(trace.sites[part.last], trace.ops[part.last]) for part in repeat.turns[1]}
        sizes = []
        for turn in turns:
            last = turn[-1].last
            alike = [id for id, place in self._places_in(turn) if place in places]
            # Another branch may have set the same variable, for the next turn or for what follows.
            set_too = (p.last for p in turn if p.site and p.site.variable in variables - {None})
            is_last = turn is repeat.turns[-1]
            alike = alike or [id for id in set_too if not is_last or id in self.results(repeat)]
            is_unused = not alike and (trace.sites[last], trace.ops[last]) in usual
            if handed and is_unused and is_last:
                break  # what it would hand on is not in the graph
            sizes.append(root_mean_square(self.gradients(alike[-len(handed) :] or [last])))
        return sizes, False

    def _places_in(self, turn: list[Part]) -> Iterator[tuple[int, Hashable]]:
        """Each op, and what tells it in any turn: its kind, and how many of that kind follow."""
        later = Counter[Hashable]()
        for id in reversed([id for part in turn for id in part.members[-LAST_OPS:]]):
            kind = self.trace.sites[id], self.trace.ops[id]
            yield id, (kind, later[kind])
            later[kind] += 1

    def _sent_back(self, repeat: Part, turns: Sequence[list[Part]]) -> list[float | None]:
        groups: list[list[Contribution]] = [[] for _ in turns]
        homes: dict[int | None, list[Contribution]] = {}
        for group, turn in zip(groups, turns, strict=True):
            homes |= dict.fromkeys([id for part in turn for id in part.members], group)
        for sent in self._leaving[repeat]:
            if sent.consumer in homes:
                homes[sent.consumer].append(sent)
        return [self._senders.together(group).size for group in groups] if any(groups) else []

    def highest_order_in(self, part: Part) -> int:
        """Of the derivatives that a part works out; 0 if there are none."""
        if part.kind in ("input", "ghost") or all(made.added for made in self.trace.passes):
            return 0
        passes = {self.trace.made_in[id] for id in part.members}
        return max((self._senders.order_of(made) for made in passes if made), default=0)

    def order_of(self, part: Part) -> int:
        """Of the derivative that a part is; 0 if it is none."""
        return self._senders.order_of(part.made) if part.made and part.kind == "gradient" else 0

    def holds_a_cut(self, part: Part) -> bool:
        """Whether a detach or no_grad lies inside a part, where no arrow shows it."""
        trace = self.trace
        if part.kind == "input":
            return False
        cuts = (id for id in part.members if trace.roles[id] == "detach" and trace.inputs[id])
        sources = (trace.inputs[id][0] for id in cuts)
        if any(trace.tracked[id] and not self._shows_a_cut(id, part) for id in sources):
            return True
        is_shown = any(a.last in trace.no_grad for a, b in self.edges if b is part)
        if is_shown or not trace.no_grad:
            return False
        used = (i for id in part.members for i in trace.inputs[id])
        return any(id in trace.no_grad and self.homes.get(id, part) is part for id in used)

    def _shows_a_cut(self, source: int, consumer: Part) -> bool:
        """A card that takes a value both detached and as it is has one arrow, which is not cut."""
        home = self.homes.get(source, consumer)
        edge = self.edges.get((home, consumer))
        return home is not consumer and (edge is None or edge.is_cut or consumer.kind == "ghost")

    def is_junction(self, part: Part) -> bool:
        """A residual connection: an array plus something that was computed from it."""
        trace, id = self.trace, part.last
        sources = [source for source, consumer in self.edges if consumer is part]
        is_sum = part.members == [id] and trace.roles[id] == "addition" and len(sources) == 2
        if not (is_sum and trace.shapes[id]) or id in trace.ends or id in trace.retained:
            return False
        return sources[0] in self.before[sources[1]] or sources[1] in self.before[sources[0]]


def turn_of(part: Part) -> int:
    """Sorts parts so that each comes after all that it uses."""
    return part.members[0] if part.kind == "input" else part.last


def last_uses(trace: Trace) -> dict[int, int]:
    """The last of the user's own ops, or of the seeds, that reads each node. -1 for a result."""
    uses = {}
    for id, made in enumerate(trace.made_in[: trace.recorded]):
        if made is None or trace.roles[id] == "seed":
            for source in sources_of(trace, id) if made else trace.inputs[id]:
                uses[source] = id
    return uses | dict.fromkeys(trace.ends + trace.outputs, -1)
