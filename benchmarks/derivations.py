"""How long derive and the two checks take. Run: python -m benchmarks.derivations

They have no peer, so each is also given as a ratio to the program's own forward and backward pass.
"""

import timeit
from collections.abc import Callable
from typing import Any

import microtape as mt


def layers(count: int, width: int) -> tuple[mt.Tensor, list[mt.Tensor]]:
    """Two forward lines for each layer."""
    weights = [mt.randn(width, width, requires_grad=True) for _ in range(count)]
    h = mt.randn(32, width)
    for weight in weights:
        z = h @ weight / width**0.5
        h = h + mt.tanh(z)
    return (h**2).mean(), weights


def milliseconds(call: Callable[[], Any]) -> float:
    return 1000 * min(timeit.repeat(call, number=1, repeat=5))


def report(count: int, width: int) -> None:
    loss, weights = layers(count, width)
    right = dict(zip(weights, mt.grad(loss, weights, retain_graph=True), strict=True))
    wrong = right | {weights[0]: right[weights[0]] * mt.randn(width, width)}
    own = milliseconds(lambda: layers(count, width)[0].backward())
    for name, call in {
        "derive": lambda: mt.derive(loss),
        "check_gradients, all right": lambda: mt.check_gradients(loss, right),
        "check_gradients, a mistake of no known kind": lambda: mt.check_gradients(loss, wrong),
    }.items():
        time = milliseconds(call)
        print(
            f"| {name} | {2 * count} lines, width {width} | {time:,.0f} ms | {time / own:,.0f}× |"
        )


if __name__ == "__main__":
    for size in [(3, 8), (50, 8), (50, 256)]:
        report(*size)
    ours = milliseconds(lambda: mt.check_engine(lambda x: mt.tensor(x, requires_grad=True)))
    print(f"| check_engine, on microtape | every small program | {ours:,.0f} ms | |")
