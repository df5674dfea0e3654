"""What must hold for every row of the table. Each checker raises AssertionError if it does not."""

import contextlib
import re
import warnings
from unittest import mock

import numpy as np

import microtape as mt
from microtape.functional import forward
from tests.helpers import leaf
from tests.ops.table import look_up

STEP = 1e-6
REFUSAL = (
    r"^\w+ (cannot take .*: it )?is for real numbers only"
    "|imaginary parts would be lost|cannot store complex"
)


def numbers(result):
    return result.numpy() if isinstance(result, mt.Tensor) else np.asarray(result)


def spellings(case):
    """Every way to make the call: `mt.f`, and `np.f` and `t.f` where NumPy has them."""
    yield case.function
    if not case.by_name or not case.inputs:
        return
    through_numpy = look_up(np, case.name)
    if isinstance(through_numpy, np.ufunc) or hasattr(through_numpy, "__wrapped__"):
        # NumPy asks only some arguments whether they are tensors; the first is always among them.
        first = case.args[0][0] if isinstance(case.args[0], list) else case.args[0]
        if first is case.inputs[0] or isinstance(through_numpy, np.ufunc):
            yield through_numpy
    in_place = case.name == "sort"
    is_method = callable(getattr(np.ndarray, case.name, None))
    if is_method and case.args[0] is case.inputs[0] and not in_place:
        yield lambda first, *rest, **options: getattr(first, case.name)(*rest, **options)


def refuses(case):
    """Whether it refuses its complex inputs, in the usual words."""
    try:
        case.run(case.function, [leaf(array) for array in case.draw()])
    except TypeError as error:
        assert re.search(REFUSAL, str(error)), error
        return True
    return False


def in_precision(arrays, dtype):
    """The arrays in this float type, or in the complex type that has parts of it."""
    return [a.astype(np.result_type(dtype, 1j) if np.iscomplexobj(a) else dtype) for a in arrays]


def check_values(case, dtype=np.float64):
    """Shape, dtype and numbers are NumPy's, however the call is spelled."""
    arrays = in_precision(case.draw(), dtype)
    wanted = [np.asarray(each) for each in case.run(case.reference, arrays)]
    tolerance = 1e-11 if dtype == np.float64 else 2e-4
    for function in spellings(case):
        inputs = [leaf(array) for array in arrays]
        results = case.run(function, inputs)
        assert len(results) == len(wanted)
        for result, want in zip(results, wanted, strict=True):
            got = numbers(result)
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, tolerance, tolerance / 100, equal_nan=False)
            assert not any(result is each for each in inputs), "it returned its own argument"
            tracked = case.slope != "none" and got.dtype.kind in "fc"
            assert getattr(result, "requires_grad", False) == tracked


def check_views(case):
    """Item assignment is refused exactly where it would have changed NumPy's input too."""
    arrays = case.draw()
    results = case.run(case.function, [mt.tensor(array) for array in arrays])
    for result, want in zip(results, case.run(case.reference, arrays), strict=True):
        if isinstance(result, mt.Tensor) and result.ndim and result.size:
            try:
                result[...] = 0
                refused = False
            except RuntimeError:
                refused = True
            assert refused == any(np.shares_memory(want, array) for array in arrays)


def loss_of(results):
    """A cubic in the results, so that rules meet an incoming gradient that itself varies."""
    total = 0.0
    parts = [p for r in results for p in ((r.real, r.imag) if r.dtype.kind == "c" else (r,))]
    for position, result in enumerate(parts):
        if result.dtype.kind == "f":
            rng = np.random.default_rng(position)
            a, b, c = rng.uniform(0.5, 1.5, (3, *result.shape)).astype(result.dtype)
            total = total + (result * (a + result * (b / 4 + result * c / 16))).sum()
    return total


def along(gradient, rng):
    """The slope along a random direction."""
    if gradient.dtype.kind == "c":
        return along(gradient.real, rng) + along(gradient.imag, rng)
    return (gradient * rng.uniform(0.5, 1.5, gradient.shape).astype(gradient.dtype)).sum()


def differentiate(case, arrays, order, create_graph=True):
    """The loss, differentiated `order - 1` times along random directions, and its gradients."""
    inputs = [leaf(array) for array in arrays]
    value = loss_of(case.run(case.function, inputs))
    for lower in range(1, order):
        rng = np.random.default_rng(lower)
        gradients = mt.grad(value, inputs, create_graph=True)
        value = sum(along(g, rng) for g in gradients)
    return value, mt.grad(value, inputs, create_graph=create_graph)


def check_gradients(case, order):
    """Against central differences: of NumPy's function at order 1, and then of the order below."""
    rng, arrays = case.rng(), case.draw()
    value, recorded = differentiate(case, arrays, order)
    _, plain = differentiate(case, arrays, order, create_graph=False)

    def moved(position, change):
        inputs = [np.asarray(a + change) if i == position else a for i, a in enumerate(arrays)]
        if order == 1:
            return loss_of([np.asarray(each) for each in case.run(case.reference, inputs)])
        return differentiate(case, inputs, order, create_graph=False)[0].item()

    for position, array in enumerate(arrays):
        gradient = recorded[position].numpy()
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        scale = np.abs(gradient).sum()
        np.testing.assert_allclose(
            plain[position].numpy(), gradient, 1e-9, 1e-12 * (1 + scale), equal_nan=False
        )
        if case.slope == "zero":
            assert not gradient.any()
            continue
        direction = rng.uniform(0.5, 1.5, array.shape) * rng.choice([-1, 1], array.shape)
        if np.iscomplexobj(array):
            direction = direction * np.exp(1j * rng.uniform(0, np.pi, array.shape))
        change = STEP * direction
        measured = (moved(position, change) - moved(position, -change)) / (2 * STEP)
        claimed = (gradient.conj() * direction).sum().real
        allowed = 1e-6 * scale + 1e-7 * (1 + abs(value.item()))
        assert abs(claimed - measured) <= allowed, (order, position, claimed, measured)


def check_tangents(case, twice=True):
    """Against central differences of NumPy's function, and then against two backward passes."""
    if case.slope == "none" or not case.inputs:
        return
    rng, arrays = case.rng(), case.draw()
    directions = [random_like(array, rng) for array in arrays]

    def results(inputs):
        return [each for each in case.run(case.function, inputs) if each.dtype.kind in "fc"]

    def moved(step):
        inputs = [np.asarray(a + step * v) for a, v in zip(arrays, directions, strict=True)]
        found = map(np.asarray, case.run(case.reference, inputs))
        return [each for each in found if each.dtype.kind in "fc"]

    with only_travelling_tangents(case):
        tangents = mt.functional.jvp(results)(arrays, directions)
    step = STEP * (case.slope != "zero")
    for tangent, after, before in zip(tangents, moved(step), moved(-step), strict=True):
        measured = (after - before) / (2 * STEP)
        assert (tangent.shape, tangent.dtype) == (after.shape, after.dtype)
        scale = 1 + np.abs(measured).max(initial=0) + np.abs(after).max(initial=0)
        np.testing.assert_allclose(tangent.numpy(), measured, 0, 1e-6 * scale, equal_nan=False)
    if twice and tangents:

        def slope(inputs):
            return mt.functional.jvp(lambda x: loss_of(results(x)))(inputs, directions)

        with only_travelling_tangents(case):
            bend = mt.functional.jvp(slope)(arrays, directions).item()
        products = mt.functional.hvp(lambda x: loss_of(results(x)))(arrays, directions)
        terms = [(h.numpy().conj() * v).real for h, v in zip(products, directions, strict=True)]
        scale = 1 + sum(np.abs(term).sum() for term in terms)
        assert abs(bend - sum(term.sum() for term in terms)) <= 1e-9 * scale


def random_like(array, rng):
    real, imaginary = rng.uniform(0.5, 1.5, (2, *array.shape)) * rng.choice([-1, 1], array.shape)
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real)


def only_travelling_tangents(case):
    """`jvp` would cover for an op that finds no tangent, by way of two backward passes."""
    if case.name == "linalg.svd":  # its spare vectors have none, and a row may slice them off
        return contextlib.nullcontext()
    if case.name == "linalg.qr" and case.complex_inputs and not case.by_name:  # a spare's phase
        return contextlib.nullcontext()
    return mock.patch.object(forward, "pull_back", side_effect=AssertionError("no tangent"))


def check_float32(case):
    """Results have NumPy's dtype, and gradients are float32 and close to the float64 ones."""
    check_values(case, np.float32)
    if case.slope != "none":
        arrays = in_precision(case.draw(), np.float32)
        _, narrow = differentiate(case, arrays, 1)
        _, wide = differentiate(case, in_precision(arrays, np.float64), 1)
        for got, want, array in zip(narrow, wide, arrays, strict=True):
            assert got.dtype == array.dtype
            scale = np.abs(want.numpy()).max(initial=1)
            np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-3, 1e-4 * scale)


def edge_variants(case):
    """The row with 0-d, one-element and empty inputs, where the reference takes them quietly."""
    changes = [
        lambda shape: (),
        lambda shape: (1,) * len(shape),
        lambda shape: (0, *shape[1:]) if shape else (),
        lambda shape: (*shape[:-1], 0) if shape else (),
    ]
    for change in changes if case.edges and case.inputs else []:
        variant = case.with_shapes(change)
        try:
            with warnings.catch_warnings(action="error"):
                results = variant.run(variant.reference, variant.draw())
        except (ValueError, IndexError, TypeError, RuntimeWarning, DeprecationWarning):
            continue
        if all(np.isfinite(each).all() for each in results):
            yield variant


def check_edges(case):
    for variant in edge_variants(case):
        try:
            check_values(variant)
            if case.slope != "none" and variant.run(variant.reference, variant.draw()):
                check_gradients(variant, 1)
                check_gradients(variant, 2)
                check_tangents(variant, twice=False)
        except Exception as error:
            error.add_note(f"With the shapes of {variant}.")
            raise
