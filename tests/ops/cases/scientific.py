import numpy as np
import scipy.linalg
import scipy.special

import microtape as mt
from tests.ops.cases.linalg import RECTANGLES, graded, invertible
from tests.ops.table import X, case

POSITIVE = {"low": 0.5, "high": 3.0}


def special(name, *inputs):
    return case(name, *inputs, call=getattr(scipy.special, name))


def rising(a):
    return np.cumsum(0.5 + abs(a) / 4, -1) if a.ndim else a


def turning(a):
    """With one real eigenvalue and a complex pair."""
    return a / 8 + np.array([[1, -2, 0], [0.7, 1, 0], [0, 0, 3]])


def in_each(function):
    """SciPy's, for batches, and in NumPy's dtype."""

    def reference(a, b, **options):
        side = "(n)" if b.ndim == 1 else "(n,k)"
        each = np.vectorize(
            lambda a, b: function(a, b, **options), signature=f"(n,n),{side}->{side}"
        )
        return each(a, b)

    return reference


def cho_solve(library, lower):
    return lambda c, b: library.cho_solve((c, lower), b)


def least_squares(a, b):
    """For a matrix of rank 2, however its factors move."""
    return np.linalg.lstsq(a @ b, np.arange(4, dtype=a.dtype), 1e-5)[0]


def complete_qr(a):
    """Free of the added column's phase, which is arbitrary for complex numbers."""
    q, r = np.linalg.qr(a, "complete")
    added = q[..., a.shape[-1] :]
    return added @ added.conj().mT, r


def eigenvectors_squared(a):
    """Free of each vector's sign, which LAPACK may flip at any step."""
    values, vectors = np.linalg.eig(a)
    return values, vectors * vectors


SIDES = [((3, 3), (3,)), ((2, 2, 2), (2,)), ((3, 3), (2, 3, 2))]

CASES = [
    *[
        special(name, X(2, 3))
        for name in [
            "erf",
            "erfc",
            "expit",
            "ndtr",
            "log_ndtr",
            "j0",
            "j1",
            "i0",
            "i1",
            "i0e",
            "i1e",
        ]
    ],
    *[
        special(name, X(2, 3, **POSITIVE))
        for name in ["gamma", "gammaln", "digamma", "y0", "y1", "k0", "k1", "k0e", "k1e"]
    ],
    *[special(name, X(3, low=-1.7, high=-1.3)) for name in ("gamma", "gammaln", "digamma")],
    special("log_ndtr", X(4, low=-7, high=-3)),
    special("erfinv", X(2, 3, low=-0.8, high=0.8)),
    special("logit", X(2, 3, low=0.2, high=0.8)),
    special("xlogy", X(2, 1), X(3, **POSITIVE)),
    special("betaln", X(2, 1, **POSITIVE), X(3, **POSITIVE)),
    *[
        case("convolve", X(n), X(m), mode)
        for mode in ("full", "same", "valid")
        for n, m in [(5, 2), (3, 4), (3, 3)]
    ],
    case("polyval", X(4), X(2, 3, low=-1, high=1), edges=False),
    case("polyval", X(3, 2, 1), X(3), edges=False),
    case("polyval", [1.0, 0.0, -2.0], X(3)),
    case("interp", X(2, 4, low=0, high=4), X(4, make=rising), X(4)),
    case("interp", X(6, low=-1, high=4), X(3, make=rising), X(3), X(), X(), edges=False),
    case("interp", X(6, low=-5, high=5), X(3, low=0, high=2), X(3), period=2.5),
    case("trapezoid", X(2, 3)),
    case("trapezoid", X(3, 2), X(3), axis=0, edges=False),
    case("trapezoid", X(2, 3), X(2, 3)),
    case("trapezoid", X(4), None, X()),
    case("gradient", X(3, 4), edges=False),
    case("gradient", X(4, 2), X(**POSITIVE), axis=0, edge_order=2, edges=False),
    case("gradient", X(4, 3), X(4, make=rising), 0.5, edge_order=2, edges=False),
    case("gradient", X(2, 2), X(2, make=rising), axis=-1, edges=False),
    case("median", X(2, 3)),
    case("median", X(2, 5), axis=1),
    case("median", X(2, 3, 2), (0, 2), keepdims=True),
    # With `call`, since the method of an ndarray works in place.
    case("partition", X(2, 5), 2, call=np.partition, edges=False),
    case("partition", X(3, 2), [0, -2], None, call=np.partition, edges=False),
    case("cov", X(2, 4), edges=False),
    case("cov", X(4), bias=True),
    case("cov", X(4, 2), X(4), False, ddof=0, edges=False),
    case("cov", X(2, 4), None, True, False, None, [1, 2, 0, 3], X(4, **POSITIVE), edges=False),
    *[case("linalg.qr", a) for a in RECTANGLES],
    case("linalg.qr", X(2, 3, make=graded), "r"),
    case("linalg.qr", X(2, 3, 2, make=graded), call=complete_qr),
    *[
        case("linalg.lstsq", X(*a, make=graded), X(*b), edges=False)
        for a, b in [((4, 2), (4,)), ((4, 3), (4, 2)), ((2, 3), (2,)), ((2, 2), (2, 1))]
    ],
    case(
        "linalg.lstsq", X(4, 2, make=graded), X(2, 3, make=graded), call=least_squares, edges=False
    ),
    case("linalg.eigvals", X(2, 3, 3, make=graded)),
    case("linalg.eigvals", X(3, 3, make=turning), edges=False),
    case("linalg.eig", X(2, 2, 2, make=graded), call=eigenvectors_squared),
    case("linalg.eig", X(3, 3, make=turning), call=eigenvectors_squared, edges=False),
    *[case("linalg.matrix_power", X(2, 2, 2, low=-1, high=1), n) for n in (0, 1, 2, 5)],
    case("linalg.matrix_power", X(3, 3, make=invertible), -3),
    case("linalg.expm", X(3, 3, low=-1.5, high=1), reference=scipy.linalg.expm, edges=False),
    case(
        "linalg.expm",
        X(2, 2, 2, make=lambda a: a * [[[0.1]], [[1.2]]]),
        reference=scipy.linalg.expm,
        edges=False,
    ),
    *[
        case(
            "linalg.solve_triangular",
            X(*a, make=invertible),
            X(*b),
            reference=in_each(scipy.linalg.solve_triangular),
            **options,
        )
        for (a, b), options in zip(
            SIDES,
            [{"lower": True}, {"trans": "C"}, {"trans": 1, "lower": True, "unit_diagonal": True}],
            strict=True,
        )
    ],
    *[
        case(
            "linalg.cho_solve",
            X(*a, make=invertible),
            X(*b),
            call=cho_solve(mt.linalg, lower),
            reference=in_each(cho_solve(scipy.linalg, lower)),
        )
        for (a, b), lower in zip(SIDES, (True, False, True), strict=True)
    ],
]
