"""Pieces of the source text at a site, for what the recorded ops cannot say."""

import ast
from functools import lru_cache
from itertools import islice
from typing import Any

from microtape.tracing.sites import Site, around, clause_of, text_of

MAX_NODES = 400  # of an expression that is written out


def whole_at(site: Site) -> str:
    """The expression; or for one that stores an item, its statement. Empty with no source."""
    node = site.expression
    if node is None or site.syntax is None:
        return ""
    if isinstance(node, ast.For):
        return heading_of(node)
    if isinstance(getattr(node, "ctx", None), ast.Store):
        node = site.syntax.parents[node]
    return text_of(node) if len(list(islice(ast.walk(node), MAX_NODES))) < MAX_NODES else "…"


def heading_of(loop: Any) -> str:
    """`for point in data`, for one of `Site.loops`."""
    if isinstance(loop, ast.While):
        return f"while {text_of(loop.test)}"
    clause = clause_of(loop)
    return f"for {text_of(clause.target).strip('()')} in {text_of(clause.iter)}"


@lru_cache(maxsize=256)
def are_alternatives(first: Site, second: Site) -> bool:
    """Whether they lie in different branches of one `if`, so that no turn of a loop runs both."""
    arms = branches_of(first)
    return any(arms.get(test, arm) != arm for test, arm in branches_of(second).items())


def branches_of(site: Site) -> dict[ast.AST, bool]:
    """For each `if` around a site within its innermost loop, whether the site is in the `else`."""
    found, inner = dict[ast.AST, bool](), site.expression
    for outer in around(inner, site.syntax) if site.syntax else ():
        if outer in site.loops:
            break
        if isinstance(outer, ast.If | ast.IfExp) and inner is not outer.test:
            others = outer.orelse if isinstance(outer, ast.If) else [outer.orelse]
            found[outer] = inner in others
        inner = outer
    return found
