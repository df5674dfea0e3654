"""Pieces of the source text at a site, for what the recorded ops cannot say."""

import ast
from functools import lru_cache

from microtape.tracing.sites import Site, around, name_of, text_of

MODULES = ("mt", "np", "torch", "F", "nn")  # by their usual names


def whole_at(site: Site) -> str:
    """The expression; or for one that stores an item, its statement."""
    node = site.expression
    if node is None or site.syntax is None or isinstance(node, ast.For):
        return ""
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
    return text_of(site.syntax.parents[node] if is_stored else node)


def arithmetic_at(site: Site) -> str:
    """An expression such as `A @ X`, which joins two variables; or else nothing."""
    node = site.expression
    is_plain = isinstance(node, ast.BinOp) and name_of(node.left) and name_of(node.right)
    return text_of(node) if is_plain else ""


def index_at(site: Site) -> str:
    """What is between the brackets of an expression such as `U[users]`; or else nothing."""
    node = site.expression
    if not isinstance(node, ast.Subscript):
        return ""
    indexes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return ", ".join(map(text_of, indexes))


def items_at(site: Site) -> str:
    """What a call such as `sum` runs over: a variable, or a comprehension without its loops."""
    match site.expression:
        case ast.Call(args=[ast.Name(id=variable)]):
            return variable
        case ast.Call(args=[ast.GeneratorExp(elt=item) | ast.ListComp(elt=item)]):
            return f"{text_of(item)} for …"
    return ""


def variables_at(site: Site) -> set[str]:
    nodes = ast.walk(site.expression) if site.expression else ()
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def keywords_at(site: Site) -> list[str]:
    """A call's arguments that are given by name, as in `mask=padding`."""
    return [text_of(each) for each in getattr(site.expression, "keywords", ())]


def argument_count(site: Site) -> int:
    """Of a call, with the tensor whose method it is."""
    node = site.expression
    if not isinstance(node, ast.Call):
        return 0
    root = node.func
    while isinstance(root, ast.Attribute):
        root = root.value
    is_method = root is not node.func and getattr(root, "id", None) not in MODULES
    return is_method + len(node.args) + len(node.keywords)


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


def is_call_on_self(site: Site | None) -> bool:
    function = getattr(site and site.expression, "func", None)
    return isinstance(function, ast.Attribute) and name_of(function) is not None
