"""Answers that are gradients, which can be told what their mistake is."""

from collections.abc import Mapping
from typing import Any

from microtape.coursework.by_hand import check_gradients, true_gradient
from microtape.tracing.peeking import is_tensor, numbers_of


class Gradients:
    def __init__(self, y: Any, wrt: Any) -> None:
        self._y, self._is_one = y, not isinstance(wrt, Mapping)
        self._tensors = {"": wrt} if self._is_one else dict(wrt)
        if not (is_tensor(y) and not y.shape and all(map(is_tensor, self._tensors.values()))):
            raise TypeError(
                "gradients_of is a tensor of one number, and expected is then the tensors to "
                'differentiate by, as in Exercise({"dW": W}, gradients_of=(out * dout).sum()).'
            )
        gradients = {key: true_gradient(y, tensor) for key, tensor in self._tensors.items()}
        self.expected = gradients[""] if self._is_one else gradients

    def feedback(self, answer: Any, rtol: float) -> str | None:
        """None if the answer is not even numbers under the right keys."""
        answers = {"": answer} if self._is_one else answer
        if not isinstance(answers, Mapping):
            return None
        given = {tensor: numbers_of(answers.get(key)) for key, tensor in self._tensors.items()}
        if any(numbers is None for numbers in given.values()):
            return None
        findings = check_gradients({"the result": self._y}, given, rtol=rtol)
        return findings[0].message if findings else None
