"""Which of the values that come into a level get a card, and which count as weights."""

from collections.abc import Hashable

from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.statements import is_inside, is_layer
from microtape.tracing.excerpts import arithmetic_at, variables_at
from microtape.tracing.model import Call, Trace

SHARED = 3  # cards
FEW_INPUTS = 3  # cards; with room for no more, a level is already short of space
MAX_MIXED = 4  # arrays of different shapes on one card, which get a line each


def input_parts(
    trace: Trace, parts: list[Part], ends: list[int] | None, within: Call, most: int
) -> list[Part]:
    """Values that one statement made share a card. Of too many, data goes, or else leaves."""
    members = {id for part in parts for id in part.members}
    live = (id for part in parts if part.kind != "ghost" for id in part.members)
    used = {source for id in live if not trace.made_in[id] for source in trace.inputs[id]}
    used.update(ends or ())
    makers = unrecorded_layers(trace, members, used - members)
    groups: dict[Hashable, list[int]] = {}
    looped = {inner.site for part in parts for turn in part.turns[1:2] for inner in turn} - {None}
    calls = {part.call for part in parts if part.kind == "call"}
    for id in sorted(used - members - trace.literals - repeated_cuts(trace, used)):
        # Until the first turns of a loop meet a tracked value, what they compute is constant.
        is_a_turns_own = (
            trace.sites[id] in looped and not trace.tracked[id] and id not in trace.ends
        )
        is_passing = trace.ops[id] is None and (is_a_turns_own or is_local_cut(trace, id, calls))
        is_default = id in trace.given and is_layer(trace.calls[id])  # such as a cell's zero state
        if (id in makers or deserves_a_card(trace, id)) and not (is_passing or is_default):
            # One variable of a function holds other data in each call.
            own = None if trace.tracked[id] else made_by(trace, id, calls)
            groups.setdefault((group_of(trace, id), own), []).append(id)
    cards = [Part("input", ids, within, trace.sites[ids[0]]) for ids in groups.values()]
    for card in cards:
        if trace.detached.issuperset(card.members) or trace.no_grad.issuperset(card.members):
            card.kind = "ghost"
        else:
            card.maker = makers.get(card.last)
    if ends is None:  # below the top, a leaf that every card uses counts as their weight
        cards = [card for card in cards if not is_shared(trace, card, parts)]
    if len(cards) > most:
        cards = numbers_together(trace, cards, parts)
    if most <= FEW_INPUTS:
        cards = shared_together(trace, cards, parts)
    data = [card for card in cards if is_data(trace, card)]
    leaves = [card for card in cards if is_plain_leaf(trace, card) and card not in data]
    for spare in ([], data, leaves, data + leaves):
        if len(cards) - len(spare) <= most:
            break
    cards = [card for card in cards if card not in spare]
    if len(cards) > most:
        kinds = dict.fromkeys(card.kind for card in cards)  # a cut must stay in sight
        return [
            Part(kind, sorted(id for c in cards if c.kind == kind for id in c.members), within)
            for kind in kinds
        ]
    return cards


def unrecorded_layers(trace: Trace, members: set[int], inputs: set[int]) -> dict[int, Call]:
    """The module behind each constant that one handed on, as a frozen layer or a Flatten does."""
    constants = {id for id in inputs if trace.ops[id] is None and not trace.tracked[id]}
    constants = {id for id in constants - trace.literals if not is_weight(trace, id)}
    makers = {}
    for user in members if constants else ():
        for id in constants.intersection(trace.inputs[user]):
            call: Call | None = trace.calls[id]
            while call is not None and not is_inside(trace.calls[user], call):
                if call.kind == "module":
                    makers[id] = call
                call = call.parent
    return makers


def repeated_cuts(trace: Trace, used: set[int]) -> set[int]:
    """With `p` made under `no_grad`, a nameless `log(p)` beside it has the same history."""
    names = {id: trace.names.get(id) or trace.former_names.get(id) for id in used & trace.no_grad}
    sites = {id: trace.sites[id] for id, name in names.items() if not name and id not in trace.ends}
    return {id for id, site in sites.items() if site and variables_at(site) & {*names.values()}}


def is_local_cut(trace: Trace, id: int, calls: set[Call | None]) -> bool:
    """What one of these calls works out from a `no_grad` value was not passed to it."""
    return id in trace.no_grad and made_by(trace, id, calls) is not None


def made_by(trace: Trace, id: int, calls: set[Call | None]) -> Call | None:
    """Which of these calls was running when a value was made."""
    call: Call | None = trace.calls[id]
    while call is not None and call not in calls:
        call = call.parent
    return call


def numbers_together(trace: Trace, cards: list[Part], parts: list[Part]) -> list[Part]:
    """Leaves that are plain numbers share a card with the others that the same part uses first."""
    numbers = {c.last: c for c in cards if is_number(trace, c)}
    merged = []
    for part in parts:
        used = {source for id in part.members for source in trace.inputs[id]} & numbers.keys()
        if used:
            merged.append(Part("input", sorted(used), part.within))
            numbers = {id: card for id, card in numbers.items() if id not in used}
    return [*(card for card in cards if not is_number(trace, card)), *merged, *numbers.values()]


def shared_together(trace: Trace, cards: list[Part], parts: list[Part]) -> list[Part]:
    """A few leaves that many cards use take less room on one card, which has one set of ovals."""
    shared = [c for c in cards if is_plain_leaf(trace, c) and is_shared(trace, c, parts)]
    ids = sorted(id for card in shared for id in card.members)
    if len(shared) < 2 or len(ids) > MAX_MIXED:
        return cards
    return [Part("input", ids, shared[0].within), *(card for card in cards if card not in shared)]


def is_number(trace: Trace, card: Part) -> bool:
    id, *others = card.members
    return is_plain_leaf(trace, card) and trace.tracked[id] and not (others or trace.shapes[id])


def is_input(trace: Trace, id: int) -> bool:
    """A leaf that was made from a detach has an op, but starts a graph of its own."""
    return trace.ops[id] is None or (trace.roles[id] == "detach" and trace.tracked[id])


def is_weight(trace: Trace, id: int) -> bool:
    """A module's parameter, or what some object of the user's made when it was set up."""
    call: Call | None = trace.calls[id]
    while call is not None and call.name != "__init__":
        call = call.parent
    return is_input(trace, id) and (id in trace.parameters or call is not None)


def deserves_a_card(trace: Trace, id: int) -> bool:
    if id in trace.ends or id in trace.wrt or id in trace.no_grad:
        return True
    if is_weight(trace, id) or (id in trace.detached and not trace.tracked[id]):
        return False
    is_filled = bool(trace.shapes[id]) and 0 not in trace.shapes[id]
    # An op on constants is not recorded, so its result must stand for them.
    is_worded = trace.ops[id] is None and (site := trace.sites[id]) and arithmetic_at(site)
    is_named = id in trace.names or id in trace.former_names or bool(is_worded)
    return trace.tracked[id] or id in trace.detached or (is_named and is_filled)


def group_of(trace: Trace, id: int) -> Hashable:
    name = trace.names.get(id) or trace.former_names.get(id)
    if name is None or id in trace.wrt:
        return trace.sites[id] if name is None and trace.sites[id] else id
    stem, bracket, rest = name.partition("[")
    return (stem if bracket and rest[0].isdigit() else name), trace.tracked[id]


def is_shared(trace: Trace, card: Part, parts: list[Part]) -> bool:
    if card.last not in trace.versions or not trace.tracked[card.last]:
        return False
    ids = set(card.members)
    return sum(any(ids.intersection(trace.inputs[id]) for id in p.members) for p in parts) >= SHARED


def is_data(trace: Trace, card: Part) -> bool:
    return card.kind == "input" and not trace.tracked[card.last]


def is_plain_leaf(trace: Trace, card: Part) -> bool:
    return card.kind == "input" and trace.ops[card.last] is None and card.last not in trace.wrt
