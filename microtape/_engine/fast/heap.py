"""Keep the memory of one training step for the next.

glibc gives freed memory back to the system, and the next step then pays a page fault for every
4 kB, which can be a third of its time. But it adapts: once a program has freed a block of up to
32 MB, it reuses blocks up to that size, and keeps twice as much in reserve. With other allocators
this does nothing.
"""

import contextlib

import numpy as np


def expect_large_arrays() -> None:
    with contextlib.suppress(MemoryError):
        np.empty(31 * 2**20, np.uint8)  # never touched, so it takes no real memory
