"""Whether the user's PyTorch can be read. What we use of its insides changes without notice."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

OLDEST, NEWEST = (2, 9), (2, 14)  # the versions that pass our tests


def is_imported() -> bool:
    return hasattr(sys.modules.get("torch"), "autograd")


def incompatibility() -> str | None:
    """Why the PyTorch that the user has imported cannot be read, if there is one that cannot."""
    return fault_of(str(sys.modules["torch"].__version__)) if is_imported() else None


@cache
def fault_of(version: str) -> str | None:
    if OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST:
        return None
    from microtape.tracing.pytorch.trial import run_trial

    with ThreadPoolExecutor(1) as thread:  # which is in none of the user's modes, such as no_grad
        error = thread.submit(run_trial).exception()
    if error is None:
        return None
    versions = ">={}.{},<{}.{}".format(*OLDEST, NEWEST[0], NEWEST[1] + 1)
    return (
        f"microtape cannot record or show programs of PyTorch {version}: a small trial gave "
        f'{error!r}. Install a version that it is tested with, by `pip install "torch{versions}"`, '
        "and restart Python."
    )


def check_compatibility() -> None:
    if reason := incompatibility():
        raise RuntimeError(reason)
