"""The table of cases. Each file in `cases/` has a list, `CASES`, of rows such as

    case("sum", X(2, 3), axis=0)

which stands for `mt.sum(x, axis=0)`, where `x` is a random tensor of shape (2, 3).
"""

import dataclasses
import functools
import importlib
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

import microtape as mt


class X:
    """A differentiable input, with elements well apart from each other, from `low` to `high`.

    `make` turns such an array into one that the op needs, such as a positive definite matrix.
    """

    def __init__(self, *shape, low=-2.0, high=2.0, make=None):
        self.shape, self.low, self.high, self.make = shape, low, high, make

    def __repr__(self):
        return f"X{list(self.shape)}"

    def with_shape(self, shape):
        return X(*shape, low=self.low, high=self.high, make=self.make)

    def draw(self, rng):
        size = int(np.prod(self.shape))
        spots = (rng.permutation(size) + rng.uniform(0.1, 0.4, size)) / max(size, 1)
        array = (self.low + (self.high - self.low) * spots).reshape(self.shape)
        return np.asarray(self.make(array) if self.make else array)


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    args: tuple
    options: dict
    function: Callable
    reference: Callable
    slope: str
    edges: bool
    by_name: bool
    complex_inputs: tuple = ()  # the positions, among the Xs, of those with imaginary parts

    def __str__(self):
        given = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.options.items())]
        return "".join(f"{self.name}({','.join(given)})".split())[:90]

    @property
    def inputs(self):
        found = []
        substitute(self.args, found.append)
        return found

    def rng(self):
        return np.random.default_rng(zlib.crc32(str(self).encode()))

    def draw(self, rng=None):
        """One float64 or complex128 array for each input."""
        rng = rng or self.rng()
        arrays = [each.draw(rng) for each in self.inputs]
        for position in self.complex_inputs:
            shape = arrays[position].shape  # off the real axis, where most branch cuts lie
            imaginary = rng.uniform(0.1, 0.4, shape) * rng.choice([-1, 1], shape)
            arrays[position] = np.asarray(arrays[position] + 1j * imaginary)
        return arrays

    def run(self, function, inputs):
        """Call `function` with `inputs` in the places of the Xs. Returns a list of results."""
        remaining = iter(inputs)
        result = function(*substitute(self.args, lambda _: next(remaining)), **self.options)
        return list(result) if isinstance(result, list | tuple) else [result]

    def complex_variants(self):
        """The row with all its inputs complex, and then with each of them alone."""
        every = tuple(range(len(self.inputs)))
        choices = dict.fromkeys([every, *[(position,) for position in every]])
        return [dataclasses.replace(self, complex_inputs=choice) for choice in choices if choice]

    def with_shapes(self, change):
        args = substitute(self.args, lambda x: x.with_shape(change(x.shape)))
        return dataclasses.replace(self, args=args)


def case(name, *args, call=None, reference=None, slope="smooth", edges=True, **options):
    """A row. `name` is a path from `mt`, such as "sin" or "linalg.inv"; options go to the call.

    call: what to run instead of `mt.<name>`. Unless there is a `reference`, it must take ndarrays.
    reference: the same function on ndarrays, if it is not `np.<name>`.
    slope: "smooth"; "zero" for results that stay in the graph but are flat; "none" for constants.
    edges: whether to try 0-d and empty inputs too, wherever the reference accepts them.
    """
    function = call or look_up(mt, name)
    reference = reference or call or look_up(np, name)
    return Case(name, args, options, function, reference, slope, edges, call is None)


def look_up(module, path):
    return functools.reduce(lambda found, name: getattr(found, name, None), path.split("."), module)


def substitute(value, replace):
    if isinstance(value, X):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(substitute(item, replace) for item in value)
    return value


@functools.cache
def all_cases():
    files = sorted((Path(__file__).parent / "cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.ops.cases.{file.stem}") for file in files]
    return [row for module in modules for row in module.CASES]
