"""Split a formula, as people type it, into numbers, variables, functions and signs."""

import difflib
import math
import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from microtape.cli.errors import UsageError

MAX_LENGTH = 500

CONSTANTS = {"pi": math.pi, "Pi": math.pi, "PI": math.pi, "π": math.pi, "e": math.e}
ONE_ARGUMENT = """
    sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh exp exp2 expm1 log log2
    log10 log1p sqrt cbrt square abs sign floor ceil round relu sigmoid softplus gelu detach
""".split()  # noqa: SIM905
TWO_ARGUMENTS = ["maximum", "minimum", "power", "hypot", "arctan2", "logaddexp"]
# Each way to write a function, in lower case, and its name in microtape.
FUNCTIONS = (
    {name: name for name in ONE_ARGUMENT + TWO_ARGUMENTS}
    | {f"a{name[3:]}": name for name in ONE_ARGUMENT + TWO_ARGUMENTS if name.startswith("arc")}
    | {"ln": "log", "max": "maximum", "min": "minimum", "pow": "power", "sgn": "sign"}
)
# Each way to write a sign, and its plain form.
SIGNS = (
    {sign: sign for sign in "+-*/^()[]{}|,"}
    | dict.fromkeys("−–—", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | {"÷": "/", "**": "^"}
)
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
LOWERED = str.maketrans(f"{RAISED}⁻", "0123456789-")
HINTS = {
    "\\": "Write it without LaTeX, as in sin(x)/2.",
    "!": "A factorial has no derivative.",
    "=": "Give one expression, not an equation.",
    "'": "Ask for derivatives with --order.",
    "°": "Angles are in radians; multiply degrees by pi/180.",
} | dict.fromkeys("<>", "In place of a comparison, use max, min, relu or sign.")

PIECE = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
       | (?P<raised>⁻?[{RAISED}]+)
       | (?:(?:np|numpy|math|mt|torch)\.)?(?P<word>[^\W\d{RAISED}][^\W{RAISED}]*)
       | (?P<sign>\*\*|\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: Literal["number", "variable", "function", "sign", "end"]
    text: str  # in its plain form: ^ for **, log for ln
    start: int
    end: int


def tokens_of(formula: str, variables: Collection[str]) -> list[Token]:
    if len(formula) > MAX_LENGTH:
        raise UsageError(
            f"The formula has {len(formula)} characters, and the limit is {MAX_LENGTH}. "
            "Build a longer one in Python, and give it to mt.draw."
        )
    tokens = [token for piece in PIECE.finditer(formula) for token in read(piece, variables)]
    return [*tokens, Token("end", "", len(formula), len(formula))]


def read(piece: re.Match[str], variables: Collection[str]) -> Iterator[Token]:
    text, place = piece[0], piece.span()
    if piece["number"]:
        yield Token("number", text.replace("−", "-"), *place)
    elif piece["raised"]:
        yield Token("sign", "^", place[0], place[0])
        yield Token("number", text.translate(LOWERED), *place)
    elif piece["word"]:
        yield from split_word(piece, variables)
    elif text == "√":
        yield Token("function", "sqrt", *place)
    elif text in SIGNS:
        yield Token("sign", SIGNS[text], *place)
    else:
        hint = HINTS.get(text, "Use numbers, variables, functions, brackets and + - * / ^.")
        raise UsageError(f"A formula cannot contain {text!r} (character {place[1]}). {hint}")


def split_word(piece: re.Match[str], variables: Collection[str]) -> Iterator[Token]:
    """One name, or several run together, as in `xy` and `xsinx`. The longest name wins."""
    formula, (start, stop) = piece.string, piece.span("word")
    is_called = formula[stop:].lstrip().startswith("(")
    while start < stop:
        ends = range(stop, start, -1)
        token = next(filter(None, (known(formula, start, end, variables) for end in ends)), None)
        # sine(x) is a slip, and must not be read as sin(e) times x.
        if token is None or (is_called and token.kind == "function" and token.end < stop):
            raise UsageError(why_unknown(piece["word"], is_called, variables))
        yield token
        start = token.end


def known(formula: str, start: int, end: int, variables: Collection[str]) -> Token | None:
    name = formula[start:end]
    if name in variables:
        return Token("variable", name, start, end)
    if name in CONSTANTS:
        return Token("number", repr(CONSTANTS[name]), start, end)
    if name.lower() in FUNCTIONS:
        return Token("function", FUNCTIONS[name.lower()], start, end)
    return None


def why_unknown(word: str, is_called: bool, variables: Collection[str]) -> str:
    if is_called and len(word) > 1:
        close = difflib.get_close_matches(word.lower(), FUNCTIONS, 1, cutoff=0.7)
        known_ones = ", ".join(ONE_ARGUMENT + TWO_ARGUMENTS)
        hint = f"Did you mean {close[0]}?" if close else f"The functions are {known_ones}."
        return f"There is no function {word}. {hint}"
    stem = word.rstrip("0123456789")
    if stem in variables or stem.lower() in FUNCTIONS:
        digits = word.removeprefix(stem)
        return f"{word} is unclear. Put a sign or a bracket between {stem} and {digits}."
    alike = [name for name in variables if name.lower() == word.lower()]
    hint = f"Did you mean {alike[0]}?" if alike else f"Give it one, as in --at {word}=1.5."
    return f"{word} has no value. {hint}"


def check_variable_name(name: str) -> None:
    piece = PIECE.fullmatch(name)
    if piece is None or piece["word"] != name:
        raise UsageError(f"{name!r} cannot name a variable. Use a name such as x, w1 or θ.")
    if name in FUNCTIONS:
        raise UsageError(f"{name} is a function, so it cannot name a variable too.")
