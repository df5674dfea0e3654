"""A picture runs rules again, and a user's own rule may draw random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from microtape.ops.sampling import generator


@contextmanager
def random_state_kept(needed: bool) -> Iterator[None]:
    """Put back the state of Python's, NumPy's and microtape's global generators."""
    if not needed:  # then leave them alone: another thread may be drawing from them
        yield
        return
    ours = generator().bit_generator
    states = random.getstate(), np.random.get_state(), ours.state  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        ours.state = states[2]
