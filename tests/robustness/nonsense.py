"""Call every public entry with nonsense. Any exception will do, except one that shows a fault.

It runs in a child process, so that a crash fails one test only.
"""

import contextlib
import inspect
import itertools
import warnings

import numpy as np

import microtape as mt
from tests.helpers import check, leaf

# These are never the caller's fault.
FAULTS = (SystemError, AssertionError, NameError, RecursionError)


class Disobedient(mt.Tensor):
    shape = dtype = size = None

    def detach(self):
        return None


def nonsense():
    loop = []
    loop.append(loop)
    return [
        None, "text", -1, 2, 0.5, float("nan"), 10**400, 1j, True, ..., slice(None), (), [None],
        {"a": 1}, loop, object(), print, int, np.array(["a"]), np.array([1, 0]), np.empty((0, 2)),
        np.ma.masked_array([1.0, 2.0], [True, False]), mt.Tensor.__new__(mt.Tensor),
        Disobedient([1.0, 2.0], requires_grad=True), mt.tensor([True, False]), leaf(2.0),
        leaf(np.eye(2)) * 2,
    ]  # fmt: skip


def attempt(function, *args):
    """Call it, and differentiate what it returns. Returns whether the call was accepted."""
    accepted = False
    try:
        result, accepted = function(*args), True
        if type(result) is mt.Tensor and result.requires_grad:
            result.sum().backward(retain_graph=True)
    except FAULTS as error:
        error.add_note(f"From {function} with {[type(arg).__name__ for arg in args]}.")
        raise
    except Exception:
        pass
    return accepted


def bombard(function):
    """Nonsense in each of the first three places, after sensible arguments and before one."""
    values, sensible = nonsense(), leaf([[1.0, 2.0], [3.0, 4.0]]) * 1
    attempt(function)
    for value in values:
        for args in [(value,), (value, sensible), (sensible, value), (sensible, 0, value)]:
            attempt(function, *args)


def entries(module):
    names = getattr(module, "__all__", None) or dir(module)
    found = [getattr(module, name) for name in names if not name.startswith("_")]
    return [each for each in found if callable(each) and not inspect.ismodule(each)]


def functions():
    pictures = [mt.Graph, mt.diagnose, mt.draw, mt.explain, mt.explore, mt.inspect]
    modules = [mt, mt.autograd, mt.linalg, mt.functional, mt.testing, mt.nn, mt.optim]
    for function in itertools.chain(*map(entries, modules), [mt.Graph.of]):
        if function in pictures:  # a sensible first argument would start a layout each time
            for value in nonsense()[:-4]:
                attempt(function, value)
        else:
            bombard(function)


def tensors():
    never = {"__class__", "__init_subclass__", "__new__", "__subclasshook__"}
    names = [name for name in dir(mt.Tensor) if name not in never]
    for name, position in itertools.product(names, range(-5, 0)):
        values = nonsense()
        tensor = values[position]
        attempt(getattr, tensor, name)
        if callable(member := getattr(mt.Tensor, name)):
            attempt(member, tensor)
            for value in values:
                attempt(member, tensor, value)
                attempt(member, tensor, 0, value)
                attempt(member, value, tensor)
        else:
            for value in values:
                attempt(setattr, tensor, name, value)
            attempt(delattr, tensor, name)


def rules_and_hooks():
    """Whatever they return, a pass either stores a gradient that fits or stores nothing."""
    shapes = [(), (2,), (2, 2)]
    for value, shape, record in itertools.product(nonsense(), shapes, [False, True]):
        x = leaf(np.ones(shape))
        attempt(mt.op("forward", lambda x, value=value: value, lambda g, out, x: g), x)
        odd = mt.op("odd", np.sin, lambda g, out, x, value=value: value)
        hooked = x * 1
        hooked.register_hook(lambda g, value=value: value)
        for y in (odd(x), hooked):
            x.grad = None
            if attempt((y + x).sum().backward, None, None, record):
                assert (x.grad.shape, x.grad.dtype) == (shape, np.float64)
            else:
                assert x.grad is None


def run(part):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
        part()
    x = leaf(3.0)
    (x * x).backward()
    check(x.grad, 6.0)
