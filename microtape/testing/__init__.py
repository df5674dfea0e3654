"""Checking derivatives of any order, against finite differences or against formulas.

A check returns True, or raises an AssertionError that names the input, the order and the worst
element. It computes in float64 or complex128, and leaves every `.grad` and all random state alone.
"""

from microtape.testing.differences import gradcheck
from microtape.testing.formulas import check_nth_order_binary, check_nth_order_unary

__all__ = ["check_nth_order_binary", "check_nth_order_unary", "gradcheck"]
