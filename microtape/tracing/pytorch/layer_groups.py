"""A bare graph knows no calls, but it knows whose parameters each op reads.

So the ops from the first to the last that read a module's parameters, with no other's in between,
are grouped under that module's path.
"""

from collections.abc import Mapping
from typing import Any

from microtape.tracing.model import Call, Trace
from microtape.tracing.pytorch.grad_fns import GradFn
from microtape.tracing.pytorch.library import torch
from microtape.tracing.pytorch.torch_source import TorchSource
from microtape.tracing.variables import instances_in

Way = tuple[tuple[str, Any], ...]  # from a variable down to a module: each one's name, and itself


def group_by_layer(trace: Trace, source: TorchSource, variables: Mapping[str, Any]) -> None:
    ops = [id for id, entry in enumerate(source.nodes) if isinstance(entry.how, GradFn)]
    owners = owners_of(source, variables) if ops else {}
    readers: dict[int, Way] = {}
    for id in ops:
        ways = [owners[i] for i in trace.inputs[id] if i in owners]
        if ways and all(way == ways[0] for way in ways) and ways[0]:
            readers[id] = ways[0]
            if trace.roles[id] == "reshape":  # a transposed weight is still that weight
                owners[id] = ways[0]
    following = iter(readers.values())
    before: Way = ()
    after: Way = next(following, ())
    calls: list[tuple[Any, Call]] = []  # that are open, outermost first
    places: dict[int, Way] = {}
    for id in ops if readers else ():
        way = readers.get(id) or before[: shared(before, after)]
        if id not in readers:
            way = max(way, meeting_of(trace, id, places, calls), key=len)
        else:
            before, after = way, next(following, ())
        del calls[shared(tuple(step for step, _ in calls), way) :]
        for name, module in way[len(calls) :]:
            parent = calls[-1][1] if calls else trace.calls[id]
            calls.append(((name, module), call_of(name, module, parent)))
        trace.calls[id], places[id] = calls[-1][1] if calls else trace.calls[id], way


def meeting_of(trace: Trace, id: int, places: dict[int, Way], calls: list[tuple[Any, Call]]) -> Way:
    """An op that joins branches of one group, as a residual connection does, ends that group."""
    ways = [places.get(source, ()) for source in set(trace.inputs[id]) if trace.tracked[source]]
    current = tuple(step for step, _ in calls)
    return current[: min(shared(current, way) for way in ways)] if len(ways) > 1 else ()


def call_of(name: str, module: Any, parent: Call) -> Call:
    parent.has_calls = True
    if name.isdigit():
        return Call("module", type(module).__name__, parent, None, False, id(module), int(name))
    return Call("module", name, parent, None, False, id(module))


def shared(first: Way, second: Way) -> int:
    """How many steps they have in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a[1] is not b[1]), min(len(first), len(second)))


def owners_of(source: TorchSource, variables: Mapping[str, Any]) -> dict[int, Way]:
    """For each parameter, the way to its module; empty if several share it."""
    owners: dict[int, Way] = {}

    def visit(way: Way) -> None:
        module = way[-1][1]
        for id in (id for own in module.parameters(recurse=False) for id in source.versions(own)):
            known = owners.setdefault(id, way)
            owners[id] = known if known and known[-1][1] is module else ()
        for name, child in module.named_children():
            if all(child is not outer for _, outer in way):
                visit((*way, (name, child)))

    found = instances_in(variables, (torch.nn.Module,))
    modules = [(name, module) for name, module in found if "_modules" in vars(module)]
    for root in sorted(modules, key=lambda pair: -len([*pair[1].modules()])):
        visit((root,))
    return owners
