import numpy as np

from tests.ops.table import X, case

rng = np.random.default_rng


def made(name, *args, **options):
    return case(name, *args, slope="none", **options)


def normal_like(a, seed):
    real, imaginary = rng(seed).standard_normal((2, *a.shape))
    return np.asarray((real + 1j * imaginary) / 2**0.5 if a.dtype.kind == "c" else real, a.dtype)


CASES = [
    made("zeros", (2, 3)),
    made("zeros", 0, int),
    made("ones", (), dtype=np.float32),
    made("full", (2, 3), 7),
    made("full", (2, 3), [1.5, 2, 3]),
    case("full", (2, 3), X(3)),
    case("full", 3, X(1, 1, 3)),
    made("zeros_like", X(2, 3)),
    made("ones_like", X(2, 3), int, shape=(4,)),
    made("full_like", X(2, 3), 2.5),
    made("eye", 3),
    made("eye", 2, 4, 1, bool),
    made("arange", 4),
    made("arange", 1, 2, 0.25),
    made("arange", 5, 0, -2, dtype=np.float32),
    made("linspace", 0, 1),
    made("linspace", 0, [1, 2], 4, False, axis=1),
    case("linspace", X(), X(), 4),
    case("linspace", X(2, 1), X(3), 3, False, axis=-1),
    case("linspace", X(2), 5, 1),
    made("rand", 2, 3, seed=1, reference=lambda *shape, seed: rng(seed).random(shape)),
    made("randn", (2, 3), seed=1, reference=lambda shape, seed: rng(seed).standard_normal(shape)),
    made("randint", 2, 9, (4,), seed=1, reference=lambda *args, seed: rng(seed).integers(*args)),
    made("randn_like", X(2, 3), seed=1, reference=normal_like),
    made("randperm", 5, seed=1, reference=lambda n, seed: rng(seed).permutation(n)),
    made("multinomial", [0, 3, 0], 2, True, reference=lambda *_: np.array([1, 1])),
    made("one_hot", [[2, 0]], 4, reference=lambda labels, n: np.eye(n, dtype=int)[labels]),
]
