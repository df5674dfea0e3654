"""Small tools that many tests share."""

import os
import subprocess
import sys
import textwrap

import numpy as np

import microtape as mt


def leaf(data, **options):
    return mt.tensor(data, requires_grad=True, **options)


def check(got, want, rtol=1e-10):
    """Compare shape and values; a missing gradient or a NaN never passes."""
    assert got is not None
    got = np.asarray(got.numpy() if hasattr(got, "numpy") else got)
    want = np.asarray(want, dtype=complex if np.iscomplexobj(want) else float)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-12, equal_nan=False)


def run_isolated(body):
    """Run code in a child process, so a crash or a hang fails one test only."""
    code = f"import numpy as np, microtape as mt\n{textwrap.dedent(body)}\nprint('finished')"
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(p for p in sys.path if p))
    child = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120
    )
    assert child.returncode == 0, (child.returncode, child.stderr[-2000:])
    assert child.stdout.strip().endswith("finished")
