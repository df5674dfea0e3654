"""A derivation reads as a person would write it."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

import microtape as mt
from microtape import nn
from tests.coursework.test_derived_code import results_of
from tests.helpers import leaf


def leaves(*shapes):
    return [mt.randn(*shape, requires_grad=True) for shape in shapes]


def backward_of(derivation):
    return derivation.code.partition("# Backward\n")[2].splitlines()


def attention():
    (q, k, v), d = leaves((4, 3), (6, 3), (6, 2)), 3
    scores = q @ k.T / d**0.5
    weights = mt.softmax(scores)
    mixed = weights @ v
    return mt.derive(mixed)


def test_attention():
    assert backward_of(attention()) == [
        "dweights = dmixed @ v.T",
        "dv = weights.T @ dmixed",
        "dscores = weights * (dweights - (dweights * weights).sum(axis=-1, keepdims=True))",
        "dq = dscores @ k / d**0.5",
        "dk = dscores.T @ q / d**0.5",
    ]
    assert r"\mathrm{d}k &= \mathrm{d}\mathrm{scores}^\top \, q / \sqrt{d}" in attention().latex


def test_an_mlp_with_cross_entropy():
    (W1, b1, W2), X, labels = leaves((4, 5), (5,), (5, 3)), np.ones((8, 4)), np.arange(8) % 3
    z = X @ W1 + b1
    h = mt.relu(z)
    logits = h @ W2
    loss = mt.cross_entropy(logits, labels)
    derivation = mt.derive(loss)
    assert "microtape" not in derivation.code
    assert backward_of(derivation) == [
        "dloss = 1.0",
        "dlogits = (softmax(logits) - one_hot(labels, 3)) / 8",
        "dh = dlogits @ W2.T",
        "dW2 = h.T @ dlogits",
        "dz = dh * (z > 0)",
        "dW1 = X.T @ dz",
        "db1 = dz.sum(axis=0)",
    ]


def test_batch_norm():
    (x, gamma), eps = leaves((8, 4), (4,)), 1e-5
    mean = x.mean(axis=0)
    centred = x - mean
    std = mt.sqrt((centred**2).mean(axis=0) + eps)
    xhat = centred / std
    out = gamma * xhat
    assert backward_of(mt.derive(out)) == [
        "dgamma = (dout * xhat).sum(axis=0)",
        "dxhat = dout * gamma",
        "dcentred = dxhat / std",
        "dstd = -(dxhat * xhat / std).sum(axis=0)",
        "dcentred += dstd * centred / std / 8",
        "dx = dcentred.copy()",
        "dmean = -dcentred.sum(axis=0)",
        "dx += dmean / 8",
    ]


def test_an_lstm_step():
    z, c = leaves((2, 8), (2, 4))
    f = mt.sigmoid(z[:, :4])
    g = mt.tanh(z[:, 4:])
    h = mt.tanh(f * c + g)
    assert backward_of(mt.derive(h, wrt=z))[-3:] == [
        "dz = np.zeros((2, 8))",
        "dz[:, 4:] += dg * (1 - g**2)",
        "dz[:, :4] += df * f * (1 - f)",
    ]


def test_a_constant_keeps_its_spelling_and_can_be_changed():
    def scaled(x):
        width = x.shape[-1]
        return x / math.sqrt(width)

    x = leaf(np.ones(3))
    y = scaled(x)
    derivation = mt.derive(y)
    assert backward_of(derivation) == ["dx = dy / np.sqrt(width)"]
    assert results_of(derivation.code, derivation.inputs | {"width": 4})["dx"].tolist() == [0.5] * 3


def test_the_counter_of_a_loop_is_written_as_its_numbers():
    x = leaf(2.0)
    y = x
    for k in (3, 5):
        y = y * k
    derivation = mt.derive(y)
    assert list(derivation.inputs) == ["x"] and results_of(derivation.code, {"x": 1.0})["dx"] == 15


def test_a_name_like_a_gradients_changes_the_prefix():
    x, dx = leaf(2.0), leaf(0.1)
    y = x * dx
    assert backward_of(mt.derive(y)) == ["grad_y = 1.0", "grad_x = dx", "grad_dx = x"]


def test_a_sum_at_a_fan_out_changes_no_other_gradient():
    a, b = leaves((3,), (3,))
    u = 2 * a
    y = (a + b) + u
    derivation = mt.derive(y)
    found = results_of(derivation.code, derivation.inputs)
    assert [found[name].tolist() for name in ("da", "db", "dy")] == [[3] * 3, [1] * 3, [1] * 3]


def test_a_detached_value_is_computed_again_and_gets_no_gradient():
    x = leaf(3.0)
    fixed = (x * x).detach()
    y = x * fixed
    code = mt.derive(y).code
    found = results_of(code, {"x": 5.0})
    assert found["dx"] == 25 and "dfixed" not in found and "fixed = x * x  # detached" in code


def test_a_gradient_of_a_gradient():
    x = leaf([1.0, 2.0])
    slope = mt.grad((x**3).sum(), x, create_graph=True)
    derivation = mt.derive((slope**2).sum())
    found = results_of(derivation.code, derivation.inputs | {"x": np.array([3.0, -1.0])})
    assert found["dx"].tolist() == [36 * 27, -36]


def test_it_works_after_backward_and_an_update():
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)), mt.randn(300, 64)
    with mt.record() as tape:
        loss = (model(x) ** 2).mean()
        loss.backward()
        mt.optim.SGD(model.parameters(), lr=0.1).step()
    derivation = mt.derive(tape)
    found = results_of(derivation.code, derivation.inputs)
    np.testing.assert_allclose(found["dmodel_0_weight"], model[0].weight.grad.numpy(), 1e-9, 1e-12)


def test_an_op_of_ones_own_is_among_the_inputs():
    cube = mt.op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    x = leaf(2.0)
    y = cube(x)
    derivation = mt.derive(y)
    assert backward_of(derivation)[-1] == "dx = mt.functional.vjp(cube)(x, 1).numpy()"
    assert results_of(derivation.code, derivation.inputs)["dx"] == 12


@pytest.mark.parametrize(
    "name", ["import os\nos.abort()", "</td><script>", r"\input{x}$", "np", "lambda", "2 λ", "relu"]
)
def test_a_name_stays_text(name, tmp_path):
    derivation = mt.derive(mt.relu(mt.tensor(2.0, requires_grad=True, name=name)) * 3)
    (variable,) = derivation.inputs
    assert results_of(derivation.code, derivation.inputs)[f"d{variable}"] == 3
    assert "<script" not in derivation._repr_html_()
    assert r"\input" not in derivation.latex and "$" not in derivation.latex
    derivation.save(tmp_path / "slide.svg")
    assert variable in "".join(ElementTree.parse(tmp_path / "slide.svg").getroot().itertext())


def test_each_line_of_the_latex_can_be_typeset():
    x, labels = leaves((4, 3))[0], np.array([0, 2, 1, 1])
    alpha = mt.gelu(x[labels, :2]).var(axis=0, ddof=1) * 1e-7
    y = mt.where(alpha >= 0, alpha, 0).max() + mt.cross_entropy(x.reshape(3, 4).T, labels)
    for line in [*mt.derive(y).latex.splitlines()[1:-1], *attention().latex.splitlines()[1:-1]]:
        formula = line.partition(r" \\")[0].replace("&", "").replace(r"\mathrel", "")
        assert MathTextParser("path").parse(f"${formula}$").width > 0


def test_saving(tmp_path):
    derivation = attention()
    for ending in ("py", "tex", "png"):
        derivation.save(tmp_path / f"a.{ending}")
    assert (tmp_path / "a.py").read_text("utf-8") == derivation.code
    assert derivation.latex in (tmp_path / "a.tex").read_text("utf-8")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"must end in \.py"):
        derivation.save(tmp_path / "a.txt")


def test_a_long_way_asks_for_a_nearer_wrt():
    y = leaf(1.0)
    for _ in range(1001):
        near, y = y, mt.sin(y)
    with pytest.raises(ValueError, match="nearer wrt"):
        mt.derive(y)
    assert backward_of(mt.derive(y, near))[-1] == "dnear = np.cos(near)"


def test_what_has_no_single_gradient_is_refused():
    x = leaf(1.0)
    with pytest.raises(ValueError, match="requires grad"):
        mt.derive(x.detach())
    with pytest.raises(ValueError, match="one output"):
        mt.derive([x * 2, x * 3])


def test_the_rules_of_an_explanation_have_their_sums():
    x, b = leaves((4, 3), (3,))
    p = mt.softmax(x + b)
    text = repr(mt.explain((p**2).sum(), b))
    assert "p × (g − sum(g × p, axis=−1, keepdims=True))" in text and "sum(g, axis=0)" in text
    assert "Multiply" not in text and "∂p/" not in text


def test_an_array_that_indexes_has_the_users_name():
    (table,), tokens = leaves((5, 2)), np.array([1, 1, 4])
    rows = table[tokens]
    assert backward_of(mt.derive(rows))[-1] == "np.add.at(dtable, tokens, drows)"
