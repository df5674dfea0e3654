"""Linear algebra where the textbook formulas break: singular, tied, zero, huge and tiny."""

import itertools
import tracemalloc

import numpy as np
import pytest

import microtape as mt
from microtape import linalg
from microtape.functional import derivative, grad, hessian, jacobian, jvp
from microtape.testing import gradcheck
from tests.helpers import check, leaf

RNG = np.random.default_rng(0)
GENERAL = RNG.normal(size=(3, 3))
TURN, OTHER_TURN = np.linalg.qr(RNG.normal(size=(2, 3, 3))).Q
TALL_TURN = np.linalg.qr(RNG.normal(size=(5, 3))).Q


def with_eigenvalues(values):
    return TURN * values @ TURN.T


def symmetric(a):
    return (a + a.mT) / 2


def close(got, want):
    np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-8, 1e-9, equal_nan=False)


# Determinants


def leibniz(a):
    return sum(
        round(np.linalg.det(np.eye(3)[[i, j, k]])) * a[0, i] * a[1, j] * a[2, k]
        for i, j, k in itertools.permutations(range(3))
    )


@pytest.mark.parametrize(
    "a",
    [
        np.arange(9.0).reshape(3, 3),
        TURN * [2, 1, 0] @ OTHER_TURN,
        TURN * [2, 1e-9, 1e-13] @ OTHER_TURN,
        TURN * [2, 0, 0] @ OTHER_TURN,
        np.ones((3, 3)),
        np.zeros((3, 3)),
    ],
)
def test_det_has_every_derivative_at_a_singular_matrix(a):
    ours, polynomial = linalg.det, leibniz
    for _ in range(3):
        ours, polynomial = jacobian(ours), jacobian(polynomial)
        close(ours(a), polynomial(a))


def test_det_of_a_batch_with_every_kind_of_matrix():
    batch = leaf(
        [[[1, 2], [3, 4]], [[1, 2], [2, 4]], [[1e-200, 0], [0, 1e-200]], [[np.nan] * 2] * 2]
    )
    with np.errstate(invalid="ignore"):
        slopes = mt.grad(linalg.det(batch), batch, np.ones(4))
    check(slopes[:2], [[[4, -3], [-2, 1]], [[4, -2], [-2, 1]]])
    check(slopes[2] * 1e200, np.eye(2))
    assert mt.isnan(slopes[3]).all()


def test_a_tiny_seed_keeps_its_digits_at_a_singular_matrix():
    a = np.ones((3, 3))
    hvp = mt.functional.hvp
    close(hvp(linalg.det)(a, 1e-30 * GENERAL) * 1e30, hvp(leibniz)(a, GENERAL))


@pytest.mark.parametrize(
    "a", [np.eye(150), np.linalg.qr(RNG.normal(size=(400, 400))).Q, np.diag([0.0] + 149 * [1])]
)
def test_a_hessian_product_of_det_takes_a_few_matrices_of_memory(a):
    tracemalloc.start()
    product = mt.functional.hvp(linalg.det)(a, a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * a.nbytes
    check(product, (len(a) - 1) * grad(linalg.det)(a).numpy(), 1e-8)  # Euler's theorem


def test_det_keeps_the_digits_of_small_rows_and_columns():
    scales = np.outer([1e-30, 1, 1e20], [1e40, 1e-20, 1])
    way = TURN * scales
    ours, polynomial = (mt.functional.hvp(f)(GENERAL * scales, way) for f in (linalg.det, leibniz))
    check(ours / polynomial, np.ones((3, 3)))


# Repeated eigenvalues and singular values

TIED = [[1, 1, 1], [1, 1, 3], [0, 0, 2], [0, 0, 0], [-1, 2, 2]]


@pytest.mark.parametrize("values", TIED, ids=str)
def test_a_symmetric_function_of_tied_eigenvalues(values):
    def by_values(a):
        w = linalg.eigh(symmetric(a)).eigenvalues
        return (w**2).sum() * w.sum() + (w**4).sum() + (w**2).sum()

    def by_traces(a):
        a = symmetric(a)
        return (a @ a).trace() * a.trace() + (a @ a @ a @ a).trace() + (a @ a).trace()

    a = with_eigenvalues(values)
    close(grad(by_values)(a), grad(by_traces)(a))
    close(hessian(by_values)(a), hessian(by_traces)(a))


def test_ties_in_some_matrices_of_a_batch():
    batch = np.stack([with_eigenvalues(values) for values in ([1, 1, 2], [1, 2, 3], [1, 1, 1])])
    assert gradcheck(lambda a: mt.logsumexp(linalg.eigvalsh(a)), batch, order=2)


@pytest.mark.parametrize("left", [TURN, TALL_TURN], ids=["square", "tall"])
@pytest.mark.parametrize("values", [[1, 1, 1], [3, 3, 1]], ids=str)
def test_a_symmetric_function_of_tied_singular_values(values, left):
    for a in (left * values @ OTHER_TURN, (left * values @ OTHER_TURN).T):
        close(
            hessian(lambda a: (linalg.svdvals(a) ** 4).sum())(a),
            hessian(lambda a: ((a.T @ a) ** 2).sum())(a),
        )
    assert gradcheck(lambda a: linalg.norm(a, "nuc"), a, order=2)


def test_a_simple_value_and_its_vector_ignore_ties_among_the_others():
    a = with_eigenvalues([0, 0, 2])
    assert gradcheck(lambda a: linalg.eigvalsh(a)[-1] ** 2, a, order=2)
    assert gradcheck(lambda a: linalg.eigh(a).eigenvectors[:, -1] ** 2, a)

    def best_of_rank_one(a):
        u, s, vh = linalg.svd(a)
        return s[0] * mt.outer(u[:, 0], vh[0])

    assert gradcheck(best_of_rank_one, TALL_TURN * [2, 0, 0] @ TURN)


SWAP = np.array([[0.0, 1.0], [1.0, 0.0]])


def expm_by_eigh(a):
    w, v = linalg.eigh(a)
    return v * mt.exp(w) @ v.T


def expm_by_eig(a):
    w, v = linalg.eig(a)
    return (v * mt.exp(w) @ linalg.inv(v)).real


def expm_by_svd(a):
    u, s, vh = linalg.svd(a)
    return u * mt.exp(s) @ vh


@pytest.mark.parametrize("expm", [expm_by_eigh, expm_by_eig, expm_by_svd])
def test_a_gradient_that_is_zero_only_here_does_not_excuse_repeated_vectors(expm):
    with pytest.raises(linalg.LinAlgError, match="no derivative"):
        jvp(lambda a: mt.softmax(expm(a)))(np.eye(2), SWAP)
    a, s = leaf(np.eye(2)), leaf(0.0)
    with pytest.raises(linalg.LinAlgError, match="no derivative"):
        mt.grad(mt.grad(s * expm(a)[1, 0], a, create_graph=True)[1, 0], s)


def logm(a):
    w, v = linalg.eigh(a)
    return v * mt.log(w) @ v.T


def rebuilt(a):
    u, s, vh = linalg.svd(a)
    return u * s @ vh


@pytest.mark.parametrize(
    ("f", "at"),
    [
        (logm, np.eye(2)),
        (expm_by_eig, np.eye(2)),
        (rebuilt, np.zeros((2, 2))),
        (lambda a: (linalg.eigvals(a) ** 2).real, np.array([[0.0, 1], [0, 0]])),
    ],
)
def test_zero_over_a_gap_of_zero_is_not_zero(f, at):
    a, seen = leaf(at), []
    y = f(a).sum()
    y.register_hook(seen.append)
    with pytest.raises(linalg.LinAlgError, match="no derivative"):
        y.backward()
    assert not seen


def test_vectors_that_are_sorted_and_then_left_out_may_repeat():
    def projector(a):
        w, v = linalg.eigh(a)
        top = v[:, w.argsort(descending=True)].T[:1]
        return top.T @ top

    assert gradcheck(projector, with_eigenvalues([0, 0, 2]))


def test_extra_vectors_that_meet_a_block_of_zeros_have_every_order():
    def textbook(a):
        u, s, vh = linalg.svd(a)
        return ((u @ mt.concatenate([mt.diag(s), np.zeros((2, 3))]) @ vh) ** 3).sum()

    a = TALL_TURN * [3, 2, 1] @ TURN
    close(hessian(textbook)(a), hessian(lambda a: (a**3).sum())(a))


@pytest.mark.parametrize(
    "extra", [lambda a: linalg.svd(a).U[:, -1], lambda a: linalg.qr(a, "complete").Q[:, -1]]
)
def test_nor_extra_vectors(extra):
    a, s = leaf(GENERAL[:, :1]), leaf(0.0)
    slope = mt.grad(s * extra(a)[0], a, create_graph=True)
    with pytest.raises(linalg.LinAlgError, match="not unique"):
        mt.grad(slope.sum(), s)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "by_values",
    [
        lambda a: mt.exp(linalg.eigvalsh(a)).sum(),
        lambda a: mt.exp(linalg.svdvals(a)).sum(),
        lambda a: mt.exp(linalg.eigvals(a)).sum().real,
        lambda a: expm_by_eigh(a)[1, 0],
        lambda a: expm_by_svd(a)[1, 0],
        lambda a: expm_by_eig(a)[1, 0],
    ],
)
def test_close_values_give_the_right_derivative_or_an_error(by_values, dtype):
    """The oracle is `expm`, which needs no eigenvalues."""
    way, given = np.array([[1.0, 1], [1, 0]]), 0
    is_trace = by_values(np.eye(2)).item() > 1
    for gap, order in itertools.product(10.0 ** -np.arange(16), (1, 2, 3, 4)):
        start = np.diag([1, 1 + gap]).astype(dtype)

        def by_series(t, start=start):
            whole = linalg.expm(start + t * way)
            return whole.trace() if is_trace else whole[1, 0]

        def f(t, start=start):
            return by_values(start + t * way.astype(dtype))

        try:
            got = derivative(f, order)(dtype(0))
        except linalg.LinAlgError:
            assert gap < 0.1 or (gap < 1 and dtype is np.float32)
            continue
        given += 1
        check(got, derivative(by_series, order)(0.0), 1e-3 if dtype is np.float64 else 5e-2)
    assert given >= 8


def test_close_values_that_are_treated_differently_have_every_order():
    def largest(t):  # 1 + gap / 2 + sqrt(gap² / 4 + t²)
        return linalg.eigvalsh(np.diag([1, 1 + 2.0**-30]) + t * SWAP)[1]

    check(derivative(largest, 2)(0.0), 2 * 2.0**30)
    check(derivative(largest, 4)(0.0), -24 * 2.0**90)


def test_the_null_vector_of_a_tall_matrix():
    assert gradcheck(lambda a: linalg.svd(a).Vh[-1] ** 2, TALL_TURN * [2, 1, 0] @ TURN)


def test_a_tied_largest_eigenvalue_gets_a_subgradient():
    a = with_eigenvalues([1, 2, 2])
    slope = grad(lambda a: linalg.eigvalsh(symmetric(a))[-1])(a)
    check(slope @ slope, slope.numpy())  # it is v vᵀ, for a unit vector v of the eigenspace
    check(a @ slope, 2 * slope.numpy())
    check(slope.trace(), 1)


@pytest.mark.parametrize(
    ("derivative", "values", "words"),
    [
        (grad(lambda a: linalg.eigh(a).eigenvectors[0, 0]), [1, 1, 3], "not unique"),
        (grad(lambda a: linalg.svd(a).U[0, 0]), [3, 3, 1], "not unique"),
        (grad(lambda a: linalg.svd(a[:, :1]).U[0, 2]), [1, 2, 3], "full_matrices"),
        (hessian(lambda a: linalg.eigh(a).eigenvectors[0, 2]), [1, 1, 3], "not unique"),
        (hessian(lambda a: linalg.eigvalsh(a)[0]), [1, 1, 3], "kink"),
        (hessian(lambda a: linalg.eigvalsh(a)[0] ** 2), [0, 0, 3], "kink"),
        (hessian(lambda a: linalg.norm(a, "nuc")), [0, 1, 3], "kink at zero"),
        (
            jacobian(hessian(lambda a: (linalg.eigvalsh(a) ** 3).sum())),
            [0, 0, 0],
            "first and second",
        ),
        (grad(lambda a: linalg.slogdet(a).logabsdet), [0, 0, 0], "Singular"),
    ],
)
def test_a_derivative_that_cannot_be_given_is_an_error(derivative, values, words):
    with pytest.raises(np.linalg.LinAlgError, match=words):
        derivative(with_eigenvalues(values))


@pytest.mark.parametrize("shape", [(5, 2), (2, 5), (30, 4)])
def test_full_svd_of_a_matrix_without_full_rank_is_orthogonal(shape):
    u, _, vh = linalg.svd(np.outer(np.arange(shape[0]), np.ones(shape[1])))
    check(u.T @ u, np.eye(shape[0]))
    check(vh @ vh.T, np.eye(shape[1]))


def test_the_gradient_lies_in_the_triangle_that_is_read():
    a = with_eigenvalues([1, 2, 3])
    log_det = grad(lambda a: 2 * mt.log(linalg.cholesky(a).diagonal()).sum())
    check(log_det(a), np.tril(np.linalg.inv(a) * (2 - np.eye(3))))
    check(grad(lambda a: mt.log(linalg.eigvalsh(a, "u")).sum())(a), log_det(a).numpy().T)


# Norms


@pytest.mark.parametrize("ord", [None, 1, 2, 3, 4, 0.5, -1, np.inf, -np.inf])
def test_a_vector_norm_has_slope_zero_at_zero(ord):
    rows = np.array([[0.0, 0.0], [3.0, -4.0]])
    check(grad(lambda x: linalg.norm(x, ord, axis=1).sum())(rows)[0], [0, 0])
    curvature = hessian(lambda x: linalg.norm(x, ord))(rows[0]).numpy()
    is_piecewise_linear = ord in (1, np.inf, -np.inf)
    np.testing.assert_array_equal(curvature, np.full((2, 2), 0 if is_piecewise_linear else np.nan))


@pytest.mark.parametrize(
    ("ord", "value", "slopes"), [(-2, 2e-6, [0, 1]), ("nuc", 1 + 2e-6, [1, 1])]
)
def test_a_small_singular_value_is_not_rounded_to_zero(ord, value, slopes):
    a = leaf(np.diag([1, 2e-6]).astype(np.float32))
    check(linalg.norm(a, ord), value, rtol=1e-7)
    check(mt.grad(linalg.norm(a, ord), a), np.diag(slopes))


@pytest.mark.parametrize("ord", [None, "fro", "nuc", 1, 2, -2, np.inf])
def test_a_matrix_norm_is_flat_at_zero(ord):
    check(grad(linalg.norm)(np.zeros((2, 3)), ord), np.zeros((2, 3)))


def test_a_norm_is_smooth_at_a_zero_element():
    assert gradcheck(linalg.norm, [0.0, 2.0], order=4)
    assert gradcheck(lambda x: linalg.norm(x, 4), [0.0, 2.0], order=4)
    check(grad(linalg.norm)(np.array([0.0, 2.0]), 0.5), [0, 1])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_norm_neither_overflows_nor_vanishes(scale):
    x = leaf([3 * scale, -4 * scale])
    check(linalg.norm(x) / scale, 5)
    check(linalg.norm(x, 3) / scale, 91 ** (1 / 3))
    check(mt.grad(linalg.norm(x), x), [0.6, -0.8])


def test_integer_matrices():
    a = np.array([[200, 100], [100, 200]], np.uint8)
    for name in ("det", "inv", "pinv", "norm", "cholesky", "eigvalsh", "svdvals"):
        check(getattr(linalg, name)(a), getattr(np.linalg, name)(a.astype(float)))
    check(grad(lambda b: linalg.solve(a, b).sum())(np.ones(2)), [1 / 300] * 2)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: linalg.inv(np.ones((2, 2))), linalg.LinAlgError, "Singular.*pinv"),
        (lambda: linalg.det(np.ones((2, 3))), linalg.LinAlgError, r"\(2, 3\).*square"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), ValueError, r"solve .* \(3,\)"),
        (lambda: linalg.cholesky(-np.eye(2)), linalg.LinAlgError, "positive definite"),
        (lambda: linalg.eigh(np.eye(2), "lower"), ValueError, "UPLO"),
        (lambda: linalg.svd(np.ones(3)), linalg.LinAlgError, "needs matrices"),
        (lambda: np.linalg.svd(leaf(GENERAL), hermitian=True), TypeError, "hermitian"),
        (lambda: linalg.pinv(GENERAL, 0.1, rtol=0.1), ValueError, "only one"),
        (lambda: linalg.norm(GENERAL, 3), ValueError, "ord=3 over 2 axes"),
        (lambda: linalg.norm(np.ones(3), "fro"), ValueError, "ord='fro' over 1"),
        (lambda: linalg.norm(GENERAL, dim=0), TypeError, "axis="),
        (lambda: np.linalg.cond(leaf(GENERAL)), TypeError, "no derivative for cond"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
