"""The workloads. Each returns a step for every contestant that can run it."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import autograd
import by_hand
import jax
import micrograd.engine
import numpy as np
import torch
from libraries import LIBRARIES, Library, Step

import microtape as mt

Steps = dict[str, Step]


def for_each_library(
    loss: Callable[[Library, list[Any]], Any], arrays: list[Any], skip: tuple[str, ...] = ()
) -> Steps:
    steps = {
        name: library.step(partial(loss, library), arrays)
        for name, library in LIBRARIES.items()
        if name not in skip
    }

    def on_a_tape() -> list[Any]:
        with mt.record():
            return steps["microtape"]()

    return steps | {"record()": on_a_tape}


def scalar_mlp() -> Steps:
    """MLP of 0-d tensors, 337 weights, 20 samples"""
    rng, widths = np.random.default_rng(0), [2, 16, 16, 1]
    count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
    numbers = rng.uniform(-1, 1, count).tolist()
    samples, targets = rng.normal(size=(20, 2)).tolist(), rng.normal(size=20).tolist()

    def loss(relu: Callable[[Any], Any], parameters: list[Any]) -> Any:
        supply = iter(parameters)
        layers = [
            [([next(supply) for _ in range(fan_in)], next(supply)) for _ in range(fan_out)]
            for fan_in, fan_out in pairwise(widths)
        ]
        total = 0.0
        for values, target in zip(samples, targets, strict=True):
            for layer in layers:
                values = [
                    sum((w * x for w, x in zip(weights, values, strict=True)), bias)
                    for weights, bias in layer
                ]
                if layer is not layers[-1]:
                    values = [relu(value) for value in values]
            total = total + (values[0] - target) ** 2
        return total

    values = [micrograd.engine.Value(number) for number in numbers]

    def micrograd_step() -> list[Any]:
        for value in values:
            value.grad = 0
        loss(micrograd.engine.Value.relu, values).backward()
        return [value.grad for value in values]

    # XLA would take minutes to compile 13,000 scalar ops.
    steps = for_each_library(lambda library, p: loss(library.relu, p), numbers, skip=("jax.jit",))
    return steps | {"micrograd": micrograd_step}


def chain() -> Steps:
    """300 steps of tanh(x*w + 0.1) on 12 elements"""
    rng = np.random.default_rng(0)
    start, w = rng.normal(size=12), rng.uniform(0.9, 1.1, 12)

    def loss(library: Library, parameters: list[Any]) -> Any:
        (x, w), tanh = parameters, library.xp.tanh
        for _ in range(300):
            x = tanh(x * w + 0.1)
        return library.xp.sum(x)

    return for_each_library(loss, [start, w]) | {"NumPy": lambda: by_hand.chain(start, w, 300)}


def mlp(batch: int, widths: list[int]) -> Steps:
    arrays, inputs, labels = by_hand.mlp_problem(batch, widths)
    data = {id(lib): (lib.constant(inputs), lib.constant(labels)) for lib in LIBRARIES.values()}

    def loss(library: Library, parameters: list[Any]) -> Any:
        x, targets = data[id(library)]
        for index in range(0, len(parameters) - 2, 2):
            x = library.relu(x @ parameters[index] + parameters[index + 1])
        return library.cross_entropy(x @ parameters[-2] + parameters[-1], targets)

    return for_each_library(loss, arrays) | {"NumPy": lambda: by_hand.mlp(arrays, inputs, labels)}


def small_mlp() -> Steps:
    """MLP step, batch 32, 64-40-24-10"""
    return mlp(32, [64, 40, 24, 10])


def large_mlp() -> Steps:
    """MLP step, batch 256, 784-512-512-10"""
    return mlp(256, [784, 512, 512, 10])


def sixth_derivative() -> Steps:
    """Sixth derivative of sin(x) × tanh(x)"""

    def f(xp: Any, x: Any) -> Any:
        return xp.sin(x) * xp.tanh(x)

    def by_tape(xp: Any, x: Any) -> list[Any]:
        y = f(xp, x)
        for order in range(1, 7):
            (y,) = xp.autograd.grad(y, x, create_graph=order < 6)
        return [y]

    def nested(grad: Any, xp: Any) -> Any:
        derivative = partial(f, xp)
        for _ in range(6):
            derivative = grad(derivative)
        return derivative

    hips, jitted = nested(autograd.grad, autograd.numpy), jax.jit(nested(jax.grad, jax.numpy))
    return {
        "microtape": lambda: by_tape(mt, mt.tensor(0.7, requires_grad=True)),
        "PyTorch": lambda: by_tape(torch, torch.tensor(0.7, dtype=float, requires_grad=True)),
        "autograd": lambda: [hips(0.7)],
        "jax.jit": lambda: [jitted(0.7).block_until_ready()],
    }


def cnn() -> Steps:
    """CNN step, batch 32 of 8×8, 8 then 16 filters"""
    rng = np.random.default_rng(0)
    arrays = [0.2 * rng.normal(size=shape) for shape in [(8, 1, 3, 3), (16, 8, 3, 3), (64, 10)]]
    images, labels = rng.normal(size=(32, 1, 8, 8)), rng.integers(10, size=32)
    data = {id(lib): (lib.constant(images), lib.constant(labels)) for lib in LIBRARIES.values()}

    def loss(library: Library, parameters: list[Any]) -> Any:
        x, targets = data[id(library)]
        layers = mt if library.xp is mt else torch.nn.functional
        for filters in parameters[:2]:
            x = layers.max_pool2d(library.relu(layers.conv2d(x, filters, padding=1)), 2)
        return library.cross_entropy(x.reshape(32, 64) @ parameters[2], targets)

    return for_each_library(loss, arrays, skip=("autograd", "MyGrad", "jax.jit"))


def hessian() -> Steps:
    """Hessian of Rosenbrock's function, 100 variables"""
    point = np.random.default_rng(0).normal(size=100)

    def f(x: Any) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    jitted = jax.jit(jax.hessian(f))
    return {
        "microtape": lambda: [mt.functional.hessian(f)(point)],
        "PyTorch": lambda: [torch.autograd.functional.hessian(f, torch.tensor(point))],
        "autograd": lambda: [autograd.hessian(f)(point)],
        "jax.jit": lambda: [jitted(point).block_until_ready()],
    }


def every_element() -> Steps:
    """A loop that reads x[i] of 2,000 elements"""

    def loss(_: Library, parameters: list[Any]) -> Any:
        (x,), total = parameters, 0.0
        for i in range(2000):
            total = total + x[i] * x[i]
        return total

    # MyGrad recurses too deeply, and XLA would take minutes to compile the unrolled loop.
    array = np.random.default_rng(0).normal(size=2000)
    return for_each_library(loss, [array], skip=("MyGrad", "jax.jit"))


WORKLOADS = [scalar_mlp, chain, small_mlp, large_mlp, sixth_derivative, cnn, hessian, every_element]
