"""The call and the expression behind each entry."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from microtape.tracing.call_tree import CallTree
from microtape.tracing.model import Call, Trace
from microtape.tracing.pytorch.entry import Entry
from microtape.tracing.pytorch.invocation import Invocation
from microtape.tracing.pytorch.library import is_library
from microtape.tracing.pytorch.notes import Log
from microtape.tracing.pytorch.real_passes import RealPass
from microtape.tracing.pytorch.torch_source import TorchSource
from microtape.tracing.sites import Site, name_of, text_of

NOT_A_NAME = ("__torch_function__", "wrapped", "apply", "fn", "_wrapped_call_impl")


def place_entries(trace: Trace, source: TorchSource, log: Log) -> CallTree:
    tree, entries = CallTree(is_library), source.nodes
    trace.calls, trace.sites = tree.place(entries)
    for scope, call in tree.modules.items():
        if not call.is_written and (results := log.returned.get(scope)):
            call.results = {source.ids[e]: place for e, place in results.items() if e in source.ids}
    members: dict[Call, list[int]] = defaultdict(list)
    for id, call in enumerate(trace.calls):
        if call.kind == "library":
            members[call].append(id)
    worded = cache(with_operands)
    for call, ids in members.items():
        last = entries[ids[-1]]
        if last.op and call.name in NOT_A_NAME and not trace.made_in[ids[-1]]:
            call.name = getattr(last.how, "one_of", "") or last.op.name
        site, parent = call.site, call.parent
        if site is None or parent is None or not parent.is_written or trace.made_in[ids[0]]:
            continue
        if call.name == "__iter__" and not site.is_unpacking:
            call.results = {}  # its items do not go where the value of `sum(rows)` does
            for id in ids if isinstance(site.expression, ast.For) else ():
                trace.calls[id] = parent
        elif is_one_call_of_several(entries, ids):
            call.results = {id: f"[{entries[id].index}]" for id in ids}
            call.site = worded(site, "other")
        elif len(ids) == 1 and not takes_a_list(last, site):
            trace.calls[ids[0]] = parent  # one op, which needs no call around it
            if isinstance(last.how, Invocation):
                trace.sites[ids[0]] = worded(site, order_in(trace, source, ids[0], site))
        elif len(ids) > 1:
            call.site = worded(site, "other")
    for entry, id in source.ids.items():
        if isinstance(entry.how, RealPass) and not entry.how.fills_grad:
            call = trace.calls[id]
            call.results = (call.results or {}) | {id: f"[{entry.index}]"}
    return tree


def is_one_call_of_several(entries: list[Entry], ids: list[int]) -> bool:
    are_parts = all(getattr(entries[id].how, "one_of", "") for id in ids)
    return are_parts and len({entries[id].call for id in ids}) == 1


def takes_a_list(entry: Entry, site: Site) -> bool:
    """As in `stack(terms)`, which a formula quotes."""
    return len(site.operands) == 1 < len(entry.inputs) and site.callee in ("stack", "cat")


def order_in(trace: Trace, source: TorchSource, id: int, site: Site) -> str:
    """How the source text lists an op's inputs. PyTorch tells of `2 * x` as `x * 2`."""
    entry, text = source.nodes[id], site.expression
    if not isinstance(text, ast.BinOp):
        return entry.how.operands if isinstance(text, ast.Call) else "other"
    if len(entry.inputs) != 2 or not any(each.is_literal for each in entry.inputs):
        return "leading"
    if trace.roles[id] not in ("addition", "product") or entry.inputs[0].is_literal:
        return "leading"
    makers = set(expressions_behind(trace, trace.inputs[id][0]))
    if text.left in makers or is_a_number(text.right, makers):
        return "leading"
    if not (text.right in makers or is_a_number(text.left, makers)):
        return "other"
    entry.inputs, trace.inputs[id] = entry.inputs[::-1], trace.inputs[id][::-1]
    return "leading"


def expressions_behind(trace: Trace, id: int) -> Iterator[Any]:
    """The one that made a node, and the calls around that."""
    site, call = trace.sites[id], trace.calls[id]
    yield site and site.expression
    while call.parent is not None:
        yield call.site and call.site.expression
        call = call.parent


def is_a_number(text: Any, makers: set[Any]) -> bool:
    """Arithmetic that gave a tensor would be among the `makers`."""
    if isinstance(text, ast.Call):
        return ast.unparse(text.func).startswith(("np.", "math."))
    return isinstance(text, ast.Constant | ast.BinOp) and text not in makers


def with_operands(site: Site, order: str) -> Site:
    """The text of `x.view(shape)` must not make anybody call its input `shape`."""
    if order == "leading":
        return site
    owner = getattr(getattr(site.expression, "func", None), "value", None)
    if order == "receiver" and owner is not None:
        return replace(site, operands=(name_of(owner) or text_of(owner),))
    return replace(site, operands=())


def items_in_their_turns(entries: list[Entry]) -> list[Entry]:
    """`for x in rows` makes all its items at once. Each belongs where its own turn begins."""
    loops = {entry: frame for entry in entries if (frame := iterating_frame(entry))}
    if not loops:
        return entries
    others = [entry for entry in entries if entry not in loops]
    places: dict[Entry, int] = {}
    for place, entry in enumerate(others):
        for item in (each for each in entry.inputs if each in loops and each not in places):
            start, frame = place, loops[item]
            call = called_from(frame, entry)  # which must not be cut in two
            while call and start and called_from(frame, others[start - 1]) is call:
                start -= 1
            places[item] = start
    early = {entry: (place, 1) for place, entry in enumerate(others)}
    ordered = early | {item: (place, 0) for item, place in places.items()}
    return sorted(ordered, key=ordered.__getitem__) + [i for i in loops if i not in places]


def iterating_frame(entry: Entry) -> Any:
    call = entry.call if getattr(entry.how, "one_of", "") else None
    while call is not None and is_library(call.code):
        if call.code.co_name == "__iter__":
            return call.parent
        call = call.parent
    return None


def called_from(frame: Any, entry: Entry) -> Any:
    call = entry.call
    while call is not None and call.parent is not frame:
        call = call.parent
    return call
