"""An explanation as plain words and symbols, ready to be laid out as text, HTML or LaTeX."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from microtape._engine import Primitive
from microtape.graph.chain_rule.check import Check
from microtape.graph.chain_rule.paths import Edge
from microtape.graph.chain_rule.slopes import Slopes, Value
from microtape.graph.formulas import ATOM, NEGATION
from microtape.graph.numbers import extent, number, superscript
from microtape.graph.prose import has_name
from microtape.graph.snapshot import Snapshot

MAX_FACTORS = 8  # a longer path is shown by its ends
MAX_DEFINITIONS = 14
MAX_ELEMENTS = 8


class Factor(NamedTuple):
    """∂top/∂bottom. With no `top`, it stands for the middle of a long path."""

    top: str
    bottom: str
    formula: str
    number: str  # for arrays, the shapes of the gradient before and after
    is_cut: bool = False


class Row(NamedTuple):
    route: str
    factors: list[Factor]
    value: str
    is_scalar: bool


class Section(NamedTuple):
    heading: str
    rows: list[Row]
    footer: str


class Report(NamedTuple):
    top: str
    bottom: str
    total: str
    sections: list[Section]  # the paths that count, and then perhaps those that are cut
    remarks: list[str]
    verdict: str


def row_for(slopes: Slopes, path: list[Edge], value: Value) -> Row:
    snapshot, label = slopes.snapshot, partial(label_of, slopes.snapshot)
    is_scalar = all(map(slopes.is_scalar, path))
    factors, route = [], [label(path[0].consumer)] if path else []
    for edge in shown_edges(path):
        if edge is None:
            middle = path[MAX_FACTORS // 2 : -(MAX_FACTORS // 2 - 1)]
            product = in_numbers(slopes.along(middle, np.ones(()))) if is_scalar else "…"
            factors.append(Factor("", "", f"{len(middle):,} more", product))
            route.append(f"← … ← {label(middle[-1].source)}")
            continue
        if slopes.is_scalar(edge):
            slope = slopes.number(edge)
            numbers = "?" if slope is None else number(slope)
        else:
            numbers = " → ".join(
                str(snapshot.engine[id].shape) for id in (edge.consumer, edge.source)
            )
        formula = slopes.formula(edge)
        text = formula.within(NEGATION) if is_scalar and len(path) > 1 else formula.text
        factors.append(Factor(label(edge.consumer), label(edge.source), text, numbers, edge.is_cut))
        is_repeated = snapshot.inputs[edge.consumer].count(edge.source) > 1
        which = f" (input {edge.position + 1})" if is_repeated else ""
        route.append(f"{'✂' if edge.is_cut else '←'} {label(edge.source)}{which}")
    return Row(" ".join(route), factors, in_numbers(value), is_scalar)


def label_of(snapshot: Snapshot, id: int) -> str:
    """A label that can follow ∂. In a derivative's graph, some labels are formulas."""
    return snapshot.labels.term(id).within(ATOM)


def shown_edges(path: list[Edge]) -> list[Edge | None]:
    half = MAX_FACTORS // 2
    return [*path] if len(path) <= MAX_FACTORS else [*path[:half], None, *path[-(half - 1) :]]


def definitions(snapshot: Snapshot, paths: list[list[Edge]]) -> list[str]:
    """What the nameless nodes on these paths, and beside them, stand for."""
    ids = {edge.consumer for path in paths for edge in shown_edges(path) if edge is not None}
    ids |= {source for id in ids for source in snapshot.inputs[id][:2]}
    labels = snapshot.labels
    nameless = [id for id in sorted(ids) if not (has_name(snapshot, id) or labels.is_inline(id))]
    parts = [f"{labels.label(id)} = {labels.formula(id)}" for id in nameless[:MAX_DEFINITIONS]]
    rest = ", and so on" if len(nameless) > MAX_DEFINITIONS else ""
    return [f"Here {', '.join(parts)}{rest}."] if parts else []


def in_numbers(value: Any) -> str:
    if value is None:
        return "unknown"
    value = np.asarray(value)
    if value.ndim == 0:
        return number(value)
    if value.size <= MAX_ELEMENTS:
        return f"[{', '.join(map(in_numbers, value))}]"
    return f"a {value.shape} array, {extent(value)}"


def added_up(rows: list[Row]) -> str:
    """`6.75 − 4.455`"""
    return " + ".join(row.value for row in rows).replace("+ −", "− ")


def counted(count: int, noun: str) -> str:
    if count < 10**12:
        return f"{count:,} {noun}{'s' * (count != 1)}"
    exponent, fraction = divmod(round(math.log10(count), 9), 1)
    return f"about {10**fraction:.2f} × 10{superscript(int(exponent))} {noun}s"


def verdict_of(check: Check, is_array: bool, has_cuts: bool, ops: set[Primitive]) -> str:
    if check.verdict == "freed":
        return "Finite differences cannot be taken, because a backward pass freed values."
    if check.verdict == "undefined":
        return "Finite differences cannot be taken: the function is not finite around this point."
    if check.verdict == "too small":
        return "Finite differences cannot check this: the slope is lost in the output's rounding."
    conditions = ["along one random direction"] * is_array + [
        "with what is cut held fixed"
    ] * has_cuts
    start = ", ".join(["Finite differences", *conditions]) + "," * bool(conditions)
    if check.verdict == "agrees":
        return f"✓ {start} give {number(check.measured)}, and the rules {number(check.claimed)}."
    if check.verdict == "kink":
        left, right = map(number, check.sides)
        return (
            f"{start} give {left} on one side and {right} on the other. There is a kink or a jump "
            f"here, so no true slope. The rules give {number(check.claimed)}."
        )
    own_ops = sorted(op.name for op in ops if op.forward and not op.pure and op.name != "detach")
    flat_ops = sorted(op.name for op in ops if op.pure and not any(op.rules))
    advice = "The function may change too fast for them here."
    if not math.isfinite(check.claimed):
        advice = "mt.diagnose says where that starts."
    elif own_ops:
        advice = f"Check the rule of {', '.join(own_ops)} with mt.testing.gradcheck."
    elif flat_ops:
        advice = f"The gradient of {', '.join(flat_ops)} is zero by convention."
    return (
        f"✗ {start} give {number(check.measured)}, but the rules give {number(check.claimed)}. "
        f"{advice}"
    )
