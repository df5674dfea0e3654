"""Each contestant behind one small interface, so that a workload is written only once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import mygrad
import numpy as np
import torch

import microtape as mt

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)

Step = Callable[[], list[Any]]  # one forward and backward pass; returns the gradients
Loss = Callable[[list[Any]], Any]


@dataclass
class Library:
    xp: Any  # the namespace with tanh, sin, exp and sum
    relu: Callable[[Any], Any]
    cross_entropy: Callable[[Any, Any], Any]
    constant: Callable[[Any], Any]
    step: Callable[[Loss, list[Any]], Step]


def taped(make_leaf: Callable[[Any], Any]) -> Callable[[Loss, list[Any]], Step]:
    def prepare(loss: Loss, arrays: list[Any]) -> Step:
        parameters = [make_leaf(array) for array in arrays]

        def step() -> list[Any]:
            for parameter in parameters:
                parameter.grad = None
            loss(parameters).backward()
            return [parameter.grad for parameter in parameters]

        return step

    return prepare


def mygrad_step(loss: Loss, arrays: list[Any]) -> Step:
    parameters = [mygrad.tensor(array) for array in arrays]

    def step() -> list[Any]:  # MyGrad clears gradients by itself
        loss(parameters).backward()
        return [parameter.grad for parameter in parameters]

    return step


def autograd_step(loss: Loss, arrays: list[Any]) -> Step:
    gradient = autograd.grad(loss)
    return lambda: gradient(arrays)


def jitted_step(loss: Loss, arrays: list[Any]) -> Step:
    gradient, parameters = jax.jit(jax.grad(loss)), [jnp.asarray(array) for array in arrays]
    return lambda: jax.block_until_ready(gradient(parameters))


def cross_entropy_in(xp: Any) -> Callable[[Any, Any], Any]:
    def cross_entropy(logits: Any, labels: Any) -> Any:
        shifted = logits - xp.max(logits, axis=1, keepdims=True)
        picked = shifted[np.arange(len(labels)), labels]
        return xp.mean(xp.log(xp.sum(xp.exp(shifted), axis=1)) - picked)

    return cross_entropy


LIBRARIES = {
    "microtape": Library(
        mt, mt.relu, mt.cross_entropy, mt.tensor, taped(lambda a: mt.tensor(a, requires_grad=True))
    ),
    "PyTorch": Library(
        torch,
        torch.relu,
        torch.nn.functional.cross_entropy,
        lambda a: torch.tensor(np.asarray(a)),
        taped(lambda a: torch.tensor(np.asarray(a), requires_grad=True)),
    ),
    "autograd": Library(
        anp, lambda x: anp.maximum(x, 0.0), cross_entropy_in(anp), np.asarray, autograd_step
    ),
    "MyGrad": Library(
        mygrad, mygrad.nnet.relu, mygrad.nnet.softmax_crossentropy, np.asarray, mygrad_step
    ),
    "jax.jit": Library(jnp, jax.nn.relu, cross_entropy_in(jnp), jnp.asarray, jitted_step),
}
