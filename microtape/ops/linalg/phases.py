"""A complex eigenvector or singular vector times any e^(iθ) is one too.

The textbook rules hold for results that do not depend on θ. LAPACK picks the θ that makes one
element of each vector real, so for other results we follow how that choice moves.
"""

import numpy as np

from microtape._engine import Tensor
from microtape.ops.linalg.shared import as_row
from microtape.ops.selection import patched
from microtape.ops.tensors import is_complex, value_of


def with_phases_held(g: Tensor, vectors: Tensor, pivot: int | None, what: str) -> Tensor:
    """`g`, with what it asks of each column's phase moved onto the real element in row `pivot`."""
    if not is_complex(vectors) or not vectors.size:
        return g
    torque = (vectors.conj() * g).sum(-2).imag  # the slope of the loss in each θ
    elements = value_of(vectors)[..., pivot or 0, :]
    eps = np.finfo(elements.dtype).eps
    # Near 0, an element says next to nothing about the phase.
    loose = (abs(elements) < eps**0.25) | (abs(elements.imag) > 64 * eps) | (pivot is None)
    noise = eps**0.5 * abs(value_of(g)).max((-2, -1))[..., None]
    if (loose & (abs(value_of(torque)) > noise)).any():
        raise np.linalg.LinAlgError(
            f"This result depends on the phase of {what}, which is arbitrary here, so it has no "
            "derivative. Use them only in ways that e^(iθ) leaves alone, such as abs(v) or v vᴴ."
        )
    if pivot is None:
        return g
    row = np.zeros((vectors.shape[-2], 1), vectors.dtype)
    row[pivot] = 1j
    return g - row * as_row(torque / patched(vectors[..., pivot, :].real, Tensor(loose), np.inf))
