"""Divide the ops of one call into parts: its calls, its passes and its named values.

A piece only ever melts into its earliest consumer. So parts, taken in the order of their last
ops, always come after what they use, and no picture of them can have a cycle.
"""

from collections.abc import Sequence
from typing import Any

from microtape.analysis.outline.parts import Kind, Part
from microtape.tracing.model import Call, Trace
from microtape.tracing.sites import Site

MAX_FINISH = 4  # ops of an activation or a split that stay on the card of their layer


def parts_of(trace: Trace, members: list[int], within: Call) -> list[Part]:
    """It goes backwards, so that each piece knows what became of those that use it."""
    pieces = pieces_of(trace, members, within)
    places = {id: index for index, piece in enumerate(pieces) for id in piece.members}
    # Of each piece's users: the first, the first and last of their homes, and whether one lives.
    users, firsts, lasts, are_live = (list[Any]([None] * len(pieces)) for _ in range(4))
    parts = []
    for index in reversed(range(len(pieces))):
        piece, home = pieces[index], index
        user, is_live, last = users[index], are_live[index], piece.members[-1]
        if not (is_live or trace.tracked[last]) and is_idle(trace, last, bool(user)):
            piece.kind = "ghost"
        is_shared = firsts[index] != lasts[index]
        if user and (
            melts(trace, piece, user, is_live, is_shared)
            or (not is_shared and leads_to_step(trace, piece, pieces[firsts[index]]))
        ):
            home = firsts[index]
            pieces[home].members += piece.members
        else:
            parts.append(piece)
        for source in sources_used(trace, piece):
            place = places.get(source, index)
            if place == index:
                continue
            if users[place] is None:
                firsts[place] = lasts[place] = home
            elif not firsts[place] <= home <= lasts[place]:
                firsts[place], lasts[place] = min(firsts[place], home), max(lasts[place], home)
            users[place], are_live[place] = piece, are_live[place] or piece.kind != "ghost"
    for part in parts:
        part.members.sort()
    return with_finishes(trace, parts[::-1])


def pieces_of(trace: Trace, members: list[int], within: Call) -> list[Part]:
    """One piece for each inner call and each pass, and for each op that belongs to neither."""
    ways = {call: way_to(call, within) for call in {trace.calls[id] for id in members}}
    pieces: list[Part] = []
    earlier = None
    for id in members:
        outermost, own = ways[trace.calls[id]]
        made = trace.made_in[id]
        key = own or made or outermost
        if key is not None and key is earlier:
            pieces[-1].members.append(id)
            continue
        earlier, site = key, outermost.site if outermost else trace.sites[id]
        kind: Kind = "call" if own else "gradient" if made else "value"
        pieces.append(Part(kind, [id], within, site, own, None if own else made))
    if dead := trace.detached | trace.no_grad:
        for piece in pieces:
            if dead.issuperset(piece.members):
                piece.kind = "ghost"
    return pieces


def is_inside(call: Call, outer: Call) -> bool:
    return call is outer or way_to(call, outer)[0] is not None


def way_to(call: Call | None, within: Call) -> tuple[Call | None, Call | None]:
    """On the way down from `within`: the first call, and the first that is not into a library."""
    outermost = own = None
    while call is not within:
        if call is None:
            return None, None
        outermost, own = call, own if call.kind == "library" else call
        call = call.parent
    return outermost, own


def sources_of(trace: Trace, id: int) -> tuple[int, ...]:
    """A node's inputs. A pass also comes from the output that it starts at."""
    origin = trace.origins[id]
    is_seed = trace.roles[id] == "seed" and origin is not None
    return (*trace.inputs[id], origin) if is_seed and origin is not None else trace.inputs[id]


def sources_used(trace: Trace, piece: Part) -> Sequence[int]:
    """A rule reads values all along the way, which says nothing of how they were meant."""
    ids = piece.members
    if trace.made_in[ids[-1]] is not None:
        ids = [id for id in ids if not trace.made_in[id] or trace.roles[id] == "seed"]
        return [source for id in ids for source in sources_of(trace, id)]
    return [i for id in ids for i in trace.inputs[id]] if len(ids) > 1 else trace.inputs[ids[0]]


def is_idle(trace: Trace, id: int, is_used: bool) -> bool:
    """Of a constant that only ghosts use; or that nothing does, such as an optimizer's step."""
    is_aside = trace.is_tape and id in trace.ends and bool(trace.outputs)
    return trace.roles[id] != "failed" and (is_used or is_aside)


def melts(trace: Trace, piece: Part, user: Part, is_live: bool, is_shared: bool) -> bool:
    """`is_shared` if its users have several homes, and `is_live` if not all of them are ghosts."""
    if piece.kind == "ghost":
        return not is_live
    id, site = piece.members[-1], piece.site
    if trace.roles[id] == "detach" and len(piece.members) == 1:
        return True  # it is drawn as the cut in an arrow
    if piece.kind != "value" or is_shared or id in trace.retained or id in trace.names:
        return False
    is_argument = user.call is not None and is_sequence(user.call) and trace.roles[id] != "join"
    if is_argument or not piece.within.is_written:
        return False  # no formula would mention it
    return site is None or is_nameless(site, user.site)


def leads_to_step(trace: Trace, piece: Part, home: Part) -> bool:
    """A layer of the library has no text to read, but names its steps. Its other ops join those."""
    id, step = piece.members[-1], home.members[0]
    is_step = step in trace.given or is_layer(piece.within)  # whose results are steps too
    if piece.within.is_written or piece.kind != "value" or not is_step:
        return False
    is_marked = id in trace.retained or id in trace.names or id in (piece.within.results or ())
    return trace.calls[id] is trace.calls[step] is piece.within and not is_marked


def is_nameless(site: Site, consumer: Site | None) -> bool:
    """Whether an expression's value is only a step on the way to the consumer's."""
    if consumer is None or site is consumer:
        return site.is_loop or (site.target is None and not site.loops)
    if site.target is not None:
        return False
    if site.statement == consumer.statement:
        return site.turn <= consumer.turn
    return site.variable is None and site.loops == consumer.loops


def with_finishes(trace: Trace, parts: list[Part]) -> list[Part]:
    """A layer and the activation, split or reshape that finishes it are one card. So is a past."""
    merged: list[Part] = []
    for part in parts:
        if merged and part.kind == merged[-1].kind == "ghost" and feeds(trace, merged[-1], part):
            part.members = sorted(merged.pop().members + part.members)
        if merged and merged[-1].kind == "call" and is_finish(trace, part, merged[-1]):
            merged[-1].members += part.members
            merged[-1].site = part.site if part.within.is_written else merged[-1].site
        else:
            merged.append(part)
    return merged


def feeds(trace: Trace, before: Part, after: Part) -> bool:
    return not set(before.members).isdisjoint(i for id in after.members for i in trace.inputs[id])


def is_finish(trace: Trace, part: Part, layer: Part) -> bool:
    if not is_layer(layer.call) or len(part.members) > MAX_FINISH:
        return False
    if not (part.kind == "value" or (part.kind == "call" and is_layer(part.call))):
        return False
    if layer.within.is_written and not (layer.site and is_nameless(layer.site, part.site)):
        return False
    members = set(part.members)
    sources = {i for id in members for i in trace.inputs[id] if trace.tracked[i]} - members
    ops = [op for id in members if (op := trace.ops[id])]
    is_simple = all(op.is_elementwise or op.role in ("index", "reshape") for op in ops)
    is_marked = layer.last in trace.retained or layer.last in trace.names
    return sources == {layer.last} and is_simple and not is_marked and part.last > layer.last


def is_sequence(call: Call) -> bool:
    """Whether this is one of the library's modules that only calls others, such as Sequential."""
    return call.kind == "module" and call.has_calls and not call.is_written


def is_layer(call: Call | None) -> bool:
    """Whether this is one of the library's own modules, with no others inside it."""
    return call is not None and call.kind == "module" and not (call.is_written or call.has_calls)
