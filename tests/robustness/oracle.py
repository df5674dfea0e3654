"""Hold a random program's derivatives to those of a polynomial through NumPy's own values.

Along a random direction in the leaves, the loss is a function of one number. The oracle samples
it with NumPy alone, so it shares no rule with microtape. For a long run:

    python -m tests.robustness.oracle 100000
    python -m tests.robustness.oracle --complex 100000
"""

import collections
import math
import sys
import warnings
from functools import partial

import numpy as np

import microtape as mt
from microtape._engine import history_of
from tests.robustness.programs import Program

ORDERS = (1, 2, 3)
POINTS = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 9))  # Chebyshev's, with 0 in the middle
WIDTHS = (2e-2, 2e-3)
# From samples to derivatives at 0: by the polynomial through them, and by a rougher one.
FINE, ROUGH = (
    np.linalg.pinv(np.vander(POINTS, degree + 1, increasing=True))[list(ORDERS)]
    * [[math.factorial(order)] for order in ORDERS]
    for degree in (8, 6)
)
DOUBT = 1e-5  # the most by which the two may differ, relative to 1 + |derivative|
TOLERANCE, FLOAT32_TOLERANCE = 1e-6, 1e-3


class IllConditioned(Exception):
    """The loss has a kink, a jump or a pole too near for differences to say anything."""


def measure(function):
    """The first derivatives of `function` at 0, and how far off each may be."""
    for width in WIDTHS:
        try:
            with np.errstate(all="ignore"):
                samples = np.array([function(width * point) for point in POINTS])
        except (ValueError, IndexError):  # a matrix turned singular, or a mask changed a shape
            continue
        except (TypeError, np.exceptions.ComplexWarning):  # real eigenvalues turned complex
            continue
        noise = 1e-14 * (1 + np.abs(samples).max())
        scale = width ** -np.array(ORDERS, float)
        fine, rough = (fit @ (samples - samples[4]) * scale for fit in (FINE, ROUGH))
        if (np.abs(fine - rough) <= DOUBT * (1 + np.abs(fine))).all():
            return fine, 10 * np.abs(fine - rough) + 100 * noise * scale
    raise IllConditioned


def check_program(seed, complex_leaves=False):
    """Raises AssertionError for a wrong result, and IllConditioned if the oracle cannot tell."""
    program = Program(seed, complex_leaves)
    try:
        compare(program)
    except np.linalg.LinAlgError as error:
        if "derivative" not in str(error):
            raise
        raise IllConditioned from error  # the documented refusal at a tied or zero singular value
    except Exception as error:
        error.add_note(f"Program {seed}:\n{program}")
        raise
    return program


def inner(g, v):
    return (g.conj() * v).real.sum() if g.dtype.kind == "c" else (g * v).sum()


def direction_for(value, rng):
    """No element is near 0, where an error in its third derivative would not show."""
    direction = rng.uniform(0.5, 1, value.shape) * rng.choice([-1, 1], value.shape)
    is_complex = value.dtype.kind == "c"
    return direction + 1j * rng.uniform(-1, 1, value.shape) if is_complex else direction


def slope_along(function, directions, is_forward):
    if is_forward:
        return lambda x: mt.functional.jvp(function)(x, directions)
    return lambda x: sum(map(inner, mt.functional.grad(function)(x), directions))


def nested(function, modes, offset=0.0):
    """A derivative at 0 for each mode. Each inner one captures the variables of those around it."""
    if not modes:
        return function(offset)

    def inner_ones(t):
        return nested(function, modes[1:], offset + t)

    if modes[0] == "forward":
        return mt.functional.jvp(inner_ones)(0.0, 1.0)
    return mt.functional.grad(inner_ones)(0.0)


def perhaps_under_no_grad(compute, rng):
    """There forward mode keeps no graph, and says so if an op's tangent would need one."""
    try:
        return (mt.no_grad(compute) if rng.random() < 0.4 else compute)()
    except np.linalg.LinAlgError as error:
        if not any("Outside no_grad" in note for note in getattr(error, "__notes__", ())):
            raise
    return compute()


def compare(program):
    rng, start = program.rng, program.values[: len(program.leaves)]
    directions = [direction_for(array, rng) for array in start]

    def along(t):
        moved = [np.asarray(x + t * v) for x, v in zip(start, directions, strict=True)]
        return program.run(moved, {})[0]

    # A value that meets both of clip's bounds at once has slope 1 by convention, though it is flat.
    bounds = [step.sources[1:] for step in program.steps if " = clip(" in step.text]
    if any(len(set(pair)) < len(pair) for pair in bounds):
        raise IllConditioned
    wanted, doubts = measure(along)

    leaves = [mt.tensor(array, requires_grad=True) for array in program.leaves]
    loss, values = program.run(leaves)
    tolerance = FLOAT32_TOLERANCE if program.narrow else TOLERANCE
    assert abs(loss.item() - along(0.0)) <= tolerance * (1 + abs(loss.item())), "the loss differs"
    retained = [slot for slot in program.retained if values[slot].requires_grad]
    for slot in retained:
        values[slot].retain_grad()
    if rng.random() < 0.5:  # gradients belong to the values of the forward pass
        leaves[0].data += 1
    for _ in range(rng.choice([0, 10])):  # more passes than a spent value outlives
        (2 * mt.tensor(1.0, requires_grad=True)).backward()

    def expect(what, tensors, gradients, directions, want, doubt):
        terms = []
        for tensor, gradient, direction in zip(tensors, gradients, directions, strict=True):
            if gradient is not None:
                assert (gradient.shape, gradient.dtype) == (tensor.shape, tensor.dtype), what
                terms.append((gradient.numpy().conj() * direction).real.ravel())
        terms = np.concatenate([[], *terms])
        allowed = doubt + tolerance * (1 + np.abs(terms).sum())
        assert abs(terms.sum() - want) <= allowed, f"{what} is {terms.sum()}, not {want}"
        return 1 + np.abs(terms).sum()

    # Each order is taken twice, because unrecorded passes have shortcuts of their own.
    loss.backward(retain_graph=True)
    stored = [leaf.grad for leaf in leaves]
    expect("the first derivative", leaves, stored, directions, wanted[0], doubts[0])
    value, sizes = loss, {}
    for order, want, doubt in zip(ORDERS, wanted, doubts, strict=True):
        for recorded in (True, False) if order > 1 else (True,):
            keep = recorded or order < ORDERS[-1]
            found = mt.grad(value, leaves, None, keep, recorded, allow_unused=True)
            assert [g is None for g in found] == [g is None for g in stored], "None for zeros"
            sizes[order] = expect(f"derivative {order}", leaves, found, directions, want, doubt)
            if recorded:
                pairs = zip(found, directions, strict=True)
                slope = sum(inner(g, v) for g, v in pairs if g is not None)
        if any(node.op and node.op.name == "kink" for node in history_of([slope._node])):
            raise IllConditioned  # it stays at the tip of a cone, as std(x, x) does
        value = slope

    # In forward mode, and at times with further passes of either kind around it.
    def function(x):
        return program.run([each.copy() for each in x])[0]

    last_order = rng.choice(ORDERS, p=[0.5, 0.35, 0.15])
    for order, want, doubt in zip(ORDERS, wanted, doubts, strict=True):
        is_forward = order == 1 or rng.random() < 0.6
        function = slope_along(function, directions, is_forward)
        if order == 1 or order == last_order:
            got = perhaps_under_no_grad(partial(function, program.leaves), rng).item()
            allowed = doubt + tolerance * sizes[order]
            assert abs(got - want) <= allowed, f"derivative {order} by jvp is {got}, not {want}"

    def on_the_line(t):
        pairs = zip(program.leaves, directions, strict=True)
        return program.run([(x + t * v).astype(x.dtype) for x, v in pairs])[0]

    if last_order > 1:
        modes = ["forward" if rng.random() < 0.8 else "reverse" for _ in range(last_order)]
        got = perhaps_under_no_grad(lambda: nested(on_the_line, modes), rng).item()
        want, allowed = (
            wanted[last_order - 1],
            doubts[last_order - 1] + tolerance * sizes[last_order],
        )
        assert abs(got - want) <= allowed, (
            f"derivative {last_order} by {modes} is {got}, not {want}"
        )

    if retained:
        nudges = {slot: direction_for(values[slot], rng) for slot in retained}
        wanted, doubts = measure(
            lambda t: program.run(start, {slot: t * v for slot, v in nudges.items()})[0]
        )
        tensors = [values[slot] for slot in retained]
        kept = [tensor.grad for tensor in tensors]
        expect("a retained gradient", tensors, kept, nudges.values(), wanted[0], doubts[0])


def survey(seeds, complex_leaves=False):
    """How many programs agreed, were skipped and failed."""
    counts = collections.Counter(agreed=0, skipped=0, failed=0)
    for seed in seeds:
        try:
            check_program(seed, complex_leaves)
            counts["agreed"] += 1
        except IllConditioned:
            counts["skipped"] += 1
        except Exception as error:
            counts["failed"] += 1
            print(
                f"{type(error).__name__}: {error}",
                *getattr(error, "__notes__", ()),
                sep="\n",
                flush=True,
            )
    return counts


if __name__ == "__main__":
    warnings.simplefilter("error")
    limits = [int(word) for word in sys.argv[1:] if word != "--complex"]
    counts = survey(range(*limits), "--complex" in sys.argv)
    print(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()))
    sys.exit(counts["failed"] > 0)
