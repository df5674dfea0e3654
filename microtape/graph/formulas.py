"""Write one op as mathematics. An op that has no notation here is written as a call."""

from typing import Any, NamedTuple

import numpy as np

from microtape.graph.numbers import superscript

# How tightly each form binds, for leaving out the brackets that are not needed.
COMPARISON, SUM, PRODUCT, NEGATION, POWER, ATOM = range(6)
MAX_ARGUMENTS = 4

INFIX = {
    "add": ("+", SUM),
    "subtract": ("−", SUM),
    "multiply": ("×", PRODUCT),
    "divide": ("/", PRODUCT),
    "matmul": ("@", PRODUCT),
    "floor_divide": ("//", PRODUCT),
    "less": ("<", COMPARISON),
    "less_equal": ("≤", COMPARISON),
    "greater": (">", COMPARISON),
    "greater_equal": ("≥", COMPARISON),
    "equal": ("==", COMPARISON),
    "not_equal": ("≠", COMPARISON),
    "bitwise_and": ("&", COMPARISON),
    "bitwise_or": ("|", COMPARISON),
}


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def symbol(op: str) -> str:
    """The shortest way to mention an op."""
    return INFIX[op][0] if op in INFIX else op


def written(op: str, inputs: list[Term], options: dict[str, Any] | None = None) -> Term:
    """The op applied to its inputs, with only the brackets that are needed: `(a + b) × c`."""
    options = options or {}
    if len(inputs) == 2 and op in INFIX:
        sign, binding = INFIX[op]
        left, right = inputs
        groups_freely = op == "add" or (op == "multiply" and not set("/@") & set(right.text))
        right_text = right.within(binding if groups_freely else binding + 1)
        return Term(f"{left.within(max(binding, SUM))} {sign} {right_text}", binding)
    if len(inputs) == 2 and op == "power":
        exponent = inputs[1].text.replace("−", "-")
        if exponent.isascii() and exponent.removeprefix("-").isdigit():
            return Term(inputs[0].within(ATOM) + superscript(int(exponent)), POWER)
        return Term(f"{inputs[0].within(ATOM)}^{inputs[1].within(ATOM)}", POWER)
    if len(inputs) == 2 and op == "gate":
        return Term(f"{inputs[0].within(PRODUCT)} × ({inputs[1].within(SUM)} > 0)", PRODUCT)
    if len(inputs) == 1:
        (only,) = inputs
        if op == "negative":
            return Term(f"−{only.within(POWER)}", NEGATION)
        if op == "transpose" and options.get("axes") in (None, (1, 0)):
            return Term(f"{only.within(ATOM)}ᵀ", POWER)
        if op == "getitem" and "index" in options:
            return Term(f"{only.within(ATOM)}[{index_text(options['index'])}]")
    return called(op, inputs, options)


def called(op: str, inputs: list[Term], options: dict[str, Any] | None) -> Term:
    arguments = [term.text for term in inputs]
    if len(arguments) > MAX_ARGUMENTS:
        arguments = [*arguments[:2], "…", arguments[-1]]
    axis = options and options.get("axis")
    if isinstance(axis, tuple) and len(axis) == 1:
        (axis,) = axis
    if isinstance(axis, int | tuple):
        arguments.append(f"axis={axis}".replace("-", "−"))
    return Term(f"{op}({', '.join(arguments)})")


def index_text(index: Any) -> str:
    if isinstance(index, tuple):
        return ", ".join(map(index_text, index)) or "()"
    if isinstance(index, slice):
        ends = (index.start, index.stop) + (() if index.step is None else (index.step,))
        return ":".join("" if end is None else str(end) for end in ends)
    return str(index) if index is None or isinstance(index, int | np.integer) else "…"
