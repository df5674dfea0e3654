import html
import math

import numpy as np
import pytest

import microtape as mt
from microtape.reports.diagnosis import marked
from tests.helpers import leaf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about inf and NaN


def kinds(*arguments):
    return [finding.kind for finding in mt.diagnose(*arguments)]


def places(*arguments):
    return [(finding.kind, finding.node.op) for finding in mt.diagnose(*arguments)]


def repeated(f, times):
    def chain(x):
        for _ in range(times):
            x = f(x)
        return x

    return chain


def naive_softmax(x):
    powers = mt.exp(x)
    return (powers / powers.sum())[0]


@pytest.mark.parametrize(
    ("f", "at", "want"),
    [
        (lambda x: mt.sqrt(mt.sum(x * x)), [0.0, 0.0], [("infinite", "sqrt"), ("nan", "multiply")]),
        (mt.sqrt, 0.0, [("infinite", "sqrt")]),
        (lambda x: mt.sqrt(x) - mt.sqrt(x), 0.0, [("infinite", "sqrt"), ("nan", None)]),
        (lambda x: mt.log(x) * 2, 0.0, [("infinite", "log")]),
        (lambda x: mt.log(x) * 2, -1.0, [("nan", "log")]),
        (lambda x: x * 2, math.nan, [("nan", None)]),
        (lambda x: (x * [1, math.nan]).sum(), 1.0, [("nan", None)]),
        (naive_softmax, [1000.0, 1.0], [("infinite", "exp"), ("nan", "divide")]),
        (lambda x: 1 / (1 + mt.exp(-x)), -1000.0, [("infinite", "exp"), ("nan", "exp")]),
        (lambda x: mt.where(x > 0, mt.sqrt(x), 0).sum(), [0.0, 1.0], [("nan", "sqrt")]),
        (lambda x: mt.where(x > 0, mt.sqrt(x), 0).sum(), [-1.0, 1.0], [("nan", "sqrt")]),
        (lambda x: mt.floor(x) * 2, 1.5, [("zero_gradient_op", "floor")]),
        (lambda x: mt.unique(x).sum(), [1.0, 2.0], [("zero_gradient_op", "unique")]),
        (lambda x: mt.relu(3 * x) * 2, -1.0, [("dead_relu", "relu")]),
        (lambda x: mt.relu(x - 9).sum(), np.ones((4, 3)), [("dead_relu", "relu")]),
        (lambda x: mt.tanh(x) * 2, 5.0, [("saturated", "tanh")]),
        (lambda x: mt.tanh(x) * 2, 50.0, [("saturated", "tanh")]),
        (mt.sigmoid, -20.0, [("saturated", "sigmoid")]),
        (lambda x: mt.tanh(x).mean(), [9.0, -9.0, 8.0, -8.0], [("saturated", "tanh")]),
        (lambda x: mt.clip(x, 0, 1), 2.0, [("zero", "clip")]),
        (lambda x: mt.maximum(x, 3), 2.0, [("zero", "maximum")]),
        (lambda x: 0 * x, 2.0, [("zero", "multiply")]),
        (lambda x: x - x, 2.0, [("cancels", "subtract")]),
        (lambda x: x**3, 0.0, [("zero", "power")]),
        (lambda x: -(x**2), 0.0, [("zero", "power")]),
        (lambda x: (x * [1, -1]).sum(), 1.0, [("cancels", "sum")]),
        (repeated(mt.sigmoid, 12), 1.0, [("vanishing", None)]),
        (repeated(lambda x: x / 2, 20), 1.0, [("vanishing", None)]),
        (repeated(mt.sigmoid, 600), 1.0, [("vanishing", "sigmoid")]),
        (lambda x: mt.exp(-x), 40.0, [("vanishing", "exp")]),
        (repeated(lambda x: 2 * x, 20), 1.0, [("exploding", None)]),
        (repeated(lambda x: mt.sin(9 * x), 400), 0.0, [("exploding", "multiply")]),
        (mt.exp, 40.0, [("exploding", "exp")]),
    ],
)
@pytest.mark.parametrize("after_backward", [False, True])
def test_causes_in_the_numbers(f, at, want, after_backward):
    x = leaf(at)
    y = f(x)
    if after_backward:
        y.backward()
    assert places(y, x) == places(y) == want


def test_the_length_of_a_zero_vector_on_a_tape():
    x = leaf([0.0, 0.0])
    with mt.record() as tape:
        squares = x * x
        length = mt.sqrt(mt.sum(squares))
    slope, product = mt.diagnose(tape)
    assert "infinite slope at 0" in slope.message and "inf × 0" in product.message
    assert slope.source.text == "length = mt.sqrt(mt.sum(squares))"
    assert product.source.text == "squares = x * x" and product.source.text in repr(product)
    assert mt.Graph.of(tape).nodes[product.node.id].name == "squares"
    causes = marked(mt.Graph.of(length)._labels)
    marks = {id: cause.mark for id, cause in causes.items()}
    assert marks == {slope.node.id: "infinite slope", product.node.id: "inf × 0"}
    assert causes[slope.node.id].message == slope.message


def test_a_missing_derivative_does_not_stop_a_forward_picture():
    y = mt.linalg.slogdet(leaf(np.zeros((2, 2))))[1]
    assert [words.mark for words in marked(mt.Graph.of(y)._labels).values()] == [
        "infinite from here"
    ]
    assert [finding.kind for finding in mt.diagnose(y)] == ["infinite", "rule_failed"]


def test_a_grad_that_is_not_stored():
    x = leaf(2.0)
    u = x * x
    y = 3 * u
    assert kinds(y, x) == ["no_pass"] and kinds(y) == []
    mt.grad(y, x, retain_graph=True)
    assert "mt.grad" in mt.diagnose(y, x)[0].message
    y.backward()
    assert kinds(y, x) == [] and kinds(y, u) == ["not_retained"]
    x.zero_grad()
    assert kinds(y, x) == ["cleared"]
    x.drop_grad()
    assert kinds(y, x) == ["not_retained"]


def test_constants():
    w, data = leaf(1.0), mt.tensor(2.0)
    assert kinds(w * data, data) == kinds(data * 2) == kinds(w, mt.tensor(1)) == ["not_tracked"]
    assert kinds(w.detach() * 2) == kinds(w.detach() * 2, w) == ["detached"]
    assert kinds(w > 0) == kinds(w > 0, w) == ["zero_gradient_op"]
    with mt.no_grad():
        updated = w - 0.1
    assert kinds(updated) == kinds(updated, w) == kinds(updated * w, updated) == ["no_grad"]


def test_an_unused_tensor():
    early, w = leaf(1.0), leaf(1.0)
    y = w * w
    late = leaf(1.0)
    [unused], [newer] = mt.diagnose(y, early), mt.diagnose(y, late)
    assert unused.kind == newer.kind == "unreached" and unused.node.name == "early"
    assert "not computed from early" in unused.message and "later" in newer.message


def test_a_detach_is_a_finding_only_if_it_cuts_off_what_was_asked_about():
    x, w = leaf(2.0), leaf(1.0)
    target = (x * w).detach()
    y = (w - target) ** 2
    y.backward()
    [finding] = mt.diagnose(y, x)
    assert (finding.kind, finding.node.name) == ("detached", "target")
    assert mt.diagnose(y) == mt.diagnose(y, w) == []
    assert "detach" in repr(mt.diagnose(y)) and "detach" in repr(mt.diagnose(y, w))


def test_a_cut_with_a_forgotten_past_is_only_suspected():
    x, w = leaf(2.0), leaf(1.0)
    [finding] = mt.diagnose(w * repeated(mt.sin, 100)(x).detach(), x)
    assert finding.kind == "detached" and "may" in finding.message


def under_no_grad(x):
    with mt.no_grad():
        return x * x


@pytest.mark.filterwarnings("ignore:.*takes the numbers out")
@pytest.mark.parametrize(
    ("f", "plain", "on_a_tape"),
    [
        (under_no_grad, "no_grad", "no_grad"),
        (math.exp, "left_graph", "left_graph"),
        (lambda x: np.exp(x.numpy()), "left_graph", "left_graph"),
        (lambda x: (2 * x).item(), "unreached", "left_graph"),
        (lambda x: (x > 0).astype(float), "zero_gradient_op", "zero_gradient_op"),
        (lambda x: (2 * x > 0).astype(float), "unreached", "zero_gradient_op"),
        (lambda x: x.data, "detached", "detached"),
    ],
)
def test_lost_links(f, plain, on_a_tape):
    x, w = leaf(2.0), leaf(1.0)
    assert kinds(w * f(x), x) == [plain]
    with mt.record() as tape:
        w * f(x)
    [finding] = mt.diagnose(tape, x)
    assert finding.kind == on_a_tape and finding.source.file == __file__


def test_a_tape_shows_an_escape_unasked_but_logging_is_no_fault():
    x, w = leaf(2.0), leaf(1.0)
    with mt.record() as tape:
        number = x.item()
        (w * number).item()
    [finding] = mt.diagnose(tape)
    assert (finding.kind, finding.source.text) == ("left_graph", "number = x.item()")


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (lambda x: (x * x).detach(), "detached"),
        (under_no_grad, "no_grad"),
        (lambda x: mt.tensor(x.item()), "left_graph"),
        (lambda x: mt.tensor((x * x).item()), "left_graph"),
    ],
)
def test_a_tape_whose_result_is_a_constant(f, kind):
    x = leaf(2.0)
    with mt.record() as tape:
        2 * f(x)
    assert kinds(tape) == kinds(tape, x) == [kind]
    assert mt.explain(tape, x).total == 0


def test_a_measure_after_the_loss_is_not_taken_for_the_result():
    x = leaf([2.0, -1.0])
    with mt.record() as tape:
        (x * x).sum()
        (x > 0).mean()
    assert kinds(tape) == []


def test_a_constant_derivative():
    x = leaf(2.0)
    assert kinds(mt.grad(3 * x, x, create_graph=True), x) == ["zero"]


@pytest.mark.parametrize(("number", "kind"), [(0, "zero"), (math.nan, "nan")])
def test_hooks_and_seeds(number, kind):
    x = leaf(2.0)
    u = 2 * x
    y = 3 * u
    y.backward(number, retain_graph=True)
    assert [(f.kind, "seed" in f.message) for f in mt.diagnose(y, x)] == [(kind, True)]
    x.zero_grad()
    u.register_hook(lambda g: g * number)
    y.backward()
    assert [(f.kind, "hook on u" in f.message) for f in mt.diagnose(y, x)] == [(kind, True)]


def test_a_nan_left_by_an_earlier_pass():
    x = leaf(-1.0)
    mt.sqrt(x).backward()
    y = x * x
    y.backward()
    [finding] = mt.diagnose(y)
    assert finding.kind == "nan" and "zero_grad" in finding.message


def test_freed_values_are_admitted():
    x = leaf(np.ones(200_000))
    y = mt.sin(x * np.full(200_000, 2.0)).sum()  # no op can make that array again
    y.backward()
    assert mt.diagnose(y) == [] and "retain_graph" in repr(mt.diagnose(y))
    y = mt.sqrt(x - np.ones(200_000)).sum()
    y.backward()
    [finding] = mt.diagnose(y)
    assert finding.kind == "infinite" and "freed" in finding.message


def test_weights_that_start_at_zero():
    first, second = leaf(np.ones((2, 3))), leaf(np.zeros((3, 1)))
    [finding] = mt.diagnose((mt.tanh(np.full((4, 2), 0.1) @ first) @ second).sum())
    assert finding.kind == "zero" and "second, which is zero" in finding.message


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x + (mt.round(x) - x).detach()).sum(),
        lambda x: (x - mt.floor(x)).sum(),
        lambda x: mt.exp(x + np.array([0, -np.inf])).sum(),
        lambda x: mt.tanh(100 * x[0]) + x.sum(),
        lambda x: (1e-8 * x).sum(),
        lambda x: (1e8 * x).sum(),
        lambda x: x[:0].sum() + x[0],
    ],
)
def test_healthy_formulas(f):
    assert mt.diagnose(f(leaf([0.3, 1.4]))) == []


def test_many_alike_are_cut_short():
    diagnosis = mt.diagnose(sum(mt.sqrt(leaf(0.0)) for _ in range(50)))
    assert len(diagnosis) == 3 and "more like these" in repr(diagnosis)


def test_names_stay_text():
    name = "</div><b>$x$"
    page = mt.diagnose(mt.sqrt(leaf(0.0, name=name)))._repr_html_()
    assert name not in page and html.escape(name) in page


def test_bad_arguments():
    with pytest.raises(TypeError, match="Leave x out"):
        mt.diagnose(leaf(1.0), [leaf(1.0)])
    with pytest.raises(TypeError, match="tensor"):
        mt.diagnose(3.0)


@pytest.mark.parametrize(("name", "at"), [("relu", 0.0), ("tanh", 5.0), ("sigmoid", 5.0)])
def test_an_op_is_not_judged_by_its_name(name, at):
    same = mt.op(name, lambda x: x, lambda g, out, x: g)
    assert mt.diagnose(same(leaf([at, at])).sum()) == []
    flat = mt.op(name, lambda x: 0 * x, lambda g, out, x: 0 * g)
    assert places(flat(leaf(at))) == [("zero", name)]


def test_a_finding_has_its_line_and_its_names_without_a_tape():
    def distance(x):
        squares = x * x
        return mt.sqrt(squares.sum())

    _, product = mt.diagnose(distance(leaf([0.0, 0.0])))
    assert (product.source.file, product.source.text) == (__file__, "squares = x * x")
    assert product.node.name == "squares" and "squares = " in product.message


def test_pictures_mark_findings_unless_they_are_large():
    assert "⚠ infinite slope" in mt.draw(mt.sqrt(leaf(0.0))).svg
    large = repeated(mt.negative, 5000)(mt.sqrt(leaf(0.0)))
    assert marked(mt.Graph.of(large)._labels) == {}


def test_a_faulty_rule_does_not_stop_a_forward_picture():
    faulty = mt.op("faulty", lambda x: x, lambda g, out, x: 1 / 0)
    [words] = marked(mt.Graph.of(faulty(leaf(1.0)))._labels).values()
    assert words.mark == "rule fails" and "division by zero" in words.message
