"""Memory, scaling and import time. Start from run.py."""

import gc
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import by_hand
import numpy as np

import microtape as mt


def peak_bytes(work: Callable[[], Any]) -> int:
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds(work: Callable[[], Any], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def scalar_chain(nodes: int) -> None:
    y = x = mt.tensor(1.0, requires_grad=True)
    for _ in range(nodes):
        y = y + x
    y.backward()


def read_every_element(size: int) -> None:
    x = mt.tensor(np.ones(size), requires_grad=True)
    sum(x[i] for i in range(size)).backward()


def large_mlp_peaks() -> tuple[int, int]:
    """The peak over ten steps, so that what recent passes keep is counted too."""
    arrays, inputs, labels = by_hand.mlp_problem(256, [784, 512, 512, 10])
    w1, b1, w2, b2, w3, b3 = parameters = [mt.tensor(a, requires_grad=True) for a in arrays]
    x = mt.tensor(inputs)

    def ours() -> None:
        for _ in range(10):
            for parameter in parameters:
                parameter.grad = None
            loss = mt.cross_entropy(mt.relu(mt.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3, labels)
            loss.backward()

    def theirs() -> None:
        for _ in range(10):
            by_hand.mlp(arrays, inputs, labels)

    return peak_bytes(ours), peak_bytes(theirs)


def report_seconds(report: Callable[[Any, Any], Any]) -> float:
    """On a chain, or on a scalar network, of 100,000 nodes: whichever is slower."""
    rng = np.random.default_rng(0)
    x = y = mt.tensor(0.5, requires_grad=True)
    for _ in range(50_000):
        y = mt.sin(y) + x
    weights = [[mt.tensor(w, requires_grad=True) for w in row] for row in rng.normal(size=(20, 16))]
    loss = 0
    for point in rng.normal(size=(105, 16)).tolist():
        for row in weights:
            loss = loss + mt.tanh(sum(w * value for w, value in zip(row, point, strict=True)) / 4)
    cases = [(y, x), (loss, weights[0][0])]
    return max(seconds(lambda case=case: repr(report(*case)), 3) for case in cases)


def extra_import_seconds() -> float:
    code = "import numpy, timeit; print(timeit.timeit('import microtape', number=1))"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    return statistics.median(runs)


def main() -> None:
    small, large = (peak_bytes(lambda n=n: scalar_chain(n)) for n in (100_000, 1_000_000))
    quick, slow = (seconds(lambda n=n: scalar_chain(n)) for n in (100_000, 1_000_000))
    few, many = (seconds(lambda n=n: read_every_element(n)) for n in (10_000, 100_000))
    ours, theirs = large_mlp_peaks()
    print("\n| Measure | Result |\n| --- | --- |")
    for measure, result in [
        ("Bytes a scalar node, at the peak of its backward pass", f"{large / 1e6:.0f}"),
        ("Memory, 1,000,000 nodes over 100,000", f"{large / small:.1f}×"),
        ("Time, 1,000,000 nodes over 100,000", f"{slow / quick:.1f}×"),
        ("Time, reading every `x[i]` of 100,000 over 10,000", f"{many / few:.1f}×"),
        ("Peak memory of the large MLP over hand-written NumPy", f"{ours / theirs:.2f}×"),
        ("`mt.explain` of 100,000 nodes", f"{report_seconds(mt.explain):.1f} s"),
        ("`mt.diagnose` of 100,000 nodes", f"{report_seconds(lambda y, _: mt.diagnose(y)):.1f} s"),
        ("`import microtape` after `import numpy`", f"{1000 * extra_import_seconds():.0f} ms"),
    ]:
        print(f"| {measure} | {result} |")


if __name__ == "__main__":
    main()
