"""Choose each node's name: its own, else a parameter's path, else a variable that held it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from microtape._engine import Tensor
from microtape.nn import Module
from microtape.tracing.assignments import find_assignments
from microtape.tracing.call_tree import CallTree
from microtape.tracing.engine_source import EngineSource
from microtape.tracing.model import Call, Trace
from microtape.tracing.variables import tensors_and_modules

Finder = Callable[[Tensor], list[int]]


def read_names(
    trace: Trace, source: EngineSource, tree: CallTree, variables: Mapping[str, Any]
) -> None:
    held: dict[int, str] = {}
    modules = []
    for path, found in tensors_and_modules(variables):
        if isinstance(found, Tensor):
            with suppress(TypeError, RuntimeError):  # a tensor whose constructor never ran
                for id in source.versions(found):
                    held.setdefault(id, path)
        else:
            modules.append((path, found))
    ran = {call.callee: (call.name, owner()) for call, owner in tree.modules.items()}
    others = [(name, module) for name, module in ran.values() if module is not None]
    paths = parameter_paths(modules, others, source.versions)
    paths = paths_by_use(trace, source, paths) | paths
    given = {id: node.name for id, node in source.notable if node.name}
    trace.assigned, trace.parameters = find_assignments(trace), set(paths)
    # A path beats a variable, which is often just the `p` that a loop left behind.
    trace.names = held | paths | given
    trace.given = set(given)
    trace.former_names = {id: name for (_, id), name in trace.assigned.items()}


def paths_by_use(trace: Trace, source: EngineSource, known: Mapping[int, str]) -> dict[int, str]:
    """For parameters whose module is gone: the way to the module that first used each."""
    accounts = ((id, source.nodes[id].account) for id in trace.versions if id not in known)
    labels = {id: account.label for id, account in accounts if account and account.label}
    paths: dict[int, str] = {}
    for id, inputs in enumerate(trace.inputs) if labels else ():
        for parameter in labels.keys() & inputs - paths.keys():
            paths[parameter] = ".".join([*module_path(trace.calls[id]), labels[parameter]])
    return paths


def module_path(call: Call | None) -> list[str]:
    path = []
    while call is not None:
        if call.kind == "module":
            path.append(call.title if call.position is None else str(call.position))
        call = call.parent
    return path[::-1][len(path) > 1 and not path[-2].isdigit() :]


def parameter_paths(
    held: list[tuple[str, Module]], others: list[tuple[str, Module]], ids_of: Finder
) -> dict[int, str]:
    """Each parameter's path in its outermost module, whose own name is added where it helps."""
    owned = [
        (prefix, {id: path for path, p in module.named_parameters() for id in ids_of(p)})
        for prefix, module in held + others
    ]
    variables = {prefix for prefix, _ in held if prefix.isidentifier()}
    owned.sort(key=lambda pair: -len(pair[1]))
    everything = {id for _, paths in owned for id in paths}
    names: dict[int, str] = {}
    for prefix, paths in owned:
        for id, path in paths.items():
            is_clear = len(paths) == len(everything) and "." in path and not path[0].isdigit()
            # `first.weight` says more than `model.0.weight`.
            is_better = (
                prefix in variables
                and re.search(r"\.\d", names.get(id, ""))
                and not path[0].isdigit()
            )
            if id not in names or is_better:
                names[id] = path if is_clear else f"{prefix}.{path}"
    return names
