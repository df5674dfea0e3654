"""The variables that each value was assigned to, in its own call and in those that it left."""

import ast
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise

from microtape.tracing.model import Call, Trace
from microtape.tracing.sites import RETURNED, Site, Target, enclosing_function, name_of, text_of

VARIABLE = re.compile(r"[^\W\d]\w*(\[[\w:, ]{1,12}\])?")  # or a slice of one
NEARBY = 8  # nodes from an array to the op that it was copied for

Index = str  # "" for a whole result, "[1]" for an item of it


def find_assignments(trace: Trace) -> dict[tuple[Call, int], str]:
    """By call and node, inner calls first. It corrects the targets of `trace.implied` too."""
    return Assignments(trace).found


class Assignments:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.found: dict[tuple[Call, int], str] = {}
        self._returned: dict[Call, dict[int, Index]] = defaultdict(dict)
        self._holders: dict[Call, dict[str, tuple[int, Site]]] = defaultdict(dict)
        self._made: dict[Call, list[int]] = defaultdict(list)  # by library code, or handed to it
        self._items: dict[tuple[Call, Site], list[int]] = defaultdict(list)  # of a comprehension
        looped = self._used_at_their_own_site()
        assigning = cache(lambda site, name: replace(site, target=name, variable=name))
        for id, (call, site) in enumerate(zip(trace.calls, trace.sites, strict=True)):
            if id in trace.implied and site is not None:  # `row += 1` makes a new `w` too
                earlier = trace.implied[id]
                name = None if earlier is None else self.found.get((call.function, earlier))
                site = trace.sites[id] = assigning(site, name)
            if not call.is_written:
                self._made[call].append(id)
            elif site is not None and site.target is not None and id not in looped:
                self._assign(call, id, site, site.target)
        self._name_arrays()
        for call in inner_first({*self._returned, *self._holders, *self._made}):
            for id, index in self._results(call).items():
                self._hand_back(call, id, index)
        self._name_unpacked_items()

    def _name_unpacked_items(self) -> None:
        """As in `w, b = (tensor(v) for v in values)`, if the graph has every one of them."""
        trace = self._trace
        for (call, site), ids in self._items.items():
            names = (site.variable or "").split(", ")
            gaps = {trace.serials[b] - trace.serials[a] for a, b in pairwise(sorted(ids))}
            is_one_run = len(gaps) == 1
            if len(names) == len(ids) and is_one_run and all(map(str.isidentifier, names)):
                self.found |= {(call, id): n for id, n in zip(sorted(ids), names, strict=True)}

    def _used_at_their_own_site(self) -> set[int]:
        """The running totals of `sum(...)`, which no variable ever held."""
        sites, inputs = self._trace.sites, self._trace.inputs
        in_loops = (id for id, site in enumerate(sites) if site is not None and site.is_loop)
        return {source for id in in_loops for source in inputs[id] if sites[source] is sites[id]}

    def _name_arrays(self) -> None:
        """An ndarray has no site of its own, but the expression that uses it says what it is."""
        trace, named = self._trace, {id for _, id in self.found}
        self._name_batches(named)
        for id, call in enumerate(trace.calls):
            if trace.ops[id] or not trace.shapes[id] or trace.tracked[id] or id in named:
                continue
            site, later = trace.sites[id], range(id + 1, min(id + NEARBY, trace.recorded))
            user = next((other for other in later if id in trace.inputs[other]), None)
            is_operand = call.parent is None and site is None
            if user is not None and (
                is_operand or (not call.is_written and call is trace.calls[user])
            ):
                self._name_operand(id, user)
            elif site and call.parent and (name := slice_at(site)):
                self.found[call.parent.function, id] = name

    def _name_batches(self, named: set[int]) -> None:
        """Likewise what a tape saw a library make, as a DataLoader does."""
        trace = self._trace
        for user, inputs in enumerate(trace.inputs) if trace.is_tape else ():
            for id in inputs if trace.tracked[user] else ():
                if trace.ops[id] and trace.shapes[id] and not trace.tracked[id] and id not in named:
                    self._name_operand(id, user)

    def _name_operand(self, id: int, user: int) -> None:
        trace = self._trace
        call, site, position = trace.calls[user], trace.sites[user], trace.inputs[user].index(id)
        # Library code names the constants that it makes itself, which are not its arguments.
        if site is None or site.is_loop or id in trace.given:
            return
        if call.kind == "module" and not call.is_written:  # its first op takes its one argument
            is_first = position == 0 and trace.roles[user] != "mask"  # there, the condition is
            is_plain = is_first and len(site.operands) == 1 and not call.position
        else:
            is_one_op = call.is_written or sum(bool(trace.ops[i]) for i in self._made[call]) == 1
            is_plain = is_one_op and len(site.operands) == len(trace.inputs[user])
        while not call.is_written and call.parent is not None:
            call = call.parent
        if is_plain and VARIABLE.fullmatch(name := site.operands[position]):
            self._name_in_callers(id, call.function, site, name)

    def _name_in_callers(self, id: int, call: Call, site: Site, name: str) -> None:
        """An argument goes by its caller's word for it, as far out as one is known."""
        self.found[call, id] = name
        while name in call.parameters and not is_rebound_before(name, site):
            if (outer := passed_as(call, name)) is None:
                return
            call, site, name = outer
            self.found[call, id] = name

    def _assign(self, call: Call, id: int, site: Site, target: Target) -> None:
        call = call.function
        if not isinstance(target, str):
            return
        if target.startswith(RETURNED):
            self._returned[call][id] = target.removeprefix(RETURNED)
            return
        self.found[call, id] = target
        if site.returns and self._holders[call].get(target, (-1,))[0] < id:
            self._holders[call][target] = id, site

    def _results(self, call: Call) -> dict[int, Index]:
        if not call.is_written:
            return self._library_results(call) if call.results is None else call.results
        results = self._returned[call]
        for variable, (id, site) in self._holders[call].items():
            if way := dict(site.returns).get(variable):
                results[id] = way.removeprefix(RETURNED)
        return results

    def _library_results(self, call: Call) -> dict[int, Index]:
        """What no other node of the call uses. Several have a known order in only two cases."""
        trace, made = self._trace, sorted(self._made[call])
        if not made:
            return {}
        site, last = call.site, made[-1]
        unpacks = site is not None and isinstance(site.target, tuple)
        if (walk := trace.made_in[last]) and call.name == "grad":
            asked = {walk.gradients.get(x): f"[{i}]" for i, x in enumerate(walk.targets)}
            if unpacks or len(asked) > 1:
                return {id: index for id, index in asked.items() if id is not None}
            return {id: "" for id in asked if id is not None}
        if call.kind == "module":
            return {last: ""}
        used = {source for id in made for source in trace.inputs[id]}
        ends = [id for id in made if id not in used]
        if site is None or not isinstance(site.target, tuple):
            return {last: ""} if len(ends) == 1 or (walk and len(walk.targets) < 2) else {}
        index = trace.options.get(last, {}).get("index")
        if site.is_unpacking:  # as in `x, y = point`, which indexes once for each variable
            return {last: f"[{index}]"}
        are_pieces = len(ends) == len(site.target) and all(trace.roles[i] == "index" for i in ends)
        return {id: f"[{index}]" for index, id in enumerate(ends)} if are_pieces else {}

    def _hand_back(self, call: Call, id: int, index: Index) -> None:
        if call.parent is None or call.site is None:
            return
        if not call.parent.is_written:
            self._made[call.parent].append(id)
            return
        target = call.site.target
        if call.site.is_item and not index:
            self._items[call.parent.function, call.site].append(id)
        if call.results is not None and (picked := dict(call.site.picks).get(index)):
            self._assign(call.parent, id, call.site, picked)
        elif isinstance(target, tuple):
            places = {f"[{place}]": name for place, name in enumerate(target)}
            self._assign(call.parent, id, call.site, places.get(index))
        elif target is not None:
            self._assign(call.parent, id, call.site, target + index)


def passed_as(call: Call, parameter: str) -> tuple[Call, Site, str] | None:
    """The caller, its expression, and the variable that it gave for a parameter."""
    position, site, caller = call.parameters.index(parameter), call.site, call.parent
    while caller and not caller.is_written and call.position == 0:  # first in a Sequential
        call, caller = caller, caller.parent
    if not (caller and caller.is_written and site and isinstance(site.expression, ast.Call)):
        return None
    if call.kind == "function" and site.callee not in (call.name, "forward"):
        return None  # such as `map`, whose own arguments are others
    given = {each.arg: name_of(each.value) for each in site.expression.keywords}
    name = site.operands[position] if position < len(site.operands) else given.get(parameter)
    return (caller.function, site, name) if name and VARIABLE.fullmatch(name) else None


def is_rebound_before(variable: str, site: Site) -> bool:
    """Whether it may hold another value by now. `x = layer(x)` still reads the old one."""
    function = site.syntax and enclosing_function(site.expression, site.syntax)
    if not function:
        return True
    line, loop = site.expression.lineno, next(iter(site.loops), None)
    end = getattr(loop, "end_lineno", line)
    return any(
        node.id == variable and node.lineno != line and node.lineno <= end
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )


def slice_at(site: Site) -> str | None:
    """The text of an expression such as `xs[t]`."""
    text = text_of(site.expression) if isinstance(site.expression, ast.Subscript) else ""
    return text if VARIABLE.fullmatch(text) else None


def inner_first(calls: set[Call]) -> list[Call]:
    """These calls and all around them, each before its parent."""
    depths: dict[Call, int] = {}
    for call in calls:
        path = []
        outer: Call | None = call
        while outer is not None and outer not in depths:
            path.append(outer)
            outer = outer.parent
        start = 0 if outer is None else depths[outer] + 1
        depths |= {inner: depth for depth, inner in enumerate(reversed(path), start)}
    return sorted(depths, key=lambda call: -depths[call])
