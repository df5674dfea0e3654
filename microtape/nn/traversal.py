"""Walking a model's parts, which may be shared and may refer to each other."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# The `(key, part)` pairs directly inside a part. The path serves error messages.
Children = Callable[[Any, str], list[tuple[Any, Any]]]


def joined(path: str, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)


def each_once(root: Any, children: Children, without: Any = None) -> Iterator[tuple[str, Any]]:
    """`(path, part)` for each part, depth first, under the first path that reaches it."""
    seen, waiting = {id(without)}, [("", root)]
    while waiting:
        path, part = waiting.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield path, part
            waiting += [(joined(path, key), item) for key, item in reversed(children(part, path))]


class Routes:
    """The ways from a root to its parts. A shared part has several.

    Parts that refer to each other can be visited in any order, which makes factorially many ways.
    So a route takes at most one cross reference: a step within a cycle that leads no deeper.
    """

    def __init__(self, root: Any, children: Children) -> None:
        self.root, self.children = root, children
        self.reach: dict[int, set[int]] = {}
        self.depths = {id(root): 0}
        waiting = deque([("", root)])
        while waiting:
            path, part = waiting.popleft()
            for key, item in children(part, path):
                if id(item) not in self.depths:
                    self.depths[id(item)] = self.depths[id(part)] + 1
                    waiting.append((joined(path, key), item))

    def is_cross_reference(self, part: Any, item: Any) -> bool:
        if self.depths[id(item)] > self.depths[id(part)]:
            return False
        if id(item) not in self.reach:
            reached = each_once(item, self.children, without=self.root)
            self.reach[id(item)] = {id(each) for _, each in reached}
        return id(part) in self.reach[id(item)]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """`(path, part)` for each route, depth first."""
        waiting: list[tuple[str, Any, tuple[int, ...], bool]] = [("", self.root, (), False)]
        while waiting:
            path, part, around, has_crossed = waiting.pop()
            yield path, part
            around = (*around, id(part))
            for key, item in reversed(self.children(part, path)):
                if id(item) not in around:
                    crosses = self.is_cross_reference(part, item)
                    if not (crosses and has_crossed):
                        waiting.append((joined(path, key), item, around, crosses or has_crossed))


def parts_at(root: Any, paths: Iterable[str], children: Children) -> dict[str, Any]:
    """The part that each path leads to by any way at all, or None. Keys may hold dots."""
    listed: dict[int, dict[str, Any]] = {}

    def found(part: Any, words: list[str]) -> Any:
        waiting = [(part, 0)]
        while waiting:
            part, start = waiting.pop()
            if start == len(words):
                return part
            if id(part) not in listed:
                listed[id(part)] = {str(key): item for key, item in children(part, "")}
            for end in range(start + 1, len(words) + 1):
                if (key := ".".join(words[start:end])) in listed[id(part)]:
                    waiting.append((listed[id(part)][key], end))
        return None

    return {path: found(root, path.split(".")) for path in paths}
