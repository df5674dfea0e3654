"""The ops of networks at extreme inputs, at kinks and ties, and in a beginner's hands."""

import math

import mpmath
import numpy as np
import pytest

import microtape as mt
from microtape.functional import derivative, grad, hessian
from microtape.testing import gradcheck
from tests.helpers import check, leaf

bce = mt.binary_cross_entropy_with_logits
LOGITS = np.array([[1.0, 2.0, 0.5], [0.0, -1.0, 3.0]])
IMAGES = np.random.default_rng(0).normal(size=(2, 1, 4, 4))
FILTERS = np.ones((2, 1, 3, 3))

# Each with its slope far to the left and far to the right, where it is a straight line.
ACTIVATIONS = {
    "relu": (mt.relu, 0, 1),
    "leaky_relu": (mt.leaky_relu, 0.01, 1),
    "gelu": (mt.gelu, 0, 1),
    "gelu by tanh": (lambda x: mt.gelu(x, "tanh"), 0, 1),
    "softplus": (mt.softplus, 0, 1),
    "bce of 0": (lambda x: bce(x, mt.zeros_like(x), reduction="none"), 0, 1),
    "bce of 1": (lambda x: bce(x, mt.ones_like(x), reduction="none"), -1, 0),
}


# Extreme inputs


@pytest.mark.parametrize(("f", "left", "right"), ACTIVATIONS.values(), ids=ACTIVATIONS)
@pytest.mark.parametrize("far", [np.float32(900), np.float32(3e38), 900.0, 1e150, 1.7e308])
def test_activations_reach_their_limits(f, left, right, far):
    x = np.array([-far, far])
    check(f(x) / far, [-left, right], rtol=1e-6)
    check(derivative(f)(x), [left, right], rtol=1e-6)
    for order in (2, 3, 4):
        check(derivative(f, order)(x), [0, 0])


@pytest.mark.parametrize(("f", "left", "right"), ACTIVATIONS.values(), ids=ACTIVATIONS)
def test_activations_at_infinity(f, left, right):
    x = np.array([-np.inf, np.inf])
    check(f(x), [-left * np.inf if left else 0, np.inf if right else 0])
    check(derivative(f)(x), [left, right])


@pytest.mark.parametrize("f", [mt.sigmoid, *[row[0] for row in ACTIVATIONS.values()]])
def test_nan_is_never_hidden(f):
    assert mt.isnan(f(leaf([np.nan]))).all()


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (mt.gelu, lambda x: x * mpmath.ncdf(x)),
        (mt.softplus, lambda x: mpmath.log1p(mpmath.exp(x))),
        (mt.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))),
        (lambda x: bce(x, 0.0), lambda x: mpmath.log1p(mpmath.exp(x))),
    ],
)
def test_small_values_keep_their_digits(f, exact):
    with mpmath.workdps(50):
        for order in range(4):
            check(derivative(f, order)(-30.0) / float(mpmath.diff(exact, -30, order)), 1)


def test_smooth_activations_have_no_kink_at_zero():
    for f in (mt.softplus, mt.gelu, mt.sigmoid, lambda x: bce(x, 0.25)):
        assert gradcheck(f, 0.0, order=4)
    check(derivative(mt.relu)(0.0), 0)
    check(derivative(mt.leaky_relu)(0.0), 0.01)


@pytest.mark.parametrize("far", [np.float32(3e38), 900.0, 1.7e308])
def test_softmax_and_cross_entropy_of_huge_scores(far):
    scores = np.array([[far, -far, far]])
    check(mt.softmax(scores), [[0.5, 0, 0.5]])
    check(mt.log_softmax(scores)[0, 0], -math.log(2), rtol=1e-6)
    check(grad(mt.cross_entropy)(scores, [0]), [[-0.5, 0, 0.5]])
    sure_and_wrong = np.array([[far, 0 * far]] * 2)
    check(mt.cross_entropy(sure_and_wrong, [1, 1]), far)
    check(grad(mt.cross_entropy)(sure_and_wrong, [1, 1]), [[0.5, -0.5]] * 2)


@pytest.mark.parametrize(
    "f",
    [
        lambda z: (mt.softmax(z) ** 2).sum(),
        lambda z: (mt.log_softmax(z)[:2] ** 2).sum(),
        lambda z: mt.cross_entropy(z, 1),
        lambda z: mt.cross_entropy(z, [0.25, 0.75, 0][: len(z)]),
    ],
)
def test_a_masked_score_is_as_if_absent(f):
    kept, masked = np.array([0.3, -1.0]), np.array([0.3, -1.0, -np.inf])
    for _ in range(4):
        want = f(kept).numpy()
        check(f(masked), np.pad(want, (0, 1)) if want.ndim else want)
        f = mt.functional.jacobian(f)


def test_a_row_with_every_score_masked_is_nan_and_spoils_no_other():
    with pytest.warns(RuntimeWarning):
        weights = mt.softmax([[-np.inf, -np.inf], [0, 0]])
    assert mt.isnan(weights[0]).all()
    check(weights[1], [0.5, 0.5])


def test_small_integers_do_not_wrap_around():
    low, high = np.uint8([0, 100]), np.uint8([200, 0])
    check(mt.mse_loss(low, high), 25_000)
    check(mt.log_softmax(high), [0, -200])
    check(mt.softplus(low), [math.log(2), 100])
    check(mt.gelu(low), [0, 100])
    check(bce(high, np.uint8([0, 1]), reduction="none"), [200, math.log(2)])
    check(mt.avg_pool2d(np.full((1, 2, 2), 200, np.uint8), 2), [[[200]]])
    check(mt.max_pool2d(np.full((1, 1, 1), -5), 2, padding=1), [[[-5]]])


# Labels


@pytest.mark.parametrize(
    "labels",
    [[1, 0], np.uint8([1, 0]), np.uint64([1, 0]), np.array([True, False]), np.eye(3)[[1, 0]]],
)
def test_labels_of_any_kind(labels):
    probabilities = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
    for logits in (LOGITS, leaf(LOGITS.T).T):
        check(mt.cross_entropy(logits, labels), -np.log(probabilities[[0, 1], [1, 0]]).mean())
    check(grad(mt.cross_entropy)(LOGITS, labels), (probabilities - np.eye(3)[[1, 0]]) / 2)


def test_labels_changed_after_the_forward_pass_change_nothing():
    logits, labels = leaf(np.zeros((1, 2))), np.array([0])
    loss = mt.cross_entropy(logits, labels)
    labels[0] = 1
    check(mt.grad(loss, logits), [[-0.5, 0.5]])


def test_integer_targets_do_not_widen_float32():
    logits = leaf(LOGITS, dtype=np.float32)
    ones = np.eye(3, dtype=int)[:2]
    losses = [mt.cross_entropy(logits, [0, 1]), mt.cross_entropy(logits, ones), bce(logits, ones)]
    assert [loss.dtype for loss in losses] == [np.float32] * 3


def test_an_empty_batch():
    logits = leaf(np.zeros((0, 3)))
    loss = mt.cross_entropy(logits, np.zeros(0, int), reduction="sum")
    check(loss, 0)
    check(mt.grad(loss, logits), np.zeros((0, 3)))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: mt.mse_loss(x, IMAGES),
        lambda x: bce(x, IMAGES > 0),
        lambda x: mt.conv2d(x, FILTERS, [1.0, 2.0], padding=1),
        lambda x: mt.max_pool2d(x, 2),
        lambda x: mt.avg_pool2d(x, 2),
        mt.softmax,
        mt.gelu,
    ],
)
def test_one_node_in_the_picture(make):
    x = leaf(IMAGES)
    assert make(x)._node.inputs[0] is x._node


# Pooling


def test_tied_pixels_share_the_gradient_and_overlapping_windows_add_up():
    def pooled(x):
        return (mt.max_pool2d(x, 2, 1) ** 2).sum() / 2

    x = np.array([[[1.0, 4.0, 0.0], [4.0, 2.0, 3.0]]])
    check(grad(pooled)(x), [[[0, 2 + 4, 0], [2, 0, 0]]])
    check(hessian(pooled)(x)[0, 0, 1], [[[0, 0.25 + 1, 0], [0.25, 0, 0]]])


def test_max_pooling_selects_instead_of_multiplying():
    x = leaf([[[0.0, -1.0], [-np.inf, -3.0]]])
    check(mt.grad(mt.sqrt(mt.max_pool2d(x, 2)).sum(), x), [[[np.inf, 0], [0, 0]]])


@pytest.mark.parametrize("odd", [np.nan, -np.inf, -1.0])
def test_padding_never_wins_and_nan_does(odd):
    x = leaf([[[-np.inf, odd]]])
    y = mt.max_pool2d(x, (3, 2), padding=(1, 0))
    np.testing.assert_array_equal(y.numpy(), [[[odd]]])
    check(mt.grad(y.sum(), x), [[[0.5, 0.5] if odd == -np.inf else [0, 1]]])


# Mistakes


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: mt.mse_loss(np.ones((4, 1)), np.ones(4)), ValueError, r"reshape\(\(4, 1\)\)"),
        (lambda: mt.mse_loss(np.ones(4), 0.0), ValueError, "one target for each"),
        (lambda: mt.mse_loss(1.0, 0.0, reduction="avg"), ValueError, '"mean", "sum" or "none"'),
        (lambda: bce(np.ones((4, 1)), np.ones(4)), ValueError, r"\(4, 1\) and .* \(4,\)"),
        (lambda: bce([0.0, 0.0], [1, -1]), ValueError, r"holds -1.*\(labels \+ 1\) / 2"),
        (lambda: mt.cross_entropy(LOGITS, [0, 3]), IndexError, "sample 1 .* label 3.* 0 to 2"),
        (lambda: mt.cross_entropy(LOGITS, [-1, 0]), IndexError, "sample 0 .* label -1"),
        (lambda: mt.cross_entropy(LOGITS[0], 3), IndexError, "label 3"),
        (lambda: mt.cross_entropy(LOGITS, [0.0, 1.0]), TypeError, r"astype\(int\)"),
        (lambda: mt.cross_entropy(LOGITS, [[0], [1]]), ValueError, r"ravel\(\)"),
        (lambda: mt.cross_entropy(LOGITS, [0, 1, 2]), ValueError, r"labels of shape \(2,\)"),
        (lambda: mt.cross_entropy([0, 1], LOGITS), ValueError, "logits come first"),
        (lambda: mt.cross_entropy(LOGITS[0], [2, 0, 1]), ValueError, "probabilities.* holds 2"),
        (lambda: mt.cross_entropy(LOGITS[:, :1], [0, 1]), ValueError, "binary_cross_entropy"),
        (lambda: mt.cross_entropy(IMAGES[:, 0], [[0] * 4] * 2), ValueError, r"reshape\(-1, cl"),
        (lambda: mt.softmax(LOGITS, dim=1), TypeError, "axis="),
        (lambda: mt.softmax(LOGITS, 2), np.exceptions.AxisError, r"softmax .* \(2, 3\)"),
        (lambda: mt.gelu(LOGITS, "erf"), ValueError, '"none" or "tanh"'),
        (lambda: mt.leaky_relu(LOGITS, leaf(0.1)), TypeError, "learned"),
        (lambda: mt.conv2d(LOGITS, FILTERS), ValueError, r"reshape\(-1, 1, height, width\)"),
        (lambda: mt.conv2d(IMAGES[:, 0], FILTERS), ValueError, r"x\[:, None\]"),
        (lambda: mt.conv2d(IMAGES, FILTERS[0, 0]), ValueError, r"weight\[None, None\]"),
        (lambda: mt.conv2d(IMAGES, FILTERS, 2), ValueError, r"bias of shape \(2,\)"),
        (lambda: mt.conv2d(IMAGES, FILTERS, dilation=2), ValueError, "cannot fit"),
        (lambda: mt.conv2d(IMAGES, FILTERS, stride=0), ValueError, "stride .* at least 1"),
        (lambda: mt.conv2d(IMAGES, FILTERS, padding="full"), ValueError, '"same", "valid"'),
        (lambda: mt.conv2d(IMAGES, FILTERS, groups=2), TypeError, "groups"),
        (lambda: mt.max_pool2d(IMAGES, 5), ValueError, "cannot fit its 5×5"),
        (lambda: mt.max_pool2d(IMAGES, 2.0), TypeError, "kernel_size .* whole number"),
        (lambda: mt.avg_pool2d(IMAGES, 2, padding=2), ValueError, "at most half"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
