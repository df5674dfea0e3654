"""How a result differs from the expected one, whichever form its numbers come in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtape.tracing.peeking import numbers_of


def difference(got: Any, want: Any, rtol: float, atol: float) -> str | None:
    """None if the two agree. Otherwise a remark, maybe empty, that gives no value away."""
    if got is None and want is not None:
        return "Got None. Is a `return` missing, or was a gradient not kept?"
    if isinstance(want, Mapping):
        if not isinstance(got, Mapping) or not want.keys() <= got.keys():
            return f"Expected a dict with the keys {', '.join(map(repr, want))}."
        for key in want:
            if (remark := difference(got[key], want[key], rtol, atol)) is not None:
                return f"Check {key}. {remark}".strip()
        return None
    got_numbers, want_numbers = numbers_of(got), numbers_of(want)
    if got_numbers is not None and want_numbers is not None:
        return numeric_difference(got_numbers, want_numbers, rtol, atol)
    if isinstance(want, list | tuple) and isinstance(got, list | tuple):
        if len(got) != len(want):
            return f"Expected {len(want)} items, but got {len(got)}."
        remarks = (difference(*pair, rtol, atol) for pair in zip(got, want, strict=True))
        return next((remark for remark in remarks if remark is not None), None)
    if want_numbers is not None:
        return f"Expected numbers, but got {type(got).__name__}."
    return None if got_numbers is None and np.array_equal(got == want, True) else ""


def numeric_difference(got: np.ndarray, want: np.ndarray, rtol: float, atol: float) -> str | None:
    if got.shape != want.shape:
        wanted, given = (f"shape {x.shape}" if x.ndim else "one number" for x in (want, got))
        return f"Expected {wanted}, but got {given}."
    if np.allclose(got, want, rtol, atol, equal_nan=True):
        return None
    if np.allclose(-got, want, rtol, atol):
        return "The sign is wrong."
    if np.isfinite(want).all() and not np.isfinite(got).all():
        return "Got NaN or infinity."
    return ""
