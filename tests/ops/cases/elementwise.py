import operator

import numpy as np

from tests.ops.table import X, case

POSITIVE = {"low": 0.3, "high": 2.5}
WITHIN_ONE = {"low": -0.85, "high": 0.85}
MASK = np.array([[True, False, True], [False, False, True]])


def away_from_zero(x):
    return x + np.copysign(0.4, x)


ANY, NONZERO = {}, {"make": away_from_zero}
# The slope, the domain of each input, and the ops.
FAMILIES = [
    ("smooth", [ANY], "negative positive abs absolute fabs square exp exp2 expm1 sin cos sinc"),
    ("smooth", [ANY], "arctan atan sinh cosh tanh arcsinh asinh radians deg2rad degrees rad2deg"),
    ("smooth", [ANY], "conj conjugate real imag angle"),
    ("smooth", [POSITIVE], "log log2 log10 log1p sqrt rsqrt"),
    ("smooth", [NONZERO], "reciprocal cbrt rcbrt"),
    ("smooth", [WITHIN_ONE], "tan arcsin asin arccos acos arctanh atanh"),
    ("smooth", [{"low": 1.2, "high": 3}], "arccosh acosh"),
    ("smooth", [ANY, ANY], "add subtract multiply maximum minimum fmax fmin logaddexp logaddexp2"),
    ("smooth", [ANY, NONZERO], "divide true_divide mod remainder hypot arctan2 atan2"),
    ("smooth", [POSITIVE, ANY], "power pow"),
    ("zero", [ANY], "sign floor ceil trunc rint"),
    ("zero", [ANY, NONZERO], "floor_divide"),
    ("none", [ANY], "isnan isinf isfinite isposinf isneginf signbit logical_not"),
    ("none", [ANY, ANY], "equal not_equal less less_equal greater greater_equal isclose"),
    ("none", [ANY, ANY], "logical_and logical_or logical_xor"),
]
NOT_IN_NUMPY = {"rsqrt": lambda x: x**-0.5, "rcbrt": lambda x: np.cbrt(1 / x)}
BROADCASTS = [((2, 3), (2, 3)), ((2, 1), (3,)), ((), (1, 2, 1))]
ALIASES = {"true_divide", "remainder", "atan2", "pow"}


def rows(name, domains, slope):
    if len(domains) == 1:
        return [case(name, X(2, 3, **domains[0]), reference=NOT_IN_NUMPY.get(name), slope=slope)]
    first, second = domains
    operands = [(X(*a, **first), X(*b, **second)) for a, b in BROADCASTS]
    operands += [(X(3, **first), 1.5), (2, X(3, **second))]
    if name in ALIASES or slope == "none":
        operands = operands[1:2]
    return [case(name, *pair, slope=slope, edges=i == 0) for i, pair in enumerate(operands)]


CASES = [
    row
    for slope, domains, names in FAMILIES
    for name in names.split()
    for row in rows(name, domains, slope)
] + [
    *[case("power", X(4, make=away_from_zero), n) for n in (0, 1, 2, 3, -1, -2, 4.0)],
    case("power", X(3, 1), np.arange(4)),
    case("power", X(3, 1), np.arange(4, dtype=np.uint8)),
    case("power", np.array([2, 3, 5], dtype=np.uint8), X(3)),
    case("sinc", X(5, low=-1e-3, high=1e-3)),
    case("angle", X(4), deg=True),
    case("astype", X(3), complex),
    case("multiply", X(3), 1 - 2j),
    case("power", X(3, **POSITIVE), 0.5j),
    case("power", -2 + 1j, X(3)),
    case("round", X(5), slope="zero"),
    case("around", X(5), decimals=1, slope="zero"),
    case("round(t)", X(), call=round, reference=np.round, slope="zero", edges=False),
    case("where", MASK, X(2, 3), X(3)),
    case("where", MASK, X(2, 1), 0.5),
    case("where", MASK * 3, 2, X()),
    case("where", X(2, 3), slope="none"),
    case("select", [MASK, ~MASK[0]], [X(2, 3), X(3)], X()),
    case("select", [MASK, ~MASK[0]], [X(2, 3), 1.5]),
    case("clip", X(2, 3), -1, 1),
    case("clip", X(2, 3), None, 0.5),
    case("clip", X(2, 3), min=0.5),
    case("clip", X(4, 3), X(3, low=-1.5, high=0), X(4, 1, low=0, high=1.5)),
    case("clip", X(4, 3), X(3), X(4, 1)),  # bounds that cross
    case("nan_to_num", X(4), nan=1.0),
    case("astype", X(3), np.float64),
    case("astype", X(3), np.float64, copy=False),
    case("astype", X(3), int, slope="none"),
    case("isclose", X(3), X(3), atol=1.5, slope="none"),
    case("allclose", X(3), X(3), atol=5, slope="none"),
    case("allclose", X(3), X(3), slope="none"),
    case("array_equal", X(3), X(3), slope="none"),
    case("bitwise_and", MASK, MASK[0], slope="none"),
    case("bitwise_or", MASK, MASK[0], slope="none"),
    case("bitwise_xor", np.arange(4), 5, slope="none"),
    case("invert", MASK, slope="none"),
    case("bitwise_not", np.arange(4), slope="none"),
    *[
        case(name, X(2, 3, **POSITIVE), X(3, **POSITIVE), call=getattr(operator, name), slope=slope)
        for names, slope in [
            ("__add__ __sub__ __mul__ __truediv__ __pow__ __mod__", "smooth"),
            ("__floordiv__", "zero"),
            ("__lt__ __le__ __eq__ __ne__ __gt__ __ge__", "none"),
        ]
        for name in names.split()
    ],
    *[case(name, X(3), call=getattr(operator, name)) for name in ("__neg__", "__pos__", "__abs__")],
    case("& | ^ ~", X(5), call=lambda x: ~((x > 0) & (x < 1)) ^ (x < -1) | (x > 1), slope="none"),
]
