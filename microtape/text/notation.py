"""Write one op as mathematics. An op that has no notation here is written as a call."""

from typing import Any, NamedTuple

import numpy as np

from microtape.text.numbers import number, superscript
from microtape.tracing.model import Op

# How tightly each form binds, for leaving out the brackets that are not needed.
COMPARISON, SUM, PRODUCT, NEGATION, POWER, ATOM = range(6)
MAX_ARGUMENTS = 4

BINDINGS = dict.fromkeys("+−", SUM) | dict.fromkeys(["×", "/", "@", "//"], PRODUCT)
SPELLED = ("^", "ᵀ", "[]", "× (> 0)", "Σ")  # the notations that are more than a sign
MISREAD_AFTER = {"@": "×/", "×": "@"}  # `r × h @ U` needs brackets, as does `a @ A × b`
MAX_NAME = 40


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def number_term(x: Any, digits: int = 4) -> Term:
    text = number(x, digits)
    return Term(text, NEGATION if text.startswith("−") else ATOM)


def shortened(name: str, limit: int = MAX_NAME) -> str:
    half = limit // 2
    return name if len(name) <= limit else f"{name[: half - 1]}…{name[-half:]}"


def symbol(op: Op) -> str:
    """The shortest way to mention an op."""
    return op.notation if op.notation and op.notation not in SPELLED else shortened(op.name)


def written(op: Op, inputs: list[Term], options: dict[str, Any] | None = None) -> Term:
    """The op applied to its inputs, with only the brackets that are needed: `(a + b) × c`."""
    if op.role == "identity":
        return inputs[0]
    if options and "unknown_operand" in options:  # a constant that the source did not keep
        inputs = [*inputs, Term("…")][:: 1 if options["unknown_operand"] else -1]
    match op.notation, inputs:
        case "^", [base, exponent]:
            digits = exponent.text.replace("−", "-")
            if digits.isascii() and digits.removeprefix("-").isdigit():
                return Term(base.within(ATOM) + superscript(int(digits)), POWER)
            return Term(f"{base.within(ATOM)}^{exponent.within(ATOM)}", POWER)
        case "× (> 0)", [value, gate]:
            return Term(f"{value.within(PRODUCT)} × ({gate.within(SUM)} > 0)", PRODUCT)
        case str(sign), [left, right]:
            binding = BINDINGS.get(sign, COMPARISON)
            groups_freely = sign == "+" or (sign == "×" and not set("/@") & set(right.text))
            right_text = right.within(binding if groups_freely else binding + 1)
            is_mixed = set(MISREAD_AFTER.get(sign, "")) & set(left.text)
            left_text = left.within(NEGATION if is_mixed else max(binding, SUM))
            return Term(f"{left_text} {sign} {right_text}", binding)
        case "−", [only]:
            return Term(f"−{only.within(POWER)}", NEGATION)
        case "ᵀ", [only] if swaps_last_axes(options or {}):
            return Term(f"{only.within(ATOM)}ᵀ", POWER)
        case "Σ", [only]:  # it undoes a broadcast
            return called("sum", [only], options)
        case "[]", [only] if options:
            return Term(f"{only.within(ATOM)}[{index_text(options['index'])}]")
    if op.role == "join":  # its inputs are one argument
        inputs = [Term(f"[{', '.join(abridged(inputs))}]")]
    return called(shortened(op.name), inputs, options)


def swaps_last_axes(options: dict[str, Any]) -> bool:
    return options.get("axes") in (None, (1, 0), (-2, -1), (-1, -2))


def abridged(inputs: list[Term]) -> list[str]:
    texts = [term.text for term in inputs]
    return texts if len(texts) <= MAX_ARGUMENTS else [*texts[:2], "…", texts[-1]]


def called(name: str, inputs: list[Term], options: dict[str, Any] | None = None) -> Term:
    arguments = abridged(inputs)
    axis = options and options.get("axis")
    if isinstance(axis, tuple) and len(axis) == 1:
        (axis,) = axis
    if isinstance(axis, int | tuple):
        arguments.append(f"axis={axis}".replace("-", "−"))
    return Term(f"{name}({', '.join(arguments)})")


def index_text(index: Any) -> str:
    if isinstance(index, tuple):
        parts = list(map(index_text, index))
        return "…" if set(parts) == {"…"} else ", ".join(parts) or "()"
    if isinstance(index, slice):
        ends = (index.start, index.stop) + (() if index.step is None else (index.step,))
        return ":".join("" if end is None else str(end) for end in ends)
    return str(index) if index is None or isinstance(index, int | np.integer) else "…"
