"""Trying an answer on each case, and finding the mistake that explains its results."""

import copy
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from microtape.exercises.blanks import comes_from_blank, filled_in, noticing_blanks
from microtape.exercises.difference import difference
from microtape.exercises.gradients import Gradients
from microtape.exercises.verdict import Verdict

Cases = Callable[[np.random.Generator], Iterable[tuple] | Mapping[str, tuple]]


class Exercise:
    """A question with a known result. Students replace `...` with an answer, and `check` it.

    - `expected`: a number, array, tensor or text, or a list, tuple or dict of them. Numbers agree
      within `rtol` and `atol`, and shapes exactly. Feedback names the key of a dict that is wrong.
    - `cases`: for an answer that is code, a function that takes a seeded NumPy generator and
      returns tuples of arguments, in a list or in a dict by description. The answer must be right
      for them all. `expected` may then be a reference: a function of the same arguments.
    - `trial`: a function that takes the answer and a case's arguments, tries the answer out, and
      returns the result. Without one, the answer is called with the arguments.
    - `mistakes`: hints, each with what calls for it. That is a wrong result (a dict may leave keys
      out), the class of an exception, or a function. With `cases`, the function is a wrong
      reference, which the answer must match in every case. Without, it recognises a result.
    - `gradients_of`: a result of one number, for an answer that is its gradient. `expected` is then
      the tensor to differentiate by, or a dict of them, and `mt.check_gradients` gives feedback.
    - `hint`: for any other wrong answer.
    - `solution`: code to show on request.

    >>> square = mt.exercises.Exercise(
    ...     lambda x: x**2,
    ...     cases=lambda rng: [(x,) for x in rng.normal(size=5)],
    ...     mistakes={"That is the slope.": lambda x: 2 * x},
    ... )
    >>> square.check(lambda x: x + x)
    ✗ Not yet. That is the slope.
    """

    _cases: Cases | None = None
    _gradients: Gradients | None = None

    def __init__(
        self,
        expected: Any,
        *,
        cases: Cases | None = None,
        trial: Callable[..., Any] | None = None,
        mistakes: Mapping[str, Any] | None = None,
        gradients_of: Any = None,
        hint: str = "",
        solution: str = "",
        rtol: float = 1e-5,
        atol: float = 1e-8,
    ) -> None:
        mistakes = {} if mistakes is None else mistakes
        if (callable(expected) and cases is None) or not (trial is None or callable(trial)):
            raise TypeError(
                "An Exercise needs a way to try code. Give the result that you expect and a "
                "function that gets it from the answer, Exercise(9, trial=lambda f: f(3)), or a "
                "reference and its arguments, Exercise(abs, cases=lambda rng: [(-2,), (3,)])."
            )
        if not isinstance(mistakes, Mapping) or not all(isinstance(key, str) for key in mistakes):
            raise TypeError('mistakes is a dict by hint, as in {"That is the value.": 9}.')
        if not isinstance(hint, str) or not isinstance(solution, str):
            raise TypeError("The hint and the solution of an Exercise must be text.")
        self._gradients = None if gradients_of is None else Gradients(gradients_of, expected)
        expected = self._gradients.expected if self._gradients else expected
        self._expected, self._trial, self._mistakes = expected, trial, dict(mistakes)
        self._hint, self._solution = hint, textwrap.dedent(solution).strip()
        self._rtol, self._atol = float(rtol), float(atol)
        self._cases = cases
        wanted = self._expected_results()
        for text, mistake in mistakes.items():
            if cases is not None and callable(mistake) and not isinstance(mistake, type):
                self._refuse_if_no_mistake(text, self._outcomes(mistake), wanted)
            elif not callable(mistake):
                self._refuse_if_no_mistake(text, [mistake] * len(wanted), wanted)

    def check(self, answer: Any) -> Verdict:
        """Judge an answer. An error in the student's code is reported, not raised."""
        return Verdict(*self._judge(answer), self._solution)

    def _judge(self, answer: Any) -> tuple[bool | None, str]:
        results = self._outcomes(lambda *arguments: self._try(answer, arguments))
        if any(isinstance(got, Exception) and comes_from_blank(got, answer) for got in results):
            return None, "Replace `...` with your answer, and run the cell again."
        remarks = [
            describe(got, answer) if isinstance(got, Exception) else self._difference(got, want)
            for got, want in zip(results, self._expected_results(), strict=True)
        ]
        failed = [index for index, remark in enumerate(remarks) if remark is not None]
        if not failed:
            return True, ""
        first, remark = results[failed[0]], remarks[failed[0]]
        fitting = (
            hint for hint, mistake in self._mistakes.items() if self._fits(mistake, first, results)
        )
        hint, where = next(fitting, None), self._locate(failed)
        if isinstance(first, Exception):
            return False, f"{sentences(where, remark)}\n{hint or self._hint}".strip()
        remark = (self._gradients and self._gradients.feedback(first, self._rtol)) or remark
        return False, hint or sentences(where, remark, self._hint)

    def _try(self, answer: Any, arguments: tuple) -> Any:
        answer = noticing_blanks(filled_in(answer))
        if self._trial is not None:
            return filled_in(self._trial(answer, *arguments))
        return answer if self._cases is None else filled_in(answer(*arguments))

    def _draw_cases(self) -> list[tuple[str, tuple]]:
        """Descriptions and arguments: the same each time, but new, since code may change them."""
        if self._cases is None:
            return [("", ())]
        drawn = self._cases(np.random.default_rng(0)) if callable(self._cases) else None
        cases = []
        if isinstance(drawn, Iterable):
            cases = list(drawn.items() if isinstance(drawn, Mapping) else (("", c) for c in drawn))
        if not cases or not all(isinstance(arguments, tuple) for _, arguments in cases):
            raise TypeError(
                "cases is a function that returns one or more tuples of arguments, as in "
                "cases=lambda rng: [(x,) for x in rng.normal(size=5)]."
            )
        return [(description, copy_arrays(arguments)) for description, arguments in cases]

    def _expected_results(self) -> list[Any]:
        reference = self._expected if callable(self._expected) else lambda *_: self._expected
        return [reference(*arguments) for _, arguments in self._draw_cases()]

    def _outcomes(self, program: Callable[..., Any]) -> list[Any]:
        """For each case, what the program returned or raised."""
        outcomes = []
        for _, arguments in self._draw_cases():
            try:
                outcomes.append(program(*arguments))
            except Exception as error:
                outcomes.append(error)
        return outcomes

    def _locate(self, failed: list[int]) -> str:
        """Where the answer fails, unless that is everywhere."""
        cases = self._draw_cases()
        if len(failed) == len(cases):
            return ""
        if description := cases[failed[0]][0]:
            return f"It fails for {description}."
        return f"It is right in {len(cases) - len(failed)} of {len(cases)} trials."

    def _fits(self, mistake: Any, first_wrong: Any, results: list[Any]) -> bool:
        if isinstance(mistake, type):
            return isinstance(first_wrong, mistake)
        if not callable(mistake):
            return self._agree(first_wrong, mistake)
        if self._cases is not None:
            return all(map(self._agree, results, self._outcomes(mistake)))
        try:
            return not isinstance(first_wrong, Exception) and bool(mistake(first_wrong))
        except Exception:  # written for one mistake, it need not cope with all others
            return False

    def _agree(self, got: Any, want: Any) -> bool:
        if isinstance(got, Exception) or isinstance(want, Exception):
            return type(got) is type(want) and str(got) == str(want)
        return self._difference(got, want) is None

    def _difference(self, got: Any, want: Any) -> str | None:
        return difference(got, want, self._rtol, self._atol)

    def _refuse_if_no_mistake(self, hint: str, outcomes: list[Any], wanted: list[Any]) -> None:
        for outcome, want in zip(outcomes, wanted, strict=True):
            are_dicts = isinstance(outcome, Mapping) and isinstance(want, Mapping)
            if are_dicts and (strays := [key for key in outcome if key not in want]):
                raise ValueError(
                    f"The mistake for the hint {hint!r} has the key {strays[0]!r}, but the "
                    f"expected result has only {', '.join(map(repr, want))}."
                )
        if all(map(self._agree, wanted, outcomes)):
            raise ValueError(
                f"The mistake for the hint {hint!r} gives the expected result. "
                "Choose numbers that tell the two apart."
            )


def copy_arrays(arguments: tuple) -> tuple:
    """A case may hand out the same list or array on every draw."""
    return tuple(
        copy.copy(argument) if isinstance(argument, np.ndarray | list | dict) else argument
        for argument in arguments
    )


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def describe(error: Exception, answer: Any) -> str:
    file = answer.__code__.co_filename if isinstance(answer, FunctionType) else None
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if frame.filename == file and frame.line]
    culprit = f"The line `{lines[-1]}`" if lines else "Trying your answer"
    report = f"{culprit} raised {type(error).__name__}: {error}"
    if type(error) is NameError:
        report += ". If an earlier cell defines it, run that cell."
    return report
