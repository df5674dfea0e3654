"""The engine's shortcuts and recipes give what the general path gives, and the same graph."""

import itertools
import warnings

import numpy as np
import pytest

import microtape as mt
from microtape._engine import use_shortcuts
from microtape.ops.registry import PRIMITIVES

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.3, -2.5, 1e-310, 1e300]
DTYPES = [np.float32, np.float64]
ULPS = 8
# NumPy's own sign for fmax(0, -0) and for (-0) ** 0.5 depends on how the array is laid out.
NO_FIXED_SIGN_OF_ZERO = {"fmax", "fmin", "power"}
# Their rules call sigmoid, whose kernel may round otherwise, and their second derivatives cancel.
THROUGH_SIGMOID = [mt.logaddexp, mt.logaddexp2]

ELEMENTWISE = [
    op
    for op in PRIMITIVES.values()
    if isinstance(op.forward, np.ufunc)
    and op.forward.signature is None
    and "d" * op.forward.nin + "->d" in op.forward.types
]
LAYOUTS = [
    ((3, 4), (3, 4)),
    ((3, 4), (4,)),
    ((3, 4), (3, 1)),
    ((2, 3, 4), (3, 4)),
    ((3, 4), ()),
    ((1, 1), (1,)),
    ((3, 1), (1, 4)),
    ((2, 3, 4), (2, 1, 4)),
]


@pytest.fixture(autouse=True)
def shortcuts_back_on():
    yield
    use_shortcuts(True)


def cast(values, dtype):
    with np.errstate(over="ignore"):
        return np.array(values, dtype)


def structure(outputs):
    """The graph as a list, in which nodes name their inputs by position."""
    nodes = [output._node for output in outputs]
    for node in nodes:
        nodes += [source for source in dict.fromkeys(node.inputs) if source not in nodes]
    return [
        (
            node.op and node.op.name,
            [nodes.index(source) for source in node.inputs],
            nodes.index(node.origin) if node.origin in nodes else None,
            (node.shape, node.dtype, node.order, node.tracked, node.literal),
        )
        for node in nodes
    ]


def observe(op, operands):
    """The value and the derivatives of orders 1 and 2, their graph, and NumPy's warnings."""
    given = [
        each if isinstance(each, int | float) else mt.tensor(each, requires_grad=True)
        for each in operands
    ]
    inputs = [each for each in given if isinstance(each, mt.Tensor)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        out = op(*given)
    seed = np.linspace(0.5, 1.5, out.size).reshape(out.shape)
    plain = mt.grad(out, inputs, seed, retain_graph=True)
    first = mt.grad(out, inputs, seed, create_graph=True)
    ones = [np.ones(each.shape) for each in first]
    second_plain = mt.grad(first, inputs, ones, retain_graph=True)
    second = mt.grad(first, inputs, ones, create_graph=True)
    values = [each.numpy() for each in (out, *plain, *first, *second_plain, *second)]
    return values, structure([out, *first, *second]), [str(each.message) for each in caught]


def assert_same_either_way(op, *operands, signed_zero=True):
    use_shortcuts(True)
    quick, quick_graph, quick_warnings = observe(op, operands)
    use_shortcuts(False)
    general, general_graph, general_warnings = observe(op, operands)
    assert quick_graph == general_graph, operands
    assert quick_warnings == general_warnings, operands
    for index, (got, want) in enumerate(zip(quick, general, strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), operands
        # A sum taken in another order may differ by ulps of its terms, not of its total.
        cancels = op in THROUGH_SIGMOID and index > 4
        summed = cancels or want.size < general[0].size
        with np.errstate(all="ignore"):
            size = np.maximum(np.abs(want), 1 if summed else 0)
            close = np.abs(got - want) <= ULPS * np.spacing(size)
        undefined = np.isnan(got) & np.isnan(want)
        assert (close | (got == want) | undefined).all(), (operands, got, want)
        signless = undefined if signed_zero else undefined | (want == 0)
        assert (cancels | signless | (np.signbit(got) == np.signbit(want))).all(), (
            operands,
            got,
            want,
        )


@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_single_numbers(op):
    for numbers in itertools.product(SPECIAL, repeat=len(op.rules)):
        assert_same_either_way(op, *map(np.array, numbers))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_arrays(op, dtype):
    rng = np.random.default_rng(0)
    draws = [
        lambda shape: rng.uniform(0.1, 0.9, shape),  # no floating-point error forces a fallback
        lambda shape: rng.uniform(-3, 3, shape),
        lambda shape: rng.choice([0.0, -0.0, 0.5], shape),
        lambda shape: rng.choice([np.inf, np.nan, 0.5], shape),
        lambda shape: rng.choice(SPECIAL, shape),
    ]
    for draw, shapes in itertools.product(draws, LAYOUTS):
        operands = [cast(draw(shape), dtype) for shape in shapes[: len(op.rules)]]
        signed = op.name not in NO_FIXED_SIGN_OF_ZERO or shapes[0] == shapes[1]
        assert_same_either_way(op, *operands, signed_zero=signed)
        if len(operands) == 2:
            assert_same_either_way(op, *operands[::-1], signed_zero=signed)


@pytest.mark.parametrize(
    "op", [op for op in ELEMENTWISE if len(op.rules) == 2], ids=lambda o: o.name
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_python_numbers(op, dtype):
    tensors = [cast(values, dtype) for values in (0.7, -0.0, [0.2, 1.7], SPECIAL)]
    for array, number in itertools.product(
        tensors, [0, 2, -1, 3, 0.1, 0.5, -0.0, 1e300, np.inf, np.nan]
    ):
        assert_same_either_way(op, array, number)
        assert_same_either_way(op, number, array)


@pytest.mark.parametrize("shape", [(3, 4, 2), (1, 5, 1), (4, 1, 3), (2, 0, 2), (20, 20, 20)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul(shape, dtype):
    rng = np.random.default_rng(0)
    products = [mt.matmul, lambda a, b: a @ b.T.copy().T, lambda a, b: a.T.copy().T @ b]
    draws = [rng.random, lambda size: rng.choice([0.0, -0.0, 1.0, np.inf, np.nan], size)]
    for product, draw in itertools.product(products, draws):
        assert_same_either_way(product, cast(draw(shape[:2]), dtype), cast(draw(shape[1:]), dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_and_mixed_dtypes(dtype):
    rng = np.random.default_rng(0)
    views = [
        lambda x: x,
        lambda x: x[:, :, ::-1],
        lambda x: x[::-1],
        lambda x: x[:, :1],
        lambda x: x[..., 1:2],
        lambda x: x[1, 2],
        lambda x: x[1, 2, 0],
        lambda x: x.swapaxes(0, 1),
        lambda x: x.T,
        lambda x: mt.broadcast_to(x[0, :, :1], x.shape),
        lambda x: mt.concatenate([x, x], -1)[..., 1:4],
        lambda x: x.astype(float),
        lambda x: x[0, 0, 0].astype(float),
    ]
    for first, second in itertools.product(views, repeat=2):
        operands = rng.uniform(0.5, 1, (2, 3, 3, 3)).astype(dtype)
        assert_same_either_way(
            lambda x, y, f=first, g=second: mt.exp(f(x)) * (f(x) * g(y)), *operands
        )
    assert_same_either_way(mt.tanh, rng.uniform(-1, 1, 1300).astype(dtype))  # several blocks


def test_a_difference_would_be_seen():
    factors = iter([2.0, 2.0 + 1e-13])
    with pytest.raises(AssertionError):
        assert_same_either_way(lambda x: x * next(factors), np.array(1.0))
    zeros = iter([0.0, -0.0])
    with pytest.raises(AssertionError):
        assert_same_either_way(lambda x: x * next(zeros), np.array(1.0))
    forms = iter([lambda x: x + x, lambda x: 2 * x])
    with pytest.raises(AssertionError):
        assert_same_either_way(lambda x: next(forms)(x), np.array(1.0))
