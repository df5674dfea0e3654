"""Every row of the table again, with complex inputs: it is right, or it refuses by name."""

import contextlib
import dataclasses

import numpy as np
import pytest

import microtape as mt
from microtape._engine import Op
from microtape.ops.registry import PRIMITIVES, primitive
from tests.helpers import leaf
from tests.ops import checkers
from tests.ops.table import X, all_cases, case

# Their rules take ways of their own for complex numbers, which 0-d and empty inputs must pass too.
WITH_EDGES = ("abs", "angle", "sign", "imag", "std", "fft.irfft", "linalg.eigh", "linalg.svd")
ARBITRARY = "depends on the phase of the extra singular vectors"


def names_without_aliases():
    rows = [row for row in reversed(all_cases()) if row.inputs]
    return sorted({row.function if row.by_name else row.name: row.name for row in rows}.values())


@pytest.mark.parametrize("name", dict.fromkeys(names_without_aliases()))
def test_rows(name):
    rows = [row for row in all_cases() if row.name == name and row.inputs]
    for place, row in enumerate(rows):
        for number, variant in enumerate(row.complex_variants()[: 1 if place else None]):
            if checkers.refuses(variant):
                continue
            if variant.slope == "zero" and name == "sign":  # z / |z| turns
                variant = dataclasses.replace(variant, slope="smooth")
            try:
                check(variant, orders_for(name, place, number))
            except np.linalg.LinAlgError as error:
                assert ARBITRARY in str(error) and name == "linalg.svd"
            except Exception as error:
                error.add_note(f"In {variant}, with complex inputs {variant.complex_inputs}.")
                raise


def orders_for(name, place, number):
    """An op's first row goes furthest. Some ops have other rules for their later rows."""
    if place == 0:
        return 2 if number else 3
    return 2 if name in ("linalg.svd", "linalg.eigh", "linalg.det", "linalg.norm") else 1


def check(row, orders):
    checkers.check_values(row)
    for order in range(1, orders + 1) if row.slope != "none" else ():
        checkers.check_gradients(row, order)
    if orders > 1:
        checkers.check_tangents(row, twice=orders == 3)
    if orders == 3:
        checkers.check_views(row)
        checkers.check_float32(row)
    if orders == 3 and row.name in WITH_EDGES:
        checkers.check_edges(row)


def test_every_op_that_takes_complex_numbers_meets_them_in_a_row():
    waiting = {name for name, op in PRIMITIVES.items() if op.on_complex is not None}
    firsts = {row.name: row for row in reversed(all_cases())}
    for row in [*firsts.values(), *(r for r in all_cases() if r.name.startswith("linalg"))]:
        for variant in row.complex_variants()[:1] + [row] * row.name.startswith("fft"):
            with mt.record() as tape, contextlib.suppress(TypeError, np.linalg.LinAlgError):
                variant.run(variant.function, [leaf(array) for array in variant.draw()])
                if row.slope != "none":
                    checkers.differentiate(variant, variant.draw(), 1)
            for node in (entry.node for entry in tape._entries if entry.escape is None):
                if any(each.dtype.kind == "c" for each in (node, *node.inputs)):
                    waiting.discard(node.op.name)
    assert waiting == set()


@pytest.mark.parametrize(
    "name",
    ["max", "argmin", "sort", "unique", "floor", "cbrt", "relu", "softmax", "fft.rfft"],
)
def test_an_op_with_no_complex_meaning_refuses_by_name(name):
    with pytest.raises(
        TypeError, match=f"^{name.removeprefix('fft.')} .*real numbers only.*z.real"
    ):
        checkers.look_up(mt, name)(leaf([1j, 2]))


def test_a_new_op_refuses_complex_inputs_and_results_until_it_is_declared(monkeypatch):
    monkeypatch.setattr("microtape.ops.registry.PRIMITIVES", {})
    root = primitive("root", np.emath.sqrt, lambda g, out, x: g / (2 * out))
    assert isinstance(root, Op) and root(leaf(4.0)).item() == 2
    for x in (4j, -4.0):
        with pytest.raises(TypeError, match=r"^root .*real numbers only"):
            root(leaf(x))


def test_the_checkers_see_a_missing_conjugate():
    square = mt.op("square", np.square, lambda g, out, z: g * 2 * z)
    (row,) = case("square", X(3), call=square, reference=np.square).complex_variants()
    check(row, 2)
    square.on_complex = "direct"
    with pytest.raises(AssertionError):
        checkers.check_gradients(row, 1)
