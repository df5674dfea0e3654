"""The first ops."""

from typing import Any

import numpy as np

from microtape._engine import Tensor, add_method, kernels, provide
from microtape.ops.registry import primitive, public
from microtape.ops.tensors import as_tensor

add = public(primitive("add", np.add, lambda g, out, x, y: g, lambda g, out, x, y: g))
subtract = public(
    primitive("subtract", np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
)
multiply = public(
    primitive("multiply", np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
)
divide = public(
    primitive("divide", np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)
)
negative = public(primitive("negative", np.negative, lambda g, out, x: -g))
positive = public(primitive("positive", np.positive, lambda g, out, x: g))
exp = public(primitive("exp", np.exp, lambda g, out, x: g * out))
log = public(primitive("log", np.log, lambda g, out, x: g / x))
sqrt = public(primitive("sqrt", np.sqrt, lambda g, out, x: g * (0.5 / out)))
sin = public(primitive("sin", np.sin, lambda g, out, x: g * cos(x)))
cos = public(primitive("cos", np.cos, lambda g, out, x: g * -sin(x)))
tanh = public(primitive("tanh", np.tanh, lambda g, out, x: g * (1 - out * out)))
sigmoid = public(primitive("sigmoid", kernels.sigmoid, lambda g, out, x: g * (out * (1 - out))))
gate = primitive("gate", kernels.gate, lambda g, out, value, x: gate(g, x), None)
relu = public(primitive("relu", kernels.relu, lambda g, out, x: gate(g, x)))
floor = public(primitive("floor", np.floor, None))
for _name in "less less_equal equal not_equal greater greater_equal bitwise_and bitwise_or".split():
    provide(**{_name: public(primitive(_name, getattr(np, _name), None, None))})
where = public(
    primitive(
        "where",
        np.where,
        None,
        lambda g, out, c, x, y: where(c, g, 0),
        lambda g, out, c, x, y: where(c, 0, g),
    )
)


def _power_base(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if not y.requires_grad and y.ndim == 0:
        n = y.item()
        return (
            g * 0 if n == 0 else g if n == 1 else g * (2 * x) if n == 2 else g * (n * x ** (n - 1))
        )
    return g * (y * x ** where((x == 0) & (y == 0), y, y - 1))


power = public(
    primitive(
        "power", np.power, _power_base, lambda g, out, x, y: g * (out * log(where(x == 0, 1, x)))
    )
)
matmul = public(
    primitive(
        "matmul",
        np.matmul,
        lambda g, out, a, b: g @ b.T if b.ndim == 2 else reshape(g, (*g.shape, 1)) * b,
        lambda g, out, a, b: (
            a.T @ g if a.ndim == 2 else reshape(a, (-1, 1)) * g if b.ndim == 2 else g * a
        ),
    )
)


def _sum_to(x: Any, shape: Any) -> Any:
    extra = x.ndim - len(shape)
    axes = (*range(extra), *(extra + i for i, n in enumerate(shape) if n == 1))
    return x.sum(axes).reshape(shape)


def _scatter(x: Any, index: Any, shape: Any) -> Any:
    out = np.zeros(shape, x.dtype)
    np.add.at(out, index, x)
    return out


def _assign(x: Any, v: Any, index: Any) -> Any:
    x = x.copy()
    x[index] = v
    return x


def _kept(g: Tensor, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    return (
        g if keepdims or axis is None else reshape(g, np.expand_dims(np.empty(g.shape), axis).shape)
    )


sum_to = primitive("sum_to", _sum_to, lambda g, out, x, shape: broadcast_to(g, x.shape))
_broadcast = primitive(
    "broadcast_to", lambda x, shape: np.broadcast_to(x, shape), lambda g, out, x, shape: g
)
_reshape = primitive(
    "reshape", lambda x, shape: x.reshape(shape), lambda g, out, x, shape: reshape(g, x.shape)
)
transpose = public(primitive("transpose", lambda x: x.T, lambda g, out, x: g.T))
_astype = primitive("astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g)
_getitem = primitive(
    "getitem",
    lambda x, index: x[index],
    lambda g, out, x, index: scatter(g, index=index, shape=x.shape),
)
_getitem.add_into = lambda total, g, index: np.add.at(total, index, g)
scatter = primitive("scatter", _scatter, lambda g, out, x, index, shape: g[index])
assign = primitive(
    "assign",
    _assign,
    lambda g, out, x, v, index: assign(g, 0, index=index),
    lambda g, out, x, v, index: sum_to(g[index], shape=v.shape),
)
_sum = primitive(
    "sum",
    lambda x, axis, keepdims: x.sum(axis, keepdims=keepdims),
    lambda g, out, x, **o: broadcast_to(_kept(g, x, **o), x.shape),
)
_log_softmax = primitive(
    "log_softmax",
    lambda x, axis: x - np.logaddexp.reduce(x, axis, keepdims=True),
    lambda g, out, x, axis: g - exp(out) * sum(g, axis, keepdims=True),
)


@public
def broadcast_to(x: Any, shape: Any) -> Tensor:
    return _broadcast(x, shape=shape)


def reshape(x: Any, *shape: Any) -> Tensor:
    return _reshape(x, shape=shape[0] if len(shape) == 1 else shape)


def astype(x: Any, dtype: Any) -> Tensor:
    return _astype(x, dtype=dtype)


def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return _sum(x, axis=axis, keepdims=keepdims)


def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    total = sum(x, axis, keepdims)
    return total / (as_tensor(x).size // total.size)


@public
def log_softmax(x: Any, axis: int = -1) -> Tensor:
    return _log_softmax(x, axis=axis)


for _f in (reshape, astype, sum, mean):
    public(_f, method=True)
add_method("T", property(transpose))
provide(
    add=add,
    subtract=subtract,
    multiply=multiply,
    divide=divide,
    negative=negative,
    positive=positive,
    power=power,
    matmul=matmul,
    sum_to=sum_to,
    astype=astype,
    getitem=lambda x, index: _getitem(x, index=index),
    assign=lambda x, index, v: assign(x, v, index=index),
)
