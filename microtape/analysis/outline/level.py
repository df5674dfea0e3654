"""One level of the overview: its cards, the edges between them, and the gradients that return."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from microtape.analysis.derivatives import gradient_in
from microtape.analysis.groups.group import Group, is_inside
from microtape.analysis.groups.loops import carried
from microtape.analysis.groups.statements import read_by
from microtape.analysis.groups.tree import GroupTree
from microtape.analysis.outline.input_cards import Inputs, past_cuts
from microtape.analysis.outline.returning import Returning, Senders
from microtape.tracing.model import Array, Call, Contribution, Trace

MAX_BARS = 200
MOST_SHOWN = 32
INPUTS = ("input", "ghost")


@dataclass(eq=False)
class Edge:
    source: Group
    consumer: Group
    is_cut: bool = True  # until a link is found that crosses no cut
    is_written: bool = False  # the program's own ops take it, and not only the rules of a pass
    values: set[int] = field(default_factory=set)
    returning: Returning = field(default_factory=Returning)


class Level:
    def __init__(
        self,
        tree: GroupTree,
        cards: list[Group],
        call: Call,
        senders: Senders,
        uses: "Uses",
        inputs: Inputs,
    ) -> None:
        self.tree, self.call, self._senders, self._uses = tree, call, senders, uses
        self.trace, self._inputs = (trace := tree.trace), inputs
        self._results: dict[Group, list[int]] = {}
        self.cards = sorted(cards, key=lambda c: c.parts[0].last if c.kind in INPUTS else c.last)
        self.homes = dict[int, Group]()
        for card in cards:
            self.homes |= dict.fromkeys(card.members, card)
        # A gradient goes to one version of a leaf, which may not be the one that has a card.
        leaves = self.homes.keys() & trace.versions
        self._leaves = {each: self.homes[id] for id in leaves for each in trace.versions[id]}
        self.edges: dict[tuple[Group, Group], Edge] = {}
        self.with_hidden_cuts: set[Group] = set()  # that no arrow shows
        for card in self.cards:
            self._add_edges_to(card)
        self._sent = {card: self._by_receiver(card) for card in cards}
        self.weights: dict[Group, Returning] = defaultdict(Returning)  # to leaves without a card
        self.before: dict[Group, set[Group]] = {card: set() for card in cards}
        for source, consumer in self.edges:  # in the order of their consumers
            self.before[consumer] |= {source, *self.before[source]}
        self.moved: dict[Group, list[int]] = defaultdict(list)  # what of `wrt` has no card
        self._add_contributions()
        self._crop_weights()
        self._add_tangents()
        self._drop_reads()

    def _add_edges_to(self, card: Group) -> None:
        trace, members, cuts = self.trace, set(card.members), []
        given = {source for id in members for source in read_by(trace, id)}
        by_rules = (id for id in members if trace.made_in[id])
        read = given.union(*(trace.inputs[id] for id in by_rules))
        is_new_leaf = card.kind == "input" and card.last in trace.versions
        if card.kind == "input" and not is_new_leaf:
            return  # how it was made is no part of this level
        hidden = [] if card.kind in INPUTS else read - self.homes.keys() - trace.literals
        for id in (id for id in hidden if past_cuts(trace, id) == id):
            if shown := self.homes.keys() & self._inputs.shown_for(id, card.within, self.call):
                read, given = read - {id} | shown, given | shown if id in given else given
        for source in sorted(read - members - trace.literals):
            origin = past_cuts(trace, source)
            home = self.homes.get(origin, card)
            is_detached = origin != source or is_new_leaf or trace.roles[card.last] == "detach"
            is_cut = (is_detached and trace.tracked[origin]) or origin in trace.no_grad
            is_cut = (is_cut or home.kind == "ghost") and card.kind != "ghost"
            edge = None
            if self.cards.index(home) < self.cards.index(card):
                edge = self.edges.setdefault((home, card), Edge(home, card))
                edge.is_cut &= is_cut
                edge.is_written |= source in given
                edge.values.add(origin)
            if is_cut and (edge or card.kind not in INPUTS):
                cuts.append(edge)
        if not all(edge and edge.is_cut for edge in cuts):
            self.with_hidden_cuts.add(card)

    def _by_receiver(self, card: Group) -> dict[Group | None, Returning]:
        trace, groups = self.trace, defaultdict[Group | None, list[Contribution]](list)
        for sent in self._senders.leaving(card.members) if card.kind not in INPUTS else ():
            home = self.homes.get(sent.target) or self._leaves.get(sent.target)
            if home or (sent.target in trace.versions and not trace.made_in[sent.consumer or 0]):
                groups[home].append(sent)
        return {home: self._senders.together(g) for home, g in groups.items() if home is not card}

    def _add_contributions(self) -> None:
        homes, senders = self.homes, self._senders
        for card in self.cards:
            for home, returning in self._sent[card].items():
                if home is None:
                    self.weights[card].join(returning)
                elif (home, card) in self.edges:
                    self.edges[home, card].returning.join(returning)
        for id in homes.keys() & senders.through_rules.keys():
            for sent in senders.through_rules[id] if homes[id].kind not in INPUTS else ():
                if sent.target not in self._leaves:
                    self.weights[homes[id]].join(returning := senders.together([sent]))
                    way = homes[id], homes.get(sent.consumer or -1, homes[id])
                    if way in self.edges:
                        self.edges[way].returning.join(returning)

    def _crop_weights(self) -> None:
        """A layer may pack several weights into one. A step's size is that of its own slice."""
        trace = self.trace
        for card, returning in self.weights.items():
            for id, array in returning.sums.items() if not card.within.is_written else ():
                users = [user for user in card.members if id in trace.inputs[user]]
                index = trace.options.get(users[0], {}).get("index") if len(users) == 1 else None
                axes = index if isinstance(index, tuple) else (index,)
                if array is not None and all(isinstance(axis, slice) for axis in axes):
                    returning.sums[id] = array[index]

    def _add_tangents(self) -> None:
        for card in (card for card in self.cards if card.kind not in INPUTS):
            for id, tangent in self._senders.tangents_into(card.members).items():
                home = self.homes.get(id) or self._leaves.get(id)
                if home is None and id in self.trace.versions:
                    self.moved[card].append(id)
                elif home is not None and (edge := self.edges.get((home, card))):
                    edge.returning.join(Returning({id: tangent}, 1))

    def _drop_reads(self) -> None:
        """A pass reads all along its way, so what it sends back takes that way in the picture."""
        for (source, consumer), edge in list(self.edges.items()):
            if edge.is_written or not (way := self._way_round(source, consumer)):
                continue
            del self.edges[source, consumer]
            for other in way if self.trace.mode == "reverse" else ():
                other.returning.join(edge.returning)

    def _way_round(self, source: Group, consumer: Group) -> list[Edge]:
        """Edges from one card to another by way of others, if there is such a way with no cut."""
        way: list[Edge] = []
        while not way or (source, consumer) not in self.edges:
            ins = (e for e in self.edges.values() if e.consumer is consumer and not e.is_cut)
            onward = [edge for edge in ins if source in self.before[edge.source]]
            if not onward:
                return []
            way.append(max(onward, key=lambda edge: self.cards.index(edge.source)))
            consumer = way[-1].source
        last = self.edges[source, consumer]
        return [] if last.is_cut else [*way, last]

    # What a card shows

    def results(self, group: Group) -> list[int]:
        """The values that the user's code reads outside a card or a turn."""
        if group not in self._results:
            if group.kind in INPUTS:
                found = [part.last for part in group.parts]
                found = found[-1:] if self._is_one_array(found) else found
            else:
                own, (uses, asides) = set(group.members), self._uses
                found = [
                    id
                    for id in group.members
                    if uses.get(id, id) not in own
                    or (id in asides and self._is_after(asides[id], group))
                ]
            self._results[group] = found or [group.last]
        return self._results[group]

    def _is_after(self, id: int, group: Group) -> bool:
        call = group.call
        return id > group.last and not (call and is_inside(self.trace.calls[id], call))

    def _is_one_array(self, ids: list[int]) -> bool:
        """An ndarray becomes a constant anew at each use."""
        trace, last = self.trace, self.trace.value(ids[-1])
        names = {trace.names.get(id) or trace.former_names.get(id) for id in ids}
        if len(names) > 1 or trace.tracked[ids[-1]] or last is None:
            return False
        values = (trace.value(id) for id in ids[:-1])
        return all(value is not None and np.array_equal(value, last) for value in values)

    def handed_on(self, repeat: Group) -> list[list[int]]:
        """What each turn hands on, to the next in a series, or else to the result."""
        trace, turns = self.trace, repeat.parts[:: -(-len(repeat.parts) // MAX_BARS)]
        if links := carried(trace, repeat):
            function = turns[0].within.function

            def role(id: int) -> object:
                return trace.assigned.get((function, id)) or (trace.sites[id], trace.ops[id])

            roles = set(map(role, links))
            # The last turn hands on less than it makes, so its variables stand in.
            named = {role(id): id for id in turns[-1].members if (function, id) in trace.assigned}
            found = [[id for id in self.results(turn) if role(id) in roles] for turn in turns]
            missing = roles.intersection(named) - set(map(role, found[-1]))
            found[-1] += sorted(named[name] for name in missing)
            # What only passes through some object's state is no value that the reader knows.
            if all(found[:-1]) and (found[-1] or all(isinstance(each, str) for each in roles)):
                return found
            return [[turn.last] for turn in turns]
        return [[self._term(id, turn) for id in self.results(turn)] for turn in turns]

    def _term(self, id: int, turn: Group) -> int:
        """Of a running total, what this turn adds to it."""
        inputs = self.trace.inputs[id]
        own = [source for source in inputs if source in turn.members]
        is_total = (
            self.trace.roles[id] == "addition" and len(own) == 1 and not self.trace.shapes[id]
        )
        return own[0] if is_total else id

    def gradients(self, ids: list[int]) -> list[Array | None]:
        """Those of these nodes that the first pass reaches. None if it cannot be worked out."""
        trace, made = self.trace, self.trace.first_added
        owners = {trace.versions.get(id, [id])[0]: id for id in ids}.values()
        found = [gradient_in(trace, made, id) for id in owners] if made else []
        return [trace.value(id) for id in found if id is not None]

    def gradients_shown(self, card: Group) -> list[int]:
        """The nodes whose gradients a card's numbers come from, as far as a quiz needs to know."""
        turns = self.handed_on(card) if card.kind == "repeat" else []
        ends = [id for turn in turns for id in turn][:MOST_SHOWN]
        weights = list(self.weights[card].sums) if card in self.weights else []
        return self.results(card)[-MOST_SHOWN:] + ends + weights[:MOST_SHOWN]

    def sent_by(self, card: Group) -> dict[Group | None, Returning]:
        """What its rules send to each other card, and under None, to weights without a card."""
        found = {home: sent for home, sent in self._sent[card].items() if home}
        return found | ({None: self.weights[card]} if card in self.weights else {})

    def receivers(self, card: Group) -> list[Group]:
        """Those that its rules send to, and those that the picture passes that on by."""
        edges = (edge for edge in self.edges.values() if edge.consumer is card)
        return [*filter(None, self._sent[card]), *(e.source for e in edges if e.returning.sums)]

    def order_at(self, card: Group) -> int:
        """The highest derivative in the gradient of a card's results."""
        return max(map(self._senders.order_into, self.results(card)))

    def highest_order_in(self, card: Group) -> int:
        """Of the derivatives that a card works out; 0 if there are none."""
        if card.kind in INPUTS or all(made.added for made in self.trace.passes):
            return 0
        passes = {self.trace.made_in[id] for id in card.members}
        return max((self._senders.order_of(made) for made in passes if made), default=0)

    def order_of(self, card: Group) -> int:
        """Of the derivative that a card is; 0 if it is none."""
        return self._senders.order_of(card.made) if card.made else 0

    def is_junction(self, card: Group) -> bool:
        """A residual connection: an array plus something that was computed from it."""
        trace, id = self.trace, card.last
        sources = [source for source, consumer in self.edges if consumer is card]
        is_sum = card.members == [id] and trace.roles[id] == "addition" and len(sources) == 2
        if not (is_sum and trace.shapes[id]) or id in trace.ends or id in trace.retained:
            return False
        return sources[0] in self.before[sources[1]] or sources[1] in self.before[sources[0]]


class Uses(NamedTuple):
    """The last op of the user's, or seed, that reads each node."""

    drawn: dict[int, int]  # -1 for a result
    aside: dict[int, int]  # among those behind a cut


def last_uses(trace: Trace, drawn: list[int]) -> Uses:
    uses, aside = {source: id for id in drawn for source in read_by(trace, id)}, {}
    if "detach" in trace.roles or trace.is_tape:
        uses |= {past_cuts(trace, id): user for id, user in uses.items() if not trace.tracked[id]}
        others = {id for id in range(trace.recorded) if not trace.made_in[id]}.difference(drawn)
        behind = (id for id in sorted(others) if trace.roles[id] != "detach" or trace.tracked[id])
        aside = {past_cuts(trace, source): id for id in behind for source in trace.inputs[id]}
    return Uses(uses | dict.fromkeys(trace.ends + trace.outputs, -1), aside)
