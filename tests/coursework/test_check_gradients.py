"""Mistakes in gradients worked by hand. The right answers are from the calculus."""

from types import SimpleNamespace

import numpy as np
import pytest

import microtape as mt
from tests.helpers import leaf
from tests.render.reading import card


@pytest.fixture
def layer():
    rng = np.random.default_rng(0)
    X, W, b = rng.normal(size=(5, 3)), leaf(rng.normal(size=(3, 4))), leaf(rng.normal(size=4))
    z = X @ W + b
    loss = (z**2).sum(axis=1).mean()
    dz = 2 * z.numpy() / 5
    return SimpleNamespace(X=X, W=W, b=b, z=z, loss=loss, dz=dz, dW=X.T @ dz, db=dz.sum(axis=0))


def test_right_answers_have_no_finding_and_may_be_rounded(layer):
    answers = {layer.z: layer.dz, layer.W: mt.tensor(layer.dW), layer.b: list(layer.db.round(4))}
    assert repr(mt.check_gradients(layer.loss, answers)) == "Your gradients are right."
    assert layer.W.grad is None


@pytest.mark.parametrize(
    ("key", "answer", "kind", "words"),
    [
        ("b", "dz", "not_summed", ".sum(axis=0)"),
        ("b", "db[None]", "wrong_shape", "has the right numbers"),
        ("b", "dz.sum(axis=1)", "wrong_shape", "here (4,)"),
        ("W", "dW.T", "transposed", "transpose"),
        ("W", "-dW", "factor", "sign is wrong"),
        ("W", "5 * dW", "factor", "5 times the true one. Look for a sum or a mean over 5"),
        ("W", "dW / 2", "factor", "1/2 of"),
        ("W", "1.7 * dW", "factor", "1.7 times"),
        ("W", "dW + 1", "wrong", "Work back from loss"),
        ("W", "dW.round(2)", "wrong", "keep four digits"),
        ("W", "dW * np.nan", "wrong", "NaN"),
    ],
)
def test_each_kind_of_mistake(layer, key, answer, kind, words):
    answers = {getattr(layer, key): eval(answer, {"np": np}, vars(layer))}
    (finding,) = mt.check_gradients(layer.loss, answers)
    assert finding.kind == kind and words in finding.message


def test_only_the_first_mistake_is_a_finding_and_its_effects_are_marked():
    x = leaf(3.0)
    u = x * 5
    y = u**2
    review = mt.check_gradients(y, {x: 75, u: 15})
    assert [(finding.kind, finding.node.name) for finding in review] == [("factor", "u")]
    assert {"✗ your grad 15", "true 30"} <= set(card(review.picture, "u"))
    assert "follows from an earlier mistake" in card(review.picture, "x")
    assert "follows" not in mt.check_gradients(y, {x: 70, u: 15}).picture.svg


def test_a_missing_path_is_named_even_if_it_forks_further_on():
    x = leaf([1.0, 2.0, 6.0])
    mean = x.mean()
    centred = x - mean
    size = (centred**2).sum()
    y = centred / size
    g, c = np.array([1.0, 0.0, 0.0]), np.array([-2.0, -1.0, 3.0])
    whole, direct = g / 14 - 2 * c * (g @ c) / 14**2, g / 14
    assert not mt.check_gradients(y, {y: g, x: whole - whole.mean()})
    for answer, way in [
        (whole, "mean"),
        (direct - direct.mean(), "size"),
        (direct, "mean and size"),
    ]:
        (finding,) = mt.check_gradients(y, {y: g, x: answer})
        assert finding.kind == "missing_path" and f"through {way}." in finding.message


def test_a_wrong_single_number_is_no_factor_without_a_cause():
    x = leaf(3.0)
    assert [finding.kind for finding in mt.check_gradients(x**3, {x: 10})] == ["wrong"]


def test_a_gradient_that_cancels_is_zero_in_float32_too():
    x, b = mt.randn(50, 4).astype("float32"), leaf(np.ones(4, "float32"))
    z = x + b
    assert not mt.check_gradients(((z - z.mean(axis=0)) ** 3).sum(), {b: np.zeros(4)})


def test_bad_input(layer):
    with pytest.raises(TypeError, match="dict from each tensor"):
        mt.check_gradients(layer.loss, {"W": layer.dW})
    with pytest.raises(TypeError, match="is NoneType"):
        mt.check_gradients(layer.loss, {layer.W: None})
    with pytest.raises(ValueError, match="no gradient in this graph"):
        mt.check_gradients(layer.loss, {leaf(1.0): 1})
    with pytest.raises(ValueError, match="gradient of that shape"):
        mt.check_gradients(layer.z, {layer.z: 1, layer.b: layer.db})


def test_an_exercise_says_what_the_mistake_is_and_gives_no_number_away(layer):
    exercise = mt.exercises.Exercise({"dW": layer.W, "db": layer.b}, gradients_of=layer.loss)
    assert exercise.check({"dW": layer.dW, "db": layer.db})
    assert "5 times the true one" in exercise.check({"dW": 5 * layer.dW, "db": layer.db}).message
    assert "keys" in exercise.check({"dW": layer.dW}).message
    with pytest.raises(TypeError, match="tensor of one number"):
        mt.exercises.Exercise(layer.W, gradients_of=layer.z)


def test_a_factor_on_one_part():
    w = leaf([1.0, 2.0, -4.0])
    fit, penalty = (w * 3).sum(), (w**2).sum()
    (finding,) = mt.check_gradients(fit + 0.1 * penalty, {w: [3.1, 3.2, 2.6]})
    assert "1/2 of the true part through penalty" in finding.message
    assert finding.message.endswith("Look for the 2 of a square.")


def test_a_path_is_not_named_by_a_value_that_all_paths_go_through():
    x = leaf([1.0, 2.0, 3.0])
    y = x[0:2] + 2 * x[1:3]
    assert "through x[1:3]." in mt.check_gradients(y.sum(), {x: [1, 1, 0]})[0].message


@pytest.mark.parametrize("step", ["h + mt.sin(h) / 100", "h / 2"])
def test_depth_does_not_widen_the_tolerance(step):
    x = h = leaf(np.array([0.3, 0.8], "float32"))
    for _ in range(60):
        h = eval(step)
    true = mt.grad(h.sum(), x, retain_graph=True).numpy()
    assert not mt.check_gradients(h.sum(), {x: true})
    assert mt.check_gradients(h.sum(), {x: true * [1, 1.01]})
