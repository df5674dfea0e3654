"""Choose each node's name: its own, else a module's parameter path, else a variable."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from microtape._engine import Node, Tensor
from microtape.graph.variables import tensors_and_modules
from microtape.nn import Module

Finder = Callable[[Node], list[int]]


def find_names(
    nodes: list[Node], ids_of: Finder, variables: Mapping[str, Any]
) -> tuple[dict[int, str], set[int]]:
    """The names by id, and the ids of the nodes that are parameters of modules."""
    names: dict[int, str] = {}
    modules = []
    for path, found in tensors_and_modules(variables):
        if isinstance(found, Tensor):
            with suppress(TypeError, RuntimeError):  # a tensor whose constructor never ran
                for id in ids_of(found._node):
                    names.setdefault(id, path)
        else:
            modules.append((path, found))
    # A path beats a variable, which is often just the `p` that a loop left behind.
    paths = parameter_paths(modules, modules_that_ran(nodes), ids_of)
    return names | paths | {id: node.name for id, node in enumerate(nodes) if node.name}, set(paths)


def modules_that_ran(nodes: list[Node]) -> list[tuple[str, Module]]:
    """With the names of their classes, since no variable may hold them."""
    owners: dict[int, tuple[str, Module]] = {}
    for scope in {id(node.scope): node.scope for node in nodes}.values():
        while scope is not None:
            module = scope.owner and scope.owner()
            if module is not None:
                owners[id(module)] = (scope.name, module)
            scope = scope.parent
    return list(owners.values())


def parameter_paths(
    held: list[tuple[str, Module]], others: list[tuple[str, Module]], ids_of: Finder
) -> dict[int, str]:
    """Each parameter's path in its outermost module, whose own name is added where it helps."""
    owned = [
        (prefix, {id: path for path, p in module.named_parameters() for id in ids_of(p._node)})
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
