"""Beginners' mistakes. Each error is of the expected kind, and names the cause and the remedy."""

import math

import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf

# Below, x is a number, v has shape (3,) and m has shape (2, 3). All three are named leaves.
MISTAKES = [
    # Passes
    ("(v * 2).backward()", RuntimeError, "multiply of shape (3,)", "one number", ".sum()"),
    ("(v * 2).backward(1.0)", ValueError, "seed of shape ()", "(3,)", "ones_like"),
    ("y = x * x; y.backward(); y.backward()", RuntimeError, "multiply", "second", "retain_graph"),
    ("mt.tensor(1.0, name='c').backward()", RuntimeError, "'c'", "constant", "requires_grad=True"),
    ("(v > 0).mean().backward()", RuntimeError, "constant", "comparison"),
    ("v.argmax().backward()", RuntimeError, "int64", "no slope", "smooth"),
    ("with mt.no_grad(): (x * x).backward()", RuntimeError, "made under no_grad", "outside"),
    ("mt.grad(mt.grad(x**3, x), x)", RuntimeError, "constant", "create_graph=True"),
    ("mt.grad(x * x, v)", RuntimeError, "'v' of shape (3,)", "not depend", "allow_unused"),
    ("mt.grad(x * x, 2.0)", TypeError, "not float", "mt.tensor("),
    ("mt.grad(lambda x: x * x, x)", TypeError, "function", "mt.functional.grad"),
    ("mt.grad(x * x, x)[0]", IndexError, "one number", "leave out the [0]"),
    ("x - x.grad", TypeError, "None", "until backward()"),
    ("with mt.no_grad: pass", TypeError, "`with mt.no_grad():`"),
    # Shapes
    ("m + v[:2]", ValueError, "add", "'m' of shape (2, 3)", "(2,)", "not broadcast", "[:, None]"),
    ("m @ m", ValueError, "matmul", "'m' of shape (2, 3)", "inner lengths", ".T"),
    ("x @ v", ValueError, "matmul", "'x' of shape ()", "single number", "use *"),
    ("m.reshape(4, 2)", ValueError, "reshape", "'m' of shape (2, 3)", "size 6", "-1"),
    ("mt.stack([v, m])", ValueError, "'v' of shape (3,)", "'m' of shape (2, 3)", "concatenate"),
    ("m[2]", IndexError, "'m' of shape (2, 3)", "index 2", "from 0"),
    ("m[4 / 2]", IndexError, "float64", "//"),
    ("v.item()", ValueError, "'v' of shape (3,)", "one element", ".numpy()"),
    ("if v > 0: pass", ValueError, "(3,)", "ambiguous", "mt.where"),
    ("mt.zeros(2, 3)", TypeError, "mt.zeros((2, 3))"),
    # Updates
    ("x -= 0.1", RuntimeError, "-=", "'x' of shape ()", "leaf", "mt.no_grad()", ".data"),
    ("v[0] = 1", RuntimeError, "'v' of shape (3,)", "leaf", "mt.no_grad()", ".copy()"),
    ("t = mt.zeros((2, 2)); t[0][1] = 1", RuntimeError, "(2,)", "a view", "t[0, 1] = v"),
    ("t = mt.tensor([0, 0]); t[0] = x", TypeError, "'x'", "int64", "lose its gradient", "float"),
    ("t = mt.tensor(0); t += x", TypeError, "+=", "int64", "mt.tensor(0.0)"),
    ("a = np.zeros(3); a += v", TypeError, "np.add", "lost", "array = array + tensor"),
    ("(x * 2).requires_grad = False", RuntimeError, "multiply", "leaf", ".detach()"),
    # Making tensors
    ("mt.tensor(np.arange(3), requires_grad=True)", TypeError, "(3,)", "int64", "dtype=float"),
    ("mt.tensor(1, 2, 3)", TypeError, "not 2", "one list"),
    ("mt.tensor([x, x])", TypeError, "lose their gradients", "mt.stack"),
    ("mt.tensor([[1, 2], [3]])", ValueError, "ragged", "Pad"),
    ("mt.tensor(i for i in range(3))", TypeError, "generator", "in a list"),
    # Habits from mathematics and other libraries
    ("x ^ 2", TypeError, "'x' of shape ()", "exclusive or", "x ** 2"),
    ("v > 0 & v < 1", TypeError, "'v' of shape (3,)", "(x > 0) & (x < 1)"),
    ("mt.arange(1, 3) ** -1", ValueError, "power", "not whole", "-1.0"),
    ("m.sum(dim=0)", TypeError, "sum", "'dim'", "axis="),
    ("m.transpose(0, 1)", ValueError, "'m' of shape (2, 3)", "PyTorch", "swapaxes"),
    ("m.size(0)", TypeError, "number of elements", ".shape[0]"),
    ("m.view(-1)", AttributeError, ".reshape("),
    ("m.tril()", AttributeError, "mt.tril(t)"),
    ("mt.cat([v, v])", AttributeError, "mt.concatenate"),
    ("mt.float32", AttributeError, "np.float32"),
    ("np.mean([x, x])", RuntimeError, "'x' of shape ()", "no gradient flows", "mt.stack"),
    ("np.nanmedian(v)", TypeError, "nanmedian", "no derivative", "mt.op"),
    # Training
    ("mt.cross_entropy(m, [0, 3])", IndexError, "'m' of shape (2, 3)", "label 3", "0 to 2"),
    ("mt.cross_entropy(m, [0.0, 1.0])", TypeError, "integers", ".astype(int)"),
    ("mt.mse_loss(v[:, None], v)", ValueError, "(3, 1)", "'v' of shape (3,)", "reshape"),
    ("mt.nn.Linear(4, 2)(m)", ValueError, "Linear(4, 2)", "'m' of shape (2, 3)", "in_features"),
    ("mt.optim.SGD([x * 2], lr=0.1)", ValueError, "multiply", "leaves", "nn.Parameter"),
    # Own ops and hooks
    ("mt.op('f', mt.sin, None)(x)", TypeError, "forward function of f", "with NumPy"),
    ("mt.op('f', np.sin, lambda g, x: g)(x).backward()", TypeError, "of f", "rule(g, out, "),
    ("mt.op('f', np.sin, lambda g, out, x: None)(x).backward()", TypeError, "of f", "return one"),
    ("x.register_hook(str); x.backward()", TypeError, "text", "hook on 'x'", "a new one or None"),
    # The gradient is lost, but the program may mean it
    ("(x * 2).grad", UserWarning, "multiply", "intermediate", "retain_grad"),
    ("math.exp(x)", UserWarning, "'x' of shape ()", "no gradient flows", "mt.exp"),
    ("mt.tensor(v)", UserWarning, "mt.tensor()", "'v' of shape (3,)", ".detach()"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_the_message_teaches_and_nothing_is_lost(mistake):
    code, kind, *phrases = mistake
    values = {"x": 2.0, "v": [1.0, 2.0, 3.0], "m": np.ones((2, 3))}
    tensors = {name: leaf(value, name=name) for name, value in values.items()}
    with pytest.raises(kind) as caught:
        exec(code, {"mt": mt, "np": np, "math": math, **tensors})
    message = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert [phrase for phrase in phrases if phrase not in message] == []
    assert "ufunc" not in message
    for name, tensor in tensors.items():
        check(tensor, values[name])
