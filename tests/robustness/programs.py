"""Random programs, each step of which can run on tensors and on plain ndarrays.

A program's values are numbered in order: its leaves first, then the results of each step.
Ops come from the table of cases, which has a row for every registered op.
"""

import dataclasses
import operator
import warnings
from collections.abc import Callable

import numpy as np

import microtape as mt
from tests.ops.checkers import refuses
from tests.ops.table import all_cases, look_up

SHAPES = [(), (), (), (1,), (3,), (3,), (2, 1), (2, 3), (3, 3), (2, 1, 3)]
EMPTY_SHAPES = [(0,), (0, 3)]
LARGEST = 120  # a step with a larger result is not taken: it would drown the others
# The engine takes another way past each of these. The later ones are slow, and so are rarer.
LENGTHS = {16: 20, 50: 20, 64: 20, 256: 10, 512: 10, 2048: 2, 16_384: 0.1}  # ops in a row
SIZES = {64: 20, 256: 20, 4096: 20, 125_000: 0.5, 250_000: 0.25, 262_144: 0.25}  # elements
VIEWS = {
    "all": lambda x: x[...],
    "flat": lambda x: x.reshape(-1),
    "first": lambda x: x[0, ...],
    "every other": lambda x: x[..., ::-2],
    "column": lambda x: x.T[-1:],
    "flipped": lambda x: np.flip(x)[None],
}


@dataclasses.dataclass
class Step:
    text: str
    sources: list[int]
    on_tensors: Callable
    on_arrays: Callable

    def run(self, function, values):
        results = function(*[values[source] for source in self.sources])
        return list(results) if isinstance(results, list | tuple) else [results]


@dataclasses.dataclass
class Checkpoint:
    """The steps from `start` up to `stop`, as one checkpointed function."""

    start: int
    stop: int
    captured: int  # how many of the earlier values it reads from its closure
    inner: list


class Program:
    def __init__(self, seed, complex_leaves=False):
        self.rng = rng = np.random.default_rng(seed)
        self.narrow = rng.random() < 0.25  # whether float32 takes part
        shapes = [self.pick(SHAPES)]
        shapes += [self.pick(SHAPES + EMPTY_SHAPES) for _ in range(rng.integers(3))]
        self.leaves = [self.constant(rng.uniform(-2, 2, shape)) for shape in shapes]
        if complex_leaves:  # the first, and perhaps the others
            self.leaves = [
                self.off_the_axis(leaf) if not position or rng.random() < 0.5 else leaf
                for position, leaf in enumerate(self.leaves)
            ]
        self.values = [leaf.astype(np.result_type(leaf, float)) for leaf in self.leaves]
        self.usable = list(range(len(self.values)))
        self.moving = {i for i in self.usable if self.values[i].size}  # these vary with the leaves
        self.aliased = set()  # views and their bases, which only `update_view` changes
        self.steps = []
        self.rows = []  # the rows of the table that it puts to the test

        # Consecutive seeds go through the whole table.
        rows = [all_cases()[seed % len(all_cases())]]
        rows += [self.pick(all_cases()) for _ in range(rng.integers(0, 3))]
        extras = [self.combine, self.combine, self.detach, self.update, self.assign, self.convert]
        extras += [self.update_view, self.lengthen, self.enlarge]
        for position in rng.permutation(len(rows) + rng.integers(1, 5)):
            if position < len(rows):
                self.call(rows[position], moving_only=position == 0)
            else:
                self.pick(extras)()
        self.finish()
        self.checkpoints = self.stretches(np.random.default_rng([seed, 1]), 0, len(self.steps))

    def __str__(self):
        lines = [f"v{i} = leaf({leaf!r})" for i, leaf in enumerate(self.leaves)]
        return "\n".join(lines + [step.text for step in self.steps] + [str(self.checkpoints)])

    # Choosing

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def any_value(self, floats_only=True, moving_only=False):
        """Recent values are the likeliest, so that programs grow deep as well as wide."""
        slots = [i for i in self.usable if self.values[i].dtype.kind in "fc" or not floats_only]
        if moving_only or self.rng.random() < 0.6:
            slots = [i for i in slots if i in self.moving]
        return self.pick(slots[-2:] if self.rng.random() < 0.5 else slots)

    def constant(self, array):
        return np.array(array, np.float32 if self.narrow and self.rng.random() < 0.7 else float)

    def off_the_axis(self, array):
        imaginary = self.rng.uniform(0.1, 0.4, array.shape) * self.rng.choice([-1, 1], array.shape)
        return np.asarray(array + 1j * imaginary, np.result_type(array, 1j))

    def is_complex(self, slot):
        return self.values[slot].dtype.kind == "c"

    def add(self, text, sources, on_tensors, on_arrays=None, limit=LARGEST):
        """Take a step, and return the numbers of its results; None if NumPy cannot take it."""
        step = Step("", sources, on_tensors, on_arrays or on_tensors)
        try:
            with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
                originals = step.run(step.on_arrays, self.values)
                results = [np.array(each) for each in originals]
        except (ValueError, IndexError, TypeError, ArithmeticError, Warning):
            return None
        floats = [each for each in results if each.dtype.kind in "fc"]
        if not results or (limit and not all((np.abs(each) <= limit).all() for each in floats)):
            return None
        slots = list(range(len(self.values), len(self.values) + len(results)))
        step.text = f"{names(slots)} = {text} of {names(sources)}"
        self.steps.append(step)
        self.values += results
        self.usable += slots
        if any(np.shares_memory(x, self.values[i]) for x in originals for i in sources):
            self.aliased.update(slots, sources)
        if text != "detach" and self.moving.intersection(sources):
            self.moving.update(slot for slot in slots if self.values[slot].size)
        return slots

    # The kinds of step

    def call(self, row, moving_only):
        """One row of the table, on earlier values."""
        free = row.edges and row.reference is look_up(np, row.name) and self.rng.random() < 0.5
        free &= row.name != "trapezoid"  # NumPy broadcasts positions that we refuse as misfits
        flat = row.slope != "smooth"
        for keep_shapes in (free, False, False):
            sources = [
                self.fitted(self.value_for(row, moving_only), wanted, keep_shapes, flat)
                for wanted in row.inputs
            ]
            if slots := self.add(
                str(row),
                sources,
                lambda *inputs: [as_tensor(each) for each in row.run(row.function, inputs)],
                lambda *inputs: row.run(row.reference, inputs),
            ):
                break
        else:
            return
        if not sources or self.moving.intersection(sources):
            self.rows.append(row)
        if flat:  # constant by convention, even where the values move, as those of `unique` do
            frozen = [self.values[slot] for slot in slots]
            self.steps[-1].on_arrays = lambda *_: frozen
            self.moving.difference_update(slots)

    def value_for(self, row, moving_only):
        """An earlier value, or a real part of it if the row has no use for a complex one."""
        source = self.any_value(moving_only=moving_only)
        if self.is_complex(source) and (
            row.slope != "smooth" or any(map(refuses, row.complex_variants()))
        ):
            part = self.pick(["real", "imag"])
            (source,) = self.add(part, [source], lambda z: getattr(z, part).copy(), limit=None)
        return source

    def fitted(self, source, wanted, keep_shape, flat):
        """An earlier value, rearranged to the shape of a row's input and shifted to its domain."""
        size, shape = self.values[source].size, self.values[source].shape
        # At an exact zero, conventions for kinks apply that no oracle can know.
        has_zero = (np.abs(self.values[source]) <= 1e-5).any()
        if keep_shape and (wanted.make is None or shape == wanted.shape):
            wanted = wanted.with_shape(shape)
        if shape != wanted.shape and size:
            index = self.rng.integers(size, size=wanted.shape)
            (source,) = self.add("gather", [source], lambda x: x.ravel()[index])
        elif shape != wanted.shape:
            (source,) = self.add("spread", [source], lambda x: x.sum() + np.zeros(wanted.shape))
        elif (wanted.low, wanted.high, wanted.make) == (-2, 2, None) and not (flat or has_zero):
            return source
        # Exactly onto the row's point, since some rows are about ties and zeros.
        old, new = self.values[source], self.constant(wanted.draw(self.rng))
        new = self.off_the_axis(new) if self.is_complex(source) else new
        return self.add(
            "shift",
            [source],
            lambda x: borrowing(operator.add, x - x.detach(), new),
            lambda x: x - old + new,
            limit=None,
        )[0]

    def combine(self):
        """Arithmetic that broadcasts, on any dtypes."""
        function = self.pick([operator.add, operator.sub, operator.mul, operator.mul])
        if self.rng.random() < 0.7:
            self.add(function.__name__, [self.any_value(), self.any_value(False)], function)
            return
        dtype = self.pick([np.int8, np.uint8, np.int64, bool, float])
        other = self.rng.integers(0, 3, self.pick(SHAPES + EMPTY_SHAPES)).astype(dtype)
        text = f"{function.__name__} {other!r}"
        self.add(text, [self.any_value()], lambda x: borrowing(function, x, other))

    def detach(self):
        source = self.any_value()
        frozen = self.values[source]
        cut = self.pick([mt.Tensor.detach, operator.attrgetter("data"), mt.no_grad(mt.positive)])
        self.add("detach", [source], cut, lambda x: frozen)

    def convert(self):
        source = self.any_value()
        dtype = np.result_type(
            np.float32 if self.narrow else float, 1j if self.is_complex(source) else 1
        )
        self.add(f"astype {dtype}", [source], lambda x: x.astype(dtype), np.copy)

    def update(self):
        function = self.pick([operator.iadd, operator.isub, operator.imul])
        self.in_place(function.__name__, function, self.changeable(), self.any_value())

    def assign(self):
        target = self.changeable(copy=True)
        mask = np.array(self.rng.random(self.values[target].shape) < 0.5)

        def assigned(x, value):
            borrowing(lambda x, mask: x.__setitem__(mask, value.sum()), x, mask)
            return x

        self.in_place("assign", assigned, target, self.any_value())

    def update_view(self):
        """NumPy's own views say what becomes of the base, and of another view of it."""
        function = self.pick([operator.iadd, operator.isub, operator.imul])
        outer, inner, other = (self.pick(list(VIEWS)) for _ in range(3))

        def updated(x, y):
            base = np.reshape(x, np.shape(x) or 1).copy()
            view, sibling = VIEWS[inner](VIEWS[outer](base)), VIEWS[other](base)
            function(view, y.mean())
            return base.copy(), view.copy(), sibling.copy()

        text = f"{function.__name__} through {inner} of {outer}, beside {other},"
        self.add(text, [self.any_value(), self.any_value()], updated)

    def near(self, thresholds):
        """A number that is just below one of them, or above it."""
        weights = np.array(list(thresholds.values()))
        threshold = self.rng.choice(list(thresholds), p=weights / weights.sum())
        return int(threshold + self.pick([-1, 0, 1, 2, threshold // 3]))

    def lengthen(self):
        """The identity, in many ops."""
        length = self.near(LENGTHS)

        def lengthened(x):
            for i in range(length):
                x = x * (0.5 if i % 2 else 1.0 if i == length - 1 else 2.0)
            return x

        self.add(f"{length} ops", [self.any_value()], lengthened, np.copy)

    def enlarge(self):
        """Through a large array, with a loop of assignments to it, and back to a small one."""
        source = self.any_value()
        shape = self.values[source].shape
        rows = self.near(SIZES) // max(self.values[source].size, 1) + int(self.rng.integers(2))
        factors = self.constant(self.rng.uniform(0.5, 1, (rows, *[1] * len(shape))))
        assigned = self.rng.integers(max(rows, 1), size=self.pick([0, 0, 5])).tolist()

        def enlarged(x):
            large = np.sin(x * factors)
            for row in assigned:
                large[row] = large[row - 1] * 0.5 + x
            return large.mean(0)

        self.add(f"{rows} rows, assigning {assigned},", [source], enlarged)

    def changeable(self, copy=False):
        """A value that may be changed while recording, so not a leaf, nor its `.data`."""
        source = self.any_value()
        made_by_op = source >= len(self.leaves) and not self.is_detach(source)
        copy |= source in self.aliased
        return source if made_by_op and not copy else self.add("copy", [source], np.copy)[0]

    def is_detach(self, slot):
        return any(step.text.startswith(f"v{slot} = detach") for step in self.steps)

    def in_place(self, text, function, target, other):
        """The tensor itself changes, so its old number goes out of use."""
        if self.add(text, [target, other], function, lambda x, y: function(np.array(x), y)):
            self.usable.remove(target)

    def finish(self):
        """Sum a sine of each loose end, so that every rule meets a gradient that itself varies."""
        used = {source for step in self.steps for source in step.sources}
        floats = [i for i in self.usable if self.values[i].dtype.kind in "fc"]
        self.ends = [i for i in floats if i == 0 or i not in used or self.rng.random() < 0.1]
        self.weights = [self.rng.uniform(0.5, 1.5, self.values[i].shape) for i in self.ends]
        self.retained = [i for i in floats if i >= len(self.leaves) and self.rng.random() < 0.05]

    def stretches(self, rng, start, stop):
        """No checkpoint, one, or several that follow or lie in one another."""
        if stop == start or rng.random() < 0.5:
            return []
        first, last = sorted(rng.choice(range(start, stop + 1), 2, replace=False).tolist())
        captured = int(rng.integers(len(self.values)))
        this = Checkpoint(first, last, captured, self.stretches(rng, first, last))
        return [this, *self.stretches(rng, last, stop)]

    # Running

    def run_steps(self, values, start, stop, checkpoints):
        for each in checkpoints:
            values = self.run_checkpoint(self.run_steps(values, start, each.start, []), each)
            start = each.stop
        for step in self.steps[start:stop]:
            values = values + step.run(step.on_tensors, values)
        return values

    def run_checkpoint(self, values, checkpoint):
        """Values that are not used later become None, so that the checkpoint can forget them."""
        start, stop, count, inner = vars(checkpoint).values()
        later = {source for step in self.steps[stop:] for source in step.sources}
        wanted = later | {*self.ends, *self.retained, *range(len(self.leaves))}
        captured = values[:count]

        def function(arguments):
            results = self.run_steps(captured + arguments, start, stop, inner)
            return [value if slot in wanted else None for slot, value in enumerate(results)]

        return mt.checkpoint(function, values[count:])

    def run(self, leaves, nudges=None):
        """The loss and every value. On ndarrays, `nudges` are added to the values they number."""
        values = list(leaves)
        if nudges is None:
            values = self.run_steps(values, 0, len(self.steps), self.checkpoints)
        for step in self.steps if nudges is not None else ():
            for result in step.run(step.on_arrays, values):
                slot = len(values)
                values.append(np.asarray(result + nudges[slot] if slot in nudges else result))
        terms = zip(self.ends, self.weights, strict=True)
        return sum((wave(values[end]) * weight).sum() for end, weight in terms), values


def wave(x):
    return np.sin(x.real) + np.cos(x.imag - 1) if x.dtype.kind == "c" else np.sin(x)


def borrowing(function, x, array):
    """Lend `function` an ndarray, and spoil it afterwards: no gradient may notice."""
    lent = array.copy()
    result = function(x, lent)
    lent[...] = 77
    return result


def as_tensor(result):
    return result if isinstance(result, mt.Tensor) else mt.tensor(result)


def names(slots):
    return ", ".join(f"v{slot}" for slot in slots) or "nothing"
