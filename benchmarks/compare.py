"""Check that all contestants agree, time them in turns, and print a table. Start from run.py."""

import platform
import statistics
import sys
import time
from importlib.metadata import version

import numpy as np
from libraries import Step
from threadpoolctl import threadpool_info
from workloads import WORKLOADS, Steps

ROUNDS = 9
SECONDS_A_TURN = 0.1
EAGER_PEERS = ["micrograd", "PyTorch", "autograd", "MyGrad"]
OTHERS = ["NumPy", "jax.jit", "record()"]


def seconds_per_call(step: Step, at_least: float) -> float:
    calls, start = 0, time.process_time()
    while True:
        step()
        calls += 1
        if (elapsed := time.process_time() - start) >= at_least:
            return elapsed / calls


def check_agreement(steps: Steps) -> None:
    expected = steps["PyTorch"]()
    for name, step in steps.items():
        for got, want in zip(step(), expected, strict=True):
            np.testing.assert_allclose(np.asarray(got), want.numpy(), 1e-8, 1e-12, err_msg=name)


def rounded(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def measure(title: str, steps: Steps) -> str:
    first_call = {name: seconds_per_call(step, 0) for name, step in steps.items()}
    check_agreement(steps)
    turns: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            turns[name].append(seconds_per_call(step, SECONDS_A_TURN))
    typical = {name: statistics.median(seconds) for name, seconds in turns.items()}

    def ratio(name: str) -> str:
        if name not in typical:
            return ""
        times = rounded(typical[name] / typical["microtape"]) + "×"
        if name == "jax.jit":
            return f"{times} after {first_call[name]:.2f} s"
        is_fastest_peer = name == min(set(EAGER_PEERS) & set(typical), key=typical.__getitem__)
        return f"**{times}**" if is_fastest_peer else times

    return row(
        [title, rounded(1000 * typical["microtape"]) + " ms", *map(ratio, EAGER_PEERS + OTHERS)]
    )


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    sys.setrecursionlimit(20_000)  # micrograd and MyGrad sort their graphs recursively
    packages = ["numpy", "torch", "autograd", "micrograd", "mygrad", "jax"]
    print(f"Python {platform.python_version()},", ", ".join(f"{p} {version(p)}" for p in packages))
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print("OpenBLAS kernels:", ", ".join(sorted(kernels)))
    print(
        "Each ratio is that contestant's time over microtape's; bold is the fastest eager peer.\n"
    )
    heading = ["Workload", "microtape", *EAGER_PEERS, *OTHERS]
    print(row(heading), row(["---"] * len(heading)), sep="\n")
    for workload in WORKLOADS:
        if workload.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(measure(str(workload.__doc__), workload()), flush=True)


if __name__ == "__main__":
    main()
