"""From a place in bytecode to the user's expression: its line, and what becomes of its value."""

import ast
import builtins
import dis
import linecache
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType
from typing import Any

from microtape.autograd.tape import Source

RETURNED = "<returned>"  # in place of a variable
# A call of one of these may run many ops, with no Python frame to tell them apart.
LOOPS = {*dir(builtins), "reduce", "prod", "accumulate"} - {"abs", "pow", "round"}

STEPS = {"STORE_SUBSCR": "store", "STORE_SLICE": "store", "FOR_ITER": "next"}
FIELDS = ("values", "indices")  # of what `max`, `sort` and their kin may return
TESTS = (ast.If, ast.IfExp, ast.While, ast.Match)
ITERATIONS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp)

Target = str | tuple["str | None", ...] | None  # a tuple unpacks
Span = tuple[int | None, int | None, int | None, int | None]  # as `co_positions` gives it


@dataclass(frozen=True, eq=False)
class Site:
    """One expression of the user's code, however often it ran."""

    source: Source
    statement: object  # equal for the expressions that make up one assigned or returned value
    target: Target = None  # where its own value goes: a variable, or RETURNED with any index
    variable: str | None = None  # what the statement assigns to, as in "q, k, v"
    picks: tuple[tuple[str, Target], ...] = ()  # where items go: `g = f()[0]`, `y, (h, c) = f()`
    callee: str | None = None  # the name under which it calls something
    is_loop: bool = False
    is_unpacking: bool = False
    is_item: bool = False  # of the list that its statement builds
    returns: tuple[tuple[str, str], ...] = ()  # the variables that its function returns, and how
    loops: tuple[object, ...] = ()  # around it in its function, outermost first
    may_branch: bool = False  # an `if` or a `while` may have led to it
    operands: tuple[str, ...] = ()  # the source text of what it works on, by position
    turn: tuple[int, ...] = ()  # sorts expressions in the order in which they finish
    expression: Any = None  # its syntax tree, if there is source text
    syntax: "Syntax | None" = None  # of its file


class Sites:
    def __init__(self) -> None:
        self._by_offset: dict[tuple[int, int], Site] = {}
        self._by_span: dict[tuple[str, str, Span, str], Site] = {}
        self._inner: dict[Site, Site] = {}
        self._codes: dict[int, tuple[CodeType, list[Span], Syntax]] = {}

    def at(self, code: CodeType, offset: int) -> Site:
        site = self._by_offset.get((id(code), offset))
        if site is None:
            if id(code) not in self._codes:
                syntax = syntax_of("".join(linecache.getlines(code.co_filename)))
                self._codes[id(code)] = code, list(code.co_positions()), syntax
            _, spans, syntax = self._codes[id(code)]
            span = spans[offset // 2]
            # As code warms up, another instruction of the same expression may do the work.
            key = code.co_filename, code.co_name, span, step_at(code, offset)
            site = self._by_span.get(key) or read_site(code, offset, span, syntax)
            self._by_offset[id(code), offset] = self._by_span[key] = site
        return site

    def of_first_argument(self, site: Site) -> Site:
        """`checkpoint(f, x)` read as `f(x)`."""
        if site not in self._inner:
            function = next(iter(getattr(site.expression, "args", ())), None)
            callee = function and last_name(function)
            self._inner[site] = replace(site, callee=callee, operands=site.operands[1:])
        return self._inner[site]


class Syntax:
    def __init__(self, source: str) -> None:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            tree = ast.parse("")
        self.parents = {
            part: node for node in ast.walk(tree) for part in ast.iter_child_nodes(node)
        }
        aliases = (node for node in self.parents if isinstance(node, ast.alias))
        self.imports = {(alias.asname or alias.name).partition(".")[0] for alias in aliases} - {"*"}
        self._ending: dict[tuple[Any, Any], list[Any]] = {}  # outermost first
        for node in self.parents:
            if isinstance(node, ast.expr | ast.stmt):
                self._ending.setdefault((node.end_lineno, node.end_col_offset), []).append(node)

    def find(self, span: Span) -> Any:
        """A method call on a later line starts at its name, so only its end can be relied on."""
        line, end_line, column, end_column = span
        nodes = self._ending.get((end_line, end_column), [])
        exact = [node for node in nodes if (node.lineno, node.col_offset) == (line, column)]
        return (exact or [node for node in nodes if isinstance(node, ast.Call)] or [None])[-1]


syntax_of = lru_cache(maxsize=32)(Syntax)


def read_site(code: CodeType, offset: int, span: Span, syntax: Syntax) -> Site:
    number = span[0] or code.co_firstlineno
    line = Source(code.co_filename, number, linecache.getline(code.co_filename, number).strip())
    node = syntax.find(span)
    if node is None:
        stored = stored_after(code, offset)
        statement = code.co_filename, code.co_name, number
        return Site(line, statement, stored, None if stored == RETURNED else stored)
    if step_at(code, offset) == "next" and isinstance(loop := syntax.parents[node], ast.For):
        node = loop if node is loop.iter else node
    value, variable = whole_value(node, syntax)
    callee = last_name(node.func) if isinstance(node, ast.Call) else None
    function = enclosing_function(node, syntax)
    returns = () if function is None else returned_variables(function, syntax)
    loops = loops_around(node, syntax)
    turn: tuple[int, ...] = node.end_lineno, node.end_col_offset, -node.lineno, -node.col_offset
    if isinstance(node, ast.For):  # it takes the next item before its body runs
        loops, turn = (*loops, node), (node.lineno, 0)
    elif step_at(code, offset) == "store" and isinstance(outer := syntax.parents[node], ast.stmt):
        turn = outer.end_lineno or 0, (outer.end_col_offset or 0) + 1  # after the value
    return Site(
        source=line,
        statement=value,
        target=target_of(node, syntax),
        picks=tuple(picks_from(node, syntax)),
        variable=variable,
        callee=callee,
        is_loop=callee in LOOPS,
        is_unpacking=isinstance(node, ast.Tuple),
        is_item=getattr(value, "elt", None) is node,
        returns=returns,
        loops=loops,
        may_branch=follows_a_test(node, syntax),
        operands=operands_of(node),
        turn=turn,
        expression=node,
        syntax=syntax,
    )


def loops_around(node: Any, syntax: Syntax) -> tuple[Any, ...]:
    """Outermost first. What a loop runs over is worked out before its first turn."""
    way = [node, *around(node, syntax)]
    loops = (outer for outer in reversed(way[1:]) if isinstance(outer, ITERATIONS))
    return tuple(loop for loop in loops if getattr(clause_of(loop), "iter", None) not in way)


def clause_of(loop: Any) -> Any:
    """The `for` of a comprehension, or else the loop itself."""
    return loop.generators[0] if hasattr(loop, "generators") else loop


def step_at(code: CodeType, offset: int) -> str:
    """`y[i] += v` reads and stores under one span. Since Python 3.12, a loop shares its list's."""
    while dis.opname[code.co_code[offset]] == "CACHE":
        offset -= 2
    return STEPS.get(dis.opname[code.co_code[offset]], "")


def follows_a_test(node: Any, syntax: Syntax) -> bool:
    """Whether one lies around the node, or before it in its function."""
    function = enclosing_function(node, syntax)
    others = around(node, syntax) if function is None else tests_in(function)
    return any(isinstance(other, TESTS) and other.lineno <= node.lineno for other in others)


@lru_cache(maxsize=256)
def tests_in(function: Any) -> list[Any]:
    """Those of the functions that it defines are not its own."""
    parts = list(ast.iter_child_nodes(function))
    for part in parts:  # grows as it goes
        if not isinstance(part, ast.FunctionDef | ast.Lambda):
            parts += ast.iter_child_nodes(part)
    return [part for part in parts if isinstance(part, TESTS)]


def operands_of(node: Any) -> tuple[str, ...]:
    operands = [node.left, node.right] if isinstance(node, ast.BinOp) else getattr(node, "args", [])
    if not isinstance(operands, list) or any(isinstance(each, ast.Starred) for each in operands):
        return ()
    return tuple(name_of(each) or text_of(each) for each in operands)


def text_of(node: Any) -> str:
    """Writing out each part of a very long expression would take time for its square."""
    is_short = node.lineno + 12 > (node.end_lineno or 0) and (node.end_col_offset or 0) < 300
    text = ast.unparse(node) if is_short else "…"
    parts: Iterable[Any] = ast.walk(node) if "@" in text or " for " in text else ()
    for part in parts:
        if is_mixed_product(part):  # `unparse` drops its brackets, which a reader needs
            whole, start = ast.unparse(part), ast.unparse(part.left)
            text = text.replace(whole, f"({start}){whole.removeprefix(start)}")
        elif isinstance(part, ast.GeneratorExp):  # and doubles these
            text = text.replace(f"({ast.unparse(part)})", ast.unparse(part))
    return text


def is_mixed_product(node: Any) -> bool:
    """Such as `(a @ A) * b`, or `(r * h) @ U`."""
    is_nested = isinstance(node, ast.BinOp) and isinstance(node.left, ast.BinOp)
    return is_nested and {type(node.op), type(node.left.op)} == {ast.Mult, ast.MatMult}


def target_of(node: Any, syntax: Syntax) -> Target:
    """The variable that gets this expression's value, and no other."""
    parent = syntax.parents.get(node)
    if isinstance(node, ast.AugAssign | ast.For):  # the op is the statement's own
        return name_of(node.target) if isinstance(node.target, ast.Name) else None
    if isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Store):  # unpacking a tensor
        return names_of(node)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node is parent.value:
        return names_of(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
    if isinstance(parent, ast.Return) or (isinstance(parent, ast.Lambda) and node is parent.body):
        return RETURNED
    if isinstance(parent, ast.IfExp) and node is not parent.test:
        return target_of(parent, syntax)
    if isinstance(parent, ast.Attribute) and parent.attr == "requires_grad_":
        return target_of(syntax.parents[parent], syntax)
    if isinstance(parent, ast.Tuple | ast.List) and not has_star(parent):
        whole, index = target_of(parent, syntax), parent.elts.index(node)
        if isinstance(whole, tuple):
            return whole[index] if len(whole) == len(parent.elts) else None
        return whole and f"{whole}[{index}]"
    if isinstance(parent, ast.Dict) and node in parent.values:
        whole, key = target_of(parent, syntax), parent.keys[parent.values.index(node)]
        if isinstance(whole, str) and isinstance(key, ast.Constant):
            return f"{whole}[{key.value!r}]"
    return None


def picks_from(node: Any, syntax: Syntax) -> Iterator[tuple[str, Target]]:
    parent = syntax.parents.get(node)
    if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant):
        yield f"[{parent.slice.value!r}]", target_of(parent, syntax)
    elif isinstance(parent, ast.Attribute) and parent.attr in FIELDS:
        yield f"[{FIELDS.index(parent.attr)}]", target_of(parent, syntax)
    elif isinstance(parent, ast.Assign) and isinstance(names_of(parent.targets[0]), tuple):
        for place, item in enumerate(getattr(parent.targets[0], "elts", ())):
            if isinstance(names := names_of(item), tuple):
                yield from ((f"[{place}][{inner}]", name) for inner, name in enumerate(names))


def whole_value(node: Any, syntax: Syntax) -> tuple[ast.AST, str | None]:
    """The largest expression around `node` that is one value, and the variable that it goes to."""
    while not isinstance(node, ast.stmt):
        target = target_of(node, syntax)
        if target is not None or isinstance(syntax.parents[node], ast.stmt):
            break
        node = syntax.parents[node]
    target = target_of(node, syntax)
    variable = ", ".join(name or "_" for name in target) if isinstance(target, tuple) else target
    statement = node if isinstance(node, ast.AugAssign) else syntax.parents.get(node)
    if isinstance(statement, ast.AugAssign):
        stored = statement.target
        return statement, name_of(stored.value if isinstance(stored, ast.Subscript) else stored)
    if variable is None and isinstance(statement, ast.Assign):  # such as `total[i] = ...`
        return statement, name_of(getattr(statement.targets[0], "value", None))
    if isinstance(node, ast.Call) and last_name(node.func) == "append":
        return node, name_of(getattr(node.func, "value", None))
    return node, None if variable is None or variable.startswith(RETURNED) else variable


@lru_cache(maxsize=256)
def returned_variables(function: Any, syntax: Syntax) -> tuple[tuple[str, str], ...]:
    """Only where the function has one way out, since we do not know which one a call took."""
    exits = [node for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    exits = [node for node in exits if enclosing_function(node, syntax) is function]
    if len({ast.dump(node) for node in exits}) != 1:
        return ()
    names = (node for node in ast.walk(exits[0]) if isinstance(node, ast.Name))
    ways = ((node.id, target_of(node, syntax)) for node in names)
    return tuple((name, way) for name, way in ways if isinstance(way, str))


def around(node: Any, syntax: Syntax) -> Iterator[Any]:
    """What encloses a node, from the inside out, as far as its function."""
    while not isinstance(node, ast.FunctionDef | ast.Lambda) and node in syntax.parents:
        node = syntax.parents[node]
        yield node


def enclosing_function(node: Any, syntax: Syntax) -> Any:
    *_, outermost = around(node, syntax)
    return outermost if isinstance(outermost, ast.FunctionDef | ast.Lambda) else None


def names_of(target: ast.expr) -> Target:
    if isinstance(target, ast.Tuple | ast.List):
        return None if has_star(target) else tuple(map(name_of, target.elts))
    return name_of(target)


def name_of(target: ast.expr | None) -> str | None:
    if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
        name = target.attr if target.value.id == "self" else None
    else:
        name = getattr(target, "id", None)
    return None if name is None or name.startswith("_") else name


def loop_variable(loop: Any) -> str | None:
    """`point`, for one of `Site.loops` that reads `for point in data`."""
    clause = clause_of(loop)
    names = (
        node.id
        for node in ast.walk(getattr(clause, "target", ast.Pass()))
        if isinstance(node, ast.Name)
    )
    return ", ".join(word for name in names if len(word := name.lstrip("_")) > 1) or None


def has_star(items: ast.Tuple | ast.List) -> bool:
    return any(isinstance(item, ast.Starred) for item in items.elts)


def last_name(callee: ast.expr) -> str | None:
    """`ln1` for `self.ln1`, and `layers[2]` for `self.layers[2]`."""
    if isinstance(callee, ast.Subscript) and (name := last_name(callee.value)):
        return f"{name}[{ast.unparse(callee.slice)}]"
    return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", None)


def stored_after(code: CodeType, offset: int) -> str | None:
    """With no source text, the bytecode still tells where a result goes straight away."""
    instructions = instructions_of(code)
    done = bisect_right(instructions, offset, key=lambda each: each.offset)
    done += instructions[done - 1].opname == "PRECALL"  # Python 3.11 may call from there
    following = instructions[done] if done < len(instructions) else None
    if following is not None and following.opname == "RETURN_VALUE":
        return RETURNED
    stores = ("STORE_NAME", "STORE_FAST", "STORE_GLOBAL", "STORE_DEREF")
    if following is None or not following.opname.startswith(stores):
        return None
    return following.argval[0] if isinstance(following.argval, tuple) else following.argval


@lru_cache(maxsize=32)
def instructions_of(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
