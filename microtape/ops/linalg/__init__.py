"""Linear algebra, as `mt.linalg.f` or `np.linalg.f`. Axes before the last two are a batch.

>>> a = mt.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
>>> mt.grad(mt.linalg.det(a), a)
tensor([[ 4., -3.],
        [-2.,  1.]])
"""

from numpy.linalg import LinAlgError

from microtape.ops.linalg.determinants import det, slogdet
from microtape.ops.linalg.eigen import eig, eigvals
from microtape.ops.linalg.inverses import inv, pinv, solve
from microtape.ops.linalg.matrix_functions import expm, matrix_power
from microtape.ops.linalg.norms import norm
from microtape.ops.linalg.orthogonal import lstsq, qr
from microtape.ops.linalg.singular import svd, svdvals
from microtape.ops.linalg.symmetric import cholesky, eigh, eigvalsh
from microtape.ops.linalg.triangular import cho_solve, solve_triangular
from microtape.ops.translations import translating

__getattr__ = translating("linalg")

__all__ = [
    "LinAlgError",
    "cho_solve",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
