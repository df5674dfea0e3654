"""Linear algebra where the textbook formulas break: singular, tied, zero, huge and tiny."""

import itertools

import numpy as np
import pytest

import microtape as mt
from microtape import linalg
from microtape.functional import grad, hessian, jacobian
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
def test_a_vector_norm_is_flat_at_zero(ord):
    rows = np.array([[0.0, 0.0], [3.0, -4.0]])
    check(grad(lambda x: linalg.norm(x, ord, axis=1).sum())(rows)[0], [0, 0])
    check(hessian(lambda x: linalg.norm(x, ord))(rows[0]), np.zeros((2, 2)))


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
