import numpy as np
import scipy.special

from tests.ops.table import X, case

AXES = [
    {},
    {"axis": 0},
    {"axis": -1},
    {"axis": 1, "keepdims": True},
    {"axis": (2, 0)},
    {"axis": ()},
    {"keepdims": True},
]


def with_zeros(x):
    x.flat[::4] = 0
    return x


def logsumexp(a, axis=None, keepdims=False):
    total = np.log(np.sum(np.exp(a), axis, keepdims=keepdims))
    if a.ndim and a.size:
        np.testing.assert_allclose(total, scipy.special.logsumexp(a, axis, None, keepdims), 1e-4)
    return total


CASES = [
    *[
        case(name, X(2, 3, 2), **axes)
        for name in ("sum", "mean", "prod", "max", "min", "var", "std")
        for axes in AXES
    ],
    *[case("logsumexp", X(2, 3, 2), reference=logsumexp, **axes) for axes in AXES],
    *[
        case(name, X(2, 3, 2, make=with_zeros), slope="none", **axes)
        for name in ("any", "all", "count_nonzero")
        for axes in AXES[::2]
    ],
    *[case(name, X(3, 3), 1, np.float64) for name in ("sum", "mean", "prod", "var", "std")],
    case("amax", X(2, 3), 1),
    case("amin", X(2, 3), 1),
    case("var", X(2, 3), axis=1, ddof=1),
    case("std", X(2, 3), ddof=1),
    case("prod", X(2, 3, make=with_zeros), axis=1),
    case("prod", X(2, 3, make=with_zeros)),
    *[case(name, X(2, 3), axis) for name in ("cumsum", "cumprod") for axis in (None, 0, -1)],
    case("cumprod", X(2, 5, make=with_zeros), axis=1),
    case("cumsum", X(4), dtype=np.float64),
    *[case("sort", X(3, 4), axis) for axis in (None, 0, -1)],
    case("sort", X(4), kind="stable"),
    case("diff", X(3, 4)),
    *[case("diff", X(3, 4), n, 0) for n in (2, 5)],
    case("diff", X(3, 4), 0, reference=lambda a, n: a.copy()),
    case("diff", X(2, 3), 1, -1, X(), X(2, 2)),
    case("diff", np.array([True, False, False]), slope="none"),
    case("trace", X(3, 3)),
    case("trace", X(3, 2, 4), 1, 0, -1),
    *[
        case(name, X(3, 4), axis, slope="none")
        for name in ("argmax", "argmin")
        for axis in (None, 0, -1)
    ],
    *[case("argsort", X(3, 4), axis, "stable", slope="none") for axis in (None, 0, -1)],
    case("argmax", X(3, 4), axis=1, keepdims=True, slope="none"),
    case("nonzero", X(3, 4, make=with_zeros), slope="none"),
    case("argwhere", X(3, 4, make=with_zeros), slope="none"),
    case("searchsorted", X(5, make=np.sort), X(3), side="right", slope="none"),
    case("unique", X(2, 3, make=np.round), slope="zero"),
    case("unique", X(2, 3, make=np.round), True, True, True, slope="zero"),
    case("unique", X(6, 2, make=np.sign), return_counts=True, axis=0, slope="zero"),
    case("unique", X(5), return_inverse=True, equal_nan=False, slope="zero"),
]
