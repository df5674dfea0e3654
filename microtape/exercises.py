"""Exercises that check themselves in a notebook, and answer a likely mistake with its own hint.

>>> slope = mt.exercises.Exercise(6, mistakes={"That is the value, not the slope.": 9})
>>> slope.check(9)
✗ Not yet. That is the value, not the slope.
>>> slope.check(6)
✓ Correct.
"""

import functools
import html
import re
import textwrap
import traceback
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from microtape._engine import Tensor

__all__ = ["Exercise", "Verdict"]

HEADINGS = {True: "✓ Correct.", False: "✗ Not yet.", None: "○ Not answered yet."}
COLOURS = {
    True: "var(--jp-success-color1, #2e7d32)",
    False: "var(--jp-warn-color1, #b45309)",
    None: "var(--jp-border-color1, #94a3b8)",
}


class Verdict:
    """What `Exercise.check` found. It shows itself in a notebook, and is true only if correct.

    `correct` is True, False, or None if there is no answer yet. `message` is the feedback.
    """

    def __init__(self, correct: bool | None, message: str, solution: str) -> None:
        self.correct = correct
        self.message = message
        self._solution = solution

    def __bool__(self) -> bool:
        return self.correct is True

    def __repr__(self) -> str:
        return f"{HEADINGS[self.correct]} {self.message}".rstrip()

    def _repr_html_(self) -> str:
        message = re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(self.message))
        content = (
            f'<div style="white-space: pre-wrap"><b>{HEADINGS[self.correct]}</b> {message}</div>'
        )
        if self._solution:
            content += (
                '<details><summary style="cursor: pointer">Show a solution</summary>'
                f'<pre style="margin: 0.5em 1em">{html.escape(self._solution)}</pre></details>'
            )
        style = (
            f"border-left: 4px solid {COLOURS[self.correct]}; padding: 0.3em 0.8em; "
            "line-height: 1.7"
        )
        # The classes keep MathJax from reading the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{content}</div>'


class Exercise:
    """A question with a known result. Students replace `...` with an answer, and `check` it.

    - `expected`: a number, array, tensor or text, or a list, tuple or dict of them. Numbers agree
      within `rtol` and `atol`, and shapes exactly. Feedback names the key of a dict that is wrong.
    - `trial`: for an answer that is code, a function that tries it out and returns the result.
    - `mistakes`: hints, each with the result that calls for it. That is a wrong result (a dict
      may leave keys out), a function that recognises one, or the class of an exception.
    - `hint`: for any other wrong answer.
    - `solution`: code to show on request.

    >>> square = mt.exercises.Exercise(
    ...     {"f(2)": 4, "f(3)": 9}, trial=lambda f: {"f(2)": f(2), "f(3)": f(3)}
    ... )
    >>> square.check(lambda x: 2 * x)
    ✗ Not yet. Check f(3).
    """

    def __init__(
        self,
        expected: Any,
        *,
        trial: Callable[[Any], Any] | None = None,
        mistakes: Mapping[str, Any] | None = None,
        hint: str = "",
        solution: str = "",
        rtol: float = 1e-5,
        atol: float = 1e-8,
    ) -> None:
        mistakes = {} if mistakes is None else mistakes
        if callable(expected) or not (trial is None or callable(trial)):
            raise TypeError(
                "An Exercise compares results, not functions. Give the result that you expect, and "
                "a function that gets it from the answer: Exercise(9, trial=lambda f: f(3))."
            )
        if not isinstance(mistakes, Mapping) or not all(isinstance(key, str) for key in mistakes):
            raise TypeError('mistakes is a dict by hint, as in {"That is the value.": 9}.')
        if not isinstance(hint, str) or not isinstance(solution, str):
            raise TypeError("The hint and the solution of an Exercise must be text.")
        self._expected, self._trial, self._mistakes = expected, trial, dict(mistakes)
        self._hint, self._solution = hint, textwrap.dedent(solution).strip()
        self._rtol, self._atol = float(rtol), float(atol)
        for text, mistake in mistakes.items():
            are_dicts = isinstance(mistake, Mapping) and isinstance(expected, Mapping)
            if are_dicts and (strays := [key for key in mistake if key not in expected]):
                raise ValueError(
                    f"The mistake for the hint {text!r} has the key {strays[0]!r}, but the "
                    f"expected result has only {', '.join(map(repr, expected))}."
                )
            if not callable(mistake) and self._difference(expected, mistake) is None:
                raise ValueError(
                    f"The mistake for the hint {text!r} gives the expected result. "
                    "Choose numbers that tell the two apart."
                )

    def check(self, answer: Any) -> Verdict:
        """Judge an answer. An error in the student's code is reported, not raised."""
        return Verdict(*self._judge(answer), self._solution)

    def _judge(self, answer: Any) -> tuple[bool | None, str]:
        try:
            result = filled_in(answer)
            if self._trial is not None:
                result = filled_in(self._trial(noticing_blanks(answer)))
        except Exception as error:
            if comes_from_blank(error):
                return None, "Replace `...` with your answer, and run the cell again."
            return (
                False,
                f"{describe(error, answer)}\n{self._hint_for(error) or self._hint}".strip(),
            )
        difference = self._difference(result, self._expected)
        if difference is None:
            return True, ""
        return False, self._hint_for(result) or f"{difference} {self._hint}".strip()

    def _hint_for(self, result: Any) -> str | None:
        return next(
            (hint for hint, mistake in self._mistakes.items() if self._fits(result, mistake)), None
        )

    def _fits(self, result: Any, mistake: Any) -> bool:
        if isinstance(mistake, type):
            return isinstance(result, mistake)
        if isinstance(result, Exception):
            return False
        if not callable(mistake):
            return self._difference(result, mistake) is None
        try:
            return bool(mistake(result))
        except Exception:  # written for one mistake, it need not cope with all others
            return False

    def _difference(self, got: Any, want: Any) -> str | None:
        """None if the two agree. Otherwise a remark, maybe empty, that gives no value away."""
        if got is None and want is not None:
            return "Got None. Is a `return` missing, or was a gradient not kept?"
        if isinstance(want, Mapping):
            if not isinstance(got, Mapping) or not want.keys() <= got.keys():
                return f"Expected a dict with the keys {', '.join(map(repr, want))}."
            for key in want:
                if (remark := self._difference(got[key], want[key])) is not None:
                    return f"Check {key}. {remark}".strip()
            return None
        got_numbers, want_numbers = numbers_of(got), numbers_of(want)
        if got_numbers is not None and want_numbers is not None:
            return self._numeric_difference(got_numbers, want_numbers)
        if isinstance(want, list | tuple) and isinstance(got, list | tuple):
            if len(got) != len(want):
                return f"Expected {len(want)} items, but got {len(got)}."
            remarks = map(self._difference, got, want)
            return next((remark for remark in remarks if remark is not None), None)
        if want_numbers is not None:
            return f"Expected numbers, but got {type(got).__name__}."
        return None if got_numbers is None and np.array_equal(got == want, True) else ""

    def _numeric_difference(self, got: np.ndarray, want: np.ndarray) -> str | None:
        if got.shape != want.shape:
            wanted, given = (f"shape {x.shape}" if x.ndim else "one number" for x in (want, got))
            return f"Expected {wanted}, but got {given}."
        if np.allclose(got, want, self._rtol, self._atol, equal_nan=True):
            return None
        if np.allclose(-got, want, self._rtol, self._atol):
            return "The sign is wrong."
        if np.isfinite(want).all() and not np.isfinite(got).all():
            return "Got NaN or infinity."
        return ""


class Blank(Exception):
    """The answer still has a `...` in it."""


def filled_in(value: Any) -> Any:
    if value is ...:
        raise Blank
    if isinstance(value, list | tuple | set | dict):
        for item in value.values() if isinstance(value, dict) else value:
            filled_in(item)
    return value


def noticing_blanks(answer: Any) -> Any:
    """A function that returns `...` must stop the trial before that goes on to use the result."""
    if not isinstance(answer, FunctionType):
        return answer
    return functools.wraps(answer)(lambda *args, **options: filled_in(answer(*args, **options)))


def comes_from_blank(error: Exception) -> bool:
    """Python names the type of `...` when code computes with it, as in `2 * ...`."""
    misused = isinstance(error, TypeError | AttributeError) and "ellipsis" in str(error)
    return misused or isinstance(error, Blank)


def describe(error: Exception, answer: Any) -> str:
    file = answer.__code__.co_filename if isinstance(answer, FunctionType) else None
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if frame.filename == file and frame.line]
    culprit = f"The line `{lines[-1]}`" if lines else "Trying your answer"
    return f"{culprit} raised {type(error).__name__}: {error}"


def numbers_of(value: Any) -> np.ndarray | None:
    """The value as an array of floats, or None if it is anything else."""
    if isinstance(value, list | tuple):
        rows = [row for row in map(numbers_of, value) if row is not None]
        is_regular = len(rows) == len(value) and len({row.shape for row in rows}) <= 1
        return np.array(rows) if is_regular else None
    # `numpy()` would make `diagnose` report that the value had left its graph.
    array = np.asarray(value._node.value if isinstance(value, Tensor) else value)
    return array.astype(float) if array.dtype.kind in "biuf" else None
