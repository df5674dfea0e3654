import numpy as np

from tests.ops.table import X, case


def invertible(a):
    return a + 4 * np.eye(a.shape[-1]) if a.ndim > 1 else a


def definite(a):
    """Positive definite in either triangle, but not symmetric."""
    return a / 4 + np.diag(np.arange(2.0, 2 + a.shape[-1])) if a.ndim > 1 else a


def graded(a):
    """With singular values well apart, and well above zero."""
    return a / 4 + np.eye(*a.shape[-2:]) * np.arange(2.0, 2 + a.shape[-1]) if a.ndim > 1 else a


def rank_one(a):
    return a[..., :, :1] * np.ones(a.shape) if a.ndim > 1 else a


def squares(make):
    return [X(3, 3, make=make), X(2, 1, 2, 2, make=make)]


RECTANGLES = [X(*shape, make=graded) for shape in [(3, 3), (4, 2), (2, 4), (2, 3, 2)]]

CASES = [
    *[case(f"linalg.{name}", a) for name in ("inv", "det", "slogdet") for a in squares(invertible)],
    *[case("linalg.det", a) for a in squares(rank_one) + squares(np.zeros_like)],
    case("linalg.slogdet", X(3, 3, make=lambda a: -invertible(a))),
    *[
        case("linalg.solve", X(*a, make=invertible), X(*b))
        for a, b in [
            [(3, 3), (3,)],
            [(3, 3), (3, 2)],
            [(2, 2, 2), (2,)],
            [(3, 3), (2, 3, 1)],
            [(2, 1, 3, 3), (2, 3, 2)],
        ]
    ],
    *[
        case("linalg.cholesky", a, upper=upper)
        for a in squares(definite)
        for upper in (False, True)
    ],
    *[
        case(f"linalg.{name}", a, UPLO=triangle)
        for name in ("eigh", "eigvalsh")
        for a in squares(definite)
        for triangle in "LU"
    ],
    *[case("linalg.svd", a, full_matrices=False) for a in RECTANGLES],
    *[case("linalg.svd", X(*shape, make=graded)) for shape in [(2, 2), (3, 2), (2, 2, 3)]],
    case("linalg.svd", X(3, 2, make=graded), compute_uv=False),
    case(
        "linalg.svd",
        X(5, 2, make=graded),
        call=lambda a: (lambda u, s, vh: u[..., :2] * s @ vh)(*np.linalg.svd(a)),
        edges=False,
    ),
    *[case(f"linalg.{name}", a) for name in ("svdvals", "pinv") for a in RECTANGLES],
    case("linalg.pinv", X(4, 3, make=graded), rtol=None),
    case("linalg.pinv", X(4, 3, make=graded), rcond=0.62, edges=False),  # cuts one of three off
    case(
        "linalg.pinv",
        X(4, 2, make=graded),
        X(2, 3, make=graded),
        call=lambda a, b: np.linalg.pinv(a @ b, 1e-5),
        edges=False,
    ),
    case("linalg.norm", X(2, 3, 2)),
    case("linalg.norm", X(2, 3), keepdims=True),
    case("linalg.norm", X(2, 3), axis=-1),
    case("linalg.norm", X(2, 3), 3, 0, True),
    case("linalg.norm", X(2, 3, 2), axis=(2, 0)),
    case("linalg.norm", X(4), 0, slope="zero"),
    *[case("linalg.norm", X(4), p) for p in (1, 2, 3, 4, 1.5, 0.5, -1, -2, np.inf, -np.inf)],
    *[case("linalg.norm", X(2, 3), p, 1) for p in (1, 3, np.inf)],
    *[
        row
        for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
        for row in [
            case("linalg.norm", X(3, 2, make=graded), p),
            case("linalg.norm", X(2, 2, 3), p, (2, 0), keepdims=True),
        ]
    ],
]
