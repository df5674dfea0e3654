"""A value has several names: in a list, in a loop, in a function and in its caller."""

import ast
import re
from collections import Counter

from microtape.analysis.outline.level import Level
from microtape.analysis.outline.parts import Part
from microtape.tracing.assignments import is_rebound_before, passed_as
from microtape.tracing.model import Trace
from microtape.tracing.sites import name_of

LISTED = re.compile(r"\w+(?:\.\d+|\[\d+\])(?=\.)")  # the `layers.2` in `net.layers.2.bias`


def places_in_lists(trace: Trace, calls: list[Part]) -> dict[Part, str]:
    """`layers.2` for a module that a loop calls `layer`, if only its own weights are there."""
    places = {}
    for part in calls:
        if part.call and part.call.kind == "module" and part.call.is_loop_variable:
            weights = trace.parameters.intersection(
                i for id in part.members for i in trace.inputs[id]
            )
            paths = [LISTED.findall(trace.names[id]) for id in weights]
            places[part] = [words[0] for words in zip(*paths, strict=False) if len(set(words)) == 1]
    counts = Counter(word for words in places.values() for word in words)
    own = {part: [word for word in words if counts[word] == 1] for part, words in places.items()}
    return {part: words[0] for part, words in own.items()} if all(own.values()) else {}


def looped_over(level: Level, rows: Part) -> str | None:
    """After `model(src)` ran `for x in xs`, its caller knows those rows as `src`."""
    trace, site = level.trace, rows.site
    call = trace.calls[rows.last].parent  # around the library's iterator
    is_a_card = any(part.call is call for part in level.parts)
    if site is None or call is None or not is_a_card or trace.tracked[rows.last]:
        return None
    parameter = name_of(getattr(site.expression, "iter", None)) or ""
    is_given = parameter in call.parameters and not is_rebound_before(parameter, site)
    passed = passed_as(call, parameter) if is_given else None
    return passed[2] if passed else None


def parameter_for(level: Level, id: int, outer_name: str | None) -> str | None:
    """What an open function calls a value that it was given, if it shows in either's source."""
    trace, call = level.trace, level.call
    for user in (user for part in level.parts if part.kind == "value" for user in part.members):
        site = trace.sites[user] if id in trace.inputs[user] and trace.calls[user] is call else None
        if site and isinstance(site.expression, ast.BinOp) and len(trace.inputs[user]) == 2:
            word = site.operands[trace.inputs[user].index(id)]
            return word if word in call.parameters else None
    passed = ((word, passed_as(call, word)) for word in call.parameters)
    return next((word for word, way in passed if way and way[2] == outer_name), None)
