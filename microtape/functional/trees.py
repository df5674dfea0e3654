"""Trees: lists, tuples and dicts nested to any depth, with numbers or arrays at their tips."""

from collections.abc import Iterable, Iterator
from typing import Any


def tips_of(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [tip for branch in tree for tip in tips_of(branch)]
    return [tree]


def with_tips(tree: Any, tips: Iterable[Any]) -> Any:
    """A tree like `tree`, with other tips."""
    return rebuilt(tree, iter(tips))


def rebuilt(tree: Any, tips: Iterator[Any]) -> Any:
    if isinstance(tree, dict):
        return {key: rebuilt(branch, tips) for key, branch in tree.items()}
    if not isinstance(tree, list | tuple):
        return next(tips)
    branches = [rebuilt(branch, tips) for branch in tree]
    if isinstance(tree, list):
        return branches
    return tree._make(branches) if hasattr(tree, "_make") else tuple(branches)


def matching_tips(tree: Any, other: Any) -> list[Any] | None:
    """What `other` holds at each tip of `tree`, or None if it branches differently."""
    if isinstance(tree, dict):
        if not isinstance(other, dict) or tree.keys() != other.keys():
            return None
        tree, other = list(tree.values()), [other[key] for key in tree]
    if not isinstance(tree, list | tuple):
        return None if isinstance(other, dict) else [other]
    if not isinstance(other, list | tuple) or len(other) != len(tree):
        return None
    found = []
    for branch, other_branch in zip(tree, other, strict=True):
        tips = matching_tips(branch, other_branch)
        if tips is None:
            return None
        found += tips
    return found
