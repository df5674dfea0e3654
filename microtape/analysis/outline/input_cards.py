"""The values that come into a level. Whatever led to a constant or to a cut is one card."""

from collections.abc import Hashable

from microtape.analysis.groups.group import Group, Kind, is_layer, way_to
from microtape.analysis.groups.statements import read_by
from microtape.tracing.model import Call, Trace

SHARED = 3  # cards; below the top, a leaf that so many use counts as their weight


def drawn_ops(trace: Trace) -> list[int]:
    """Those that lead to a result with no cut or constant between. A detach is only a cut."""
    live, tracked, made_in = {*trace.ends, *trace.outputs}, trace.tracked, trace.made_in
    constants = {id for id in live if not tracked[id]}  # results with nothing else to show
    for id in reversed(range(trace.recorded)):
        if id in live and trace.roles[id] != "detach":
            sources = (*trace.inputs[id], *read_by(trace, id)) if made_in[id] else trace.inputs[id]
            for source in sources:
                is_traced = tracked[source] or made_in[source] or is_written_into(trace, source, id)
                if is_traced or id in constants:
                    live.add(source)
                    constants.update([source] * (not is_traced))
    cuts = {id for id in live if trace.roles[id] == "detach"}
    cuts -= {id for id in trace.ends if not tracked[id]}
    return sorted(id for id in live - cuts if trace.ops[id])


def is_written_into(trace: Trace, constant: int, reader: int) -> bool:
    """Whether an op on constants is a part of the statement that reads it."""
    if not trace.ops[constant] or constant in trace.no_grad:
        return False
    first, second = trace.sites[constant], trace.sites[reader]
    return bool(first and second and first.statement == second.statement)


def past_cuts(trace: Trace, id: int) -> int:
    """What a value is, apart from being detached. A leaf made from one starts a new graph."""
    while trace.roles[id] == "detach" and trace.inputs[id] and not trace.tracked[id]:
        id = trace.inputs[id][0]
    return id


def is_weight(trace: Trace, id: int) -> bool:
    """A module's parameter, or what some object of the user's made when it was set up."""
    call: Call | None = trace.calls[id]
    while call is not None and call.name != "__init__":
        call = call.parent
    return (trace.ops[id] is None or id in trace.leaves) and bool(id in trace.parameters or call)


class Inputs:
    def __init__(self, trace: Trace, drawn: list[int]) -> None:
        self._trace, self._drawn = trace, set(drawn)
        self._running: set[Call] = set()  # the calls that made those ops
        for call in {trace.calls[id] for id in drawn}:
            while call.parent is not None and call not in self._running:
                self._running.add(call)
                call = call.parent
        self._cut_off = trace.no_grad | {id for id in trace.detached if trace.tracked[id]}
        for id in range(trace.recorded) if self._cut_off or "detach" in trace.roles else ():
            is_cut = trace.roles[id] == "detach" and trace.tracked[past_cuts(trace, id)]
            if not trace.tracked[id] and (is_cut or self._cut_off.intersection(trace.inputs[id])):
                self._cut_off.add(id)

    def cards_for(self, cards: list[Group], within: Call, most: int, is_top: bool) -> list[Group]:
        """Values of one name share a card. Of too many, the data goes first, then the leaves."""
        trace = self._trace
        readers = self._readers(cards, within)
        for id in trace.ends if is_top else ():
            if id not in self._drawn:
                readers.setdefault(id, [])
        groups: dict[Hashable, list[int]] = {}
        for id in sorted(readers):
            is_shared = id in trace.versions and len(readers[id]) >= SHARED and not is_top
            reader = readers[id][0].within if readers[id] else within
            if self._has_card(id, reader, within) and not (is_shared and trace.tracked[id]):
                groups.setdefault(self._likeness(id), []).append(id)
        data = [key for key, ids in groups.items() if self._is_spare(ids[0], tracked=False)]
        leaves = [key for key, ids in groups.items() if self._is_spare(ids[0], tracked=True)]
        choices: list[list[Hashable]] = [[], data, leaves, data + leaves]
        spare = next((keys for keys in choices if len(groups) - len(keys) <= most), choices[-1])
        kept = [ids for key, ids in groups.items() if key not in spare]
        if len(kept) > max(most, 2):
            ids = sorted(id for ids in kept for id in ids)
            kept = [[id for id in ids if (id in self._cut_off) == side] for side in (True, False)]
        taken = self._drawn | readers.keys()
        return [self._card(ids, within, taken) for ids in kept if ids]

    def _readers(self, cards: list[Group], within: Call) -> dict[int, list[Group]]:
        """The cards that read each value from outside them all."""
        trace, members = self._trace, {id for card in cards for id in card.members}
        readers: dict[int, list[Group]] = {}
        for card in cards:
            read = {source for id in card.members for source in read_by(trace, id)} - members
            read -= trace.literals
            read |= {trace.inputs[id][0] for id in read if id in trace.versions if trace.inputs[id]}
            for id in {past_cuts(trace, id) for id in read} - members:
                for source in self.shown_for(id, card.within, within):
                    readers.setdefault(source, []).append(card)
        return readers

    def shown_for(self, id: int, reader: Call, within: Call) -> list[int]:
        """The value itself; or for a constant with no card, the named ones that it comes from."""
        trace = self._trace
        if trace.tracked[id] or not trace.ops[id] or self._has_card(id, reader, within):
            return [id]
        found, seen = [], {id}
        for each in (way := [id]):  # grows as it goes
            if each in self._drawn or (trace.tracked[each] and each not in self._cut_off):
                continue  # it lies behind a cut, which the reader's card tells of
            is_named = each in trace.names or each in trace.former_names
            if is_named and self._has_card(each, reader, within):
                found.append(each)
            elif not trace.tracked[each]:
                way += (sources := {past_cuts(trace, i) for i in trace.inputs[each]} - seen)
                seen |= sources
        return found

    def _has_card(self, id: int, reader: Call, within: Call) -> bool:
        trace = self._trace
        if id in self._drawn or id in trace.ends or id in trace.wrt:
            return True
        if is_weight(trace, id):
            return False
        if trace.tracked[id] and id not in self._cut_off:
            return True
        is_known = any((call.function, id) in trace.assigned for call in (reader, within))
        if way_to(trace.calls[id], reader)[1] in self._running and not is_known:
            return False  # it belongs inside the card of that call
        is_named = id in trace.names or id in trace.former_names
        is_array = trace.shapes[id] and 0 not in trace.shapes[id]
        is_made = trace.ops[id] or module_of(trace.calls[id])
        return id in self._cut_off or bool(is_array and (is_named or is_made))

    def _is_spare(self, id: int, tracked: bool) -> bool:
        trace = self._trace
        is_needed = id in self._drawn or id in self._cut_off or id in trace.wrt + trace.ends
        return trace.tracked[id] == tracked and not (is_needed or (tracked and trace.inputs[id]))

    def _likeness(self, id: int) -> Hashable:
        trace = self._trace
        name = trace.names.get(id) or trace.former_names.get(id)
        if id in trace.wrt or (name is None and (id in self._drawn or not trace.sites[id])):
            return id
        if id in self._cut_off and trace.inputs[id] and trace.sites[id]:
            return trace.sites[id]  # such as the two states of an LSTM
        stem, bracket, rest = (name or "").partition("[")
        word = stem if bracket and rest[0].isdigit() else name
        return word or (trace.sites[id], trace.shapes[id]), trace.tracked[id], id in self._cut_off

    def _card(self, ids: list[int], within: Call, taken: set[int]) -> Group:
        """Its parts are the values that come in, and its members include their history."""
        trace, members = self._trace, list(ids)
        for id in members:  # grows as it goes
            for source in () if id in self._drawn or id in trace.versions else trace.inputs[id]:
                if source not in taken and trace.ops[source]:
                    taken.add(source)
                    members.append(source)
        parts = [Group("op", [id], within) for id in ids]
        kind: Kind = "ghost" if ids[0] in self._cut_off and ids[0] not in self._drawn else "input"
        return Group(kind, sorted(members), within, trace.sites[ids[-1]], parts=parts)


def module_of(call: Call | None) -> Call | None:
    """The library's module that made a constant, as a frozen layer or a Flatten does."""
    while call is not None and call.kind == "library":
        call = call.parent
    return call if is_layer(call) else None
