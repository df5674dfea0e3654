import numpy as np

from tests.ops.table import X, case

MATMUL_SHAPES = [
    [(3,), (3,)],
    [(2, 3), (3,)],
    [(3,), (3, 2)],
    [(2, 3), (3, 4)],
    [(3, 3, 3), (3,)],
    [(2, 4, 3), (3,)],
    [(3,), (4, 3, 2)],
    [(4, 2, 3), (3, 2)],
    [(2, 3), (4, 3, 2)],
    [(2, 1, 2, 3), (3, 3, 2)],
]
EINSUMS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("ij, jk", (2, 3), (3, 4)),
    ("ba", (2, 3)),
    ("aB", (2, 3)),
    ("ij->ij", (2, 3)),
    ("ij->", (2, 3)),
    ("ij->j", (2, 3)),
    ("ii", (3, 3)),
    ("ii->i", (3, 3)),
    ("iji->j", (2, 3, 2)),
    ("iijj->ji", (2, 2, 3, 3)),
    ("kk,k->", (3, 3), (3,)),
    ("rc,r->", (2, 3), (2,)),
    ("i,j->", (2,), (3,)),
    (",i->i", (), (3,)),
    ("ij,ij->", (1, 3), (2, 1)),
    ("ij,ij->ij", (1, 3), (2, 1)),
    ("ii,i->", (1, 1), (3,)),
    ("...ij,...jk->...ik", (2, 1, 2, 3), (3, 3, 2)),
    ("i...,i...", (2, 3), (2,)),
    ("a...a->...", (2, 3, 2)),
    ("...,...", (2, 1), (3,)),
    ("A...B,B->...A", (2, 3, 4), (4,)),
    ("ab,bc,cd,da->", (2, 3), (3, 2), (2, 4), (4, 2)),
    ("bij,bjk,k,l->bi", (6, 7, 8), (6, 8, 9), (9,), (2,)),  # large enough to be planned
    ("iij,jk,l->k", (9, 9, 30), (30, 30), (1,)),
]

CASES = [
    *[case("matmul", X(*a), X(*b)) for a, b in MATMUL_SHAPES],
    *[case("dot", X(*a), X(*b)) for a, b in MATMUL_SHAPES if len(a) < 2 or len(b) < 3],
    *[  # NumPy 2.6 deprecates these shapes for its own dot, and says to write this
        case("dot", X(*a), X(*b), reference=lambda a, b: np.tensordot(a, b, (-1, -2)))
        for a, b in MATMUL_SHAPES
        if len(a) >= 2 and len(b) >= 3
    ],
    case("matmul", X(3, 3), call=lambda a: a @ a),
    case("matmul", X(3), call=lambda x: np.arange(6).reshape(2, 3) @ x),
    *[case(name, X(), X(2, 3)) for name in ("dot", "inner", "outer", "kron")],
    *[case(name, X(3), X(3)) for name in ("inner", "outer", "kron", "cross")],
    *[case(name, X(2, 3), X(2, 2, 3)) for name in ("inner", "outer", "kron", "cross")],
    case("cross", X(2, 1, 3), X(4, 3)),
    case("cross", X(3, 2), X(3, 2), axis=0),
    case("cross", X(3, 2), X(2, 3), axisa=0, axisc=0),
    case("tensordot", X(2, 3, 4), X(3, 4, 2)),
    case("tensordot", X(2, 3), X(4), 0),
    case("tensordot", X(2, 3), X(3, 2), 1),
    case("tensordot", X(2, 3), X(2, 4), (0, 0)),
    case("tensordot", X(2, 3, 4), X(4, 5, 2), ([-1, 0], [0, 2])),
    *[
        # NumPy wrongly takes a diagonal of an empty matrix that is not square.
        case("einsum", text, *[X(*shape) for shape in shapes], edges="ii" not in text)
        for text, *shapes in EINSUMS
    ],
    case("einsum", "ij,jk", X(2, 3), X(3, 2), optimize=True),
    case("einsum", X(3, 3), call=lambda a: np.einsum("ij,jk,ki", a, a, a)),
    case("einsum", X(2, 3), [30, 1], X(3, 4), [1, 0]),
    case("einsum", X(2, 3), [..., 1], X(3), [1], [1, ...]),
]
