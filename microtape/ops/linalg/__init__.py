"""Linear algebra, as `mt.linalg.f` or `np.linalg.f`. Axes before the last two are a batch.

>>> a = mt.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
>>> mt.grad(mt.linalg.det(a), a)
tensor([[ 4., -3.],
        [-2.,  1.]])
"""

from numpy.linalg import LinAlgError

from microtape.ops.linalg.determinants import det, slogdet
from microtape.ops.linalg.inverses import inv, pinv, solve
from microtape.ops.linalg.norms import norm
from microtape.ops.linalg.singular import svd, svdvals
from microtape.ops.linalg.symmetric import cholesky, eigh, eigvalsh

__all__ = [
    "LinAlgError",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "norm",
    "pinv",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
]
