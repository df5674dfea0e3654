"""The curves of a ladder's closed forms around the point, with the pen lifted where they break."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from microtape.analysis.closed_forms import ClosedForms, Tree, evaluated
from microtape.analysis.ladder import Rung, history
from microtape.tracing.model import Array, Trace

SAMPLES = 240
REACHES = (3, 1.5, 0.6, 0.3, 0.15, 0.03, 0.003)  # to each side
MAX_TURNS = 14  # with more, the next reach is tried


class Curve(NamedTuple):
    strokes: list[Array]  # each has a row (x, y) for each point
    dot: tuple[float, float]
    xs: tuple[float, float]
    ys: tuple[float, float]


@np.errstate(all="ignore")
def curves_of(trace: Trace, rungs: list[Rung], forms: ClosedForms) -> list[Curve]:
    """One for each closed form, along the first variable; or none, if they might be false."""
    if not forms.trees or may_be_frozen(trace, rungs, forms) or may_branch(trace, forms):
        return []
    point = [np.asarray(trace.value(id), float) for id in forms.symbols]
    at = float(point[0])

    def along(tree: Tree, xs: Array) -> Array:
        return evaluated(tree, [xs, *point[1:]]) + 0 * xs

    for reach in REACHES:
        centre = 0 if abs(at) <= 0.8 * reach else round(at * 3 / reach) * reach / 3
        xs = np.linspace(centre - reach, centre + reach, SAMPLES)
        if max(turns(along(tree, xs)) for tree in forms.trees[:2]) <= MAX_TURNS and xs[1] > xs[0]:
            is_real = np.isfinite(rerun(trace, forms, xs))
            inside = np.append(xs[1:-1][is_real[:-2] & is_real[2:]], at)
            ends = np.floor(inside.min() * 3 / reach), np.ceil(inside.max() * 3 / reach)
            if ends[0] < ends[1]:  # leave out what lies beyond the domain
                left, right = np.clip(np.multiply(ends, reach / 3), xs[0], xs[-1])
                xs = np.linspace(left, right, SAMPLES)
            outside = ~np.isfinite(rerun(trace, forms, xs))
            return [traced(partial(along, tree), xs, outside, at) for tree in forms.trees]
    return []


def may_be_frozen(trace: Trace, rungs: list[Rung], forms: ClosedForms) -> bool:
    """Whether a constant of the formula may be a mask or a copy that moves with the variable."""
    variable = forms.symbols[0]
    for id in forms.symbols[1:]:
        if trace.tracked[id] or id in trace.literals or trace.serials[id] < trace.serials[variable]:
            continue
        is_named = id in trace.names or id in trace.former_names
        is_data = is_named and id not in trace.no_grad and trace.dtypes[id].kind != "b"
        past = history(trace, id)
        is_apart = variable not in past and trace.truncated.isdisjoint(past)
        if not (is_apart and (is_data or trace.roles[id] == "detach")):
            return True
    read = trace.escapes.keys() & set(forms.nodes) - {rungs[0].id}  # as by `.item()`
    literals = (np.asarray(trace.value(id)) for id in trace.literals.intersection(forms.nodes))
    has_fractions = any(value % 1 for value in literals)
    return has_fractions and any(variable in history(trace, id) for id in read)


def may_branch(trace: Trace, forms: ClosedForms) -> bool:
    """Whether Python may have chosen these ops for this point, and would choose others nearby."""
    made = trace.calls[forms.symbols[0]]
    outside = set()  # the calls that were running already when the variable was made
    while made.parent is not None:
        outside.add(made)
        made = made.parent
    for id in set(forms.nodes) - set(forms.symbols):
        call, sites = trace.calls[id], [trace.sites[id]]
        while call not in outside and call.parent is not None:
            sites.append(call.site)
            call = call.parent
        if any(site is not None and site.may_branch for site in sites):
            return True
    return False


def rerun(trace: Trace, forms: ClosedForms, xs: Array) -> Array:
    """The recorded ops, which know the domain: the slope 1/x does not say that log x has one."""
    values: dict[int, Any] = {forms.symbols[0]: xs}
    for id in forms.nodes:
        op, inputs = trace.ops[id], trace.inputs[id]
        if id in forms.symbols or op is None:
            values.setdefault(id, trace.value(id))
        elif op.is_elementwise:
            values[id] = trace.recompute(id, [values[source] for source in inputs])
        else:
            values[id] = values[inputs[0]]
    return values[forms.nodes[-1]] + 0 * xs


def turns(ys: Array) -> int:
    rises = np.diff(ys)
    return int(np.count_nonzero(np.diff(np.sign(rises[abs(rises) > 1e-9 * abs(ys[1:])]))))


def traced(f: Callable[[Array], Array], xs: Array, outside: Array, at: float) -> Curve:
    ys, dot = f(xs), float(f(np.asarray(at)))
    is_noise = ~np.isclose(ys, f(xs * (1 + 1e-13)), rtol=1e-3, atol=1e-9)  # as sin(x)/x near 0
    is_known = np.isfinite(ys) & ~outside & ~is_noise
    growth = jump_growth(f, xs)
    is_joined = is_known[:-1] & is_known[1:] & ~(growth > 0.3)
    sizes = np.append(abs(ys[is_known]), abs(dot))
    limit = sizes.max()
    if (
        outside.any() or not is_known[[0, -1]].all() or np.any(growth > 2.5)
    ):  # a pole would flatten all the rest
        limit = min(limit, max(3 * np.quantile(sizes, 0.7), 1.5 * abs(dot))) or limit
    is_joined &= np.minimum(abs(ys[:-1]), abs(ys[1:])) <= limit
    points = np.column_stack([xs, ys.clip(-limit, limit)])
    strokes = [run for run in np.split(points, np.flatnonzero(~is_joined) + 1) if len(run) > 1]
    shown = np.concatenate([[0, dot], *(stroke[:, 1] for stroke in strokes)])
    return Curve(strokes, (at, dot), (xs[0], xs[-1]), (shown.min(), shown.max()))


def jump_growth(f: Callable[[Array], Array], xs: Array) -> Array:
    """Zoom in on each interval's steepest part: its rise fades, stays at a step, or grows."""
    left, right = xs[:-1], xs[1:]
    rises: list[Array] = []
    for _ in range(4):
        ys = f(np.linspace(left, right, 17))
        steps = abs(np.diff(ys, axis=0))
        rises.append(steps.max(axis=0) + 1e-6 * abs(ys[0]) * (not rises))
        width = (right - left) / 16
        left = left + width * (steps.argmax(axis=0).clip(1, 14) - 1)
        right = left + 3 * width
    return rises[-1] / rises[0]
