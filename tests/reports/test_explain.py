import html
import itertools
import math
import random
import re

import numpy as np
import pytest
import sympy

import microtape as mt
from tests.helpers import check, leaf


def words(explanation):
    return " ".join(repr(explanation).split())


def values(paths):
    return [path.value for path in paths]


def test_each_path_is_a_product_of_slopes():
    x = leaf(1.5)
    u = x**3
    s = mt.sin(x)
    y = u * s
    explanation = mt.explain(y, x)
    check(values(explanation.paths), [3 * 1.5**2 * math.sin(1.5), 1.5**3 * math.cos(1.5)])
    check(explanation.total, sum(values(explanation.paths)))
    assert [node.name for node in explanation.paths[1].nodes] == ["y", "s", "x"]
    assert "∂y/∂s × ∂s/∂x = u × cos(x) = 3.375 × 0.07074 = 0.2387" in words(explanation)
    assert "✓" in words(explanation)


def test_a_node_used_twice_has_two_paths():
    x = leaf(3.0)
    explanation = mt.explain(x * x, x)
    assert values(explanation.paths) == [3, 3] and explanation.count == 2
    assert "(input 2)" in words(explanation)


def random_program(seed, x, functions, steps=9):
    rng, nodes = random.Random(seed), [x]
    for _ in range(steps):
        a, b = rng.choice(nodes[-3:]), rng.choice(nodes)
        nodes.append(rng.choice([lambda a, b: a * b, lambda a, b: a - 0.3 * b, *functions])(a, b))
    return nodes[-1] + nodes[-2]


@pytest.mark.parametrize("seed", range(15))
def test_paths_add_up_to_the_symbolic_derivative(seed):
    symbol, x = sympy.Symbol("x"), leaf(0.8)
    formula = random_program(seed, symbol, [lambda a, b: sympy.sin(a) + b])
    explanation = mt.explain(random_program(seed, x, [lambda a, b: mt.sin(a) + b]), x)
    check(explanation.total, float(formula.diff(symbol).subs(symbol, 0.8)))
    assert len(explanation.paths) == explanation.count
    check(sum(values(explanation.paths)), explanation.total)
    assert "✓" in words(explanation)


@pytest.mark.parametrize("seed", range(15))
def test_cut_paths_are_what_removing_the_detaches_adds(seed):
    x = leaf(0.8)
    whole = mt.grad(random_program(seed, x, [lambda a, b: 0.5 * a * b], steps=7), x)
    with mt.record():
        y = random_program(seed, x, [lambda a, b: 0.5 * a.detach() * b], steps=7)
    explanation = mt.explain(y, x)
    check(whole, explanation.total + sum(values(explanation.cut_paths)))


def test_a_detach_in_plain_code():
    x = leaf(2.0)
    y = x * (0.5 * (x**3).detach())
    explanation = mt.explain(y, x)
    assert (explanation.total, values(explanation.cut_paths)) == (4, [12])
    assert "would have added 12 and made the derivative 16" in words(explanation)
    assert "held fixed" in words(explanation) and "✓" in words(explanation)


def test_an_output_that_is_wholly_detached():
    x = leaf(2.0)
    explanation = mt.explain((x**3).detach() + 1, x)
    assert (explanation.total, explanation.paths, values(explanation.cut_paths)) == (0, [], [12])


def test_no_sum_is_claimed_for_a_cut_that_is_known_in_part():
    x = leaf(0.5)
    h = x
    for _ in range(100):
        h = mt.sin(h)
    text = words(mt.explain(x * (h + x).detach(), x))
    assert "perhaps more" in text and "would have added" not in text and "mt.record" in text


def test_a_cut_path_through_an_array_that_is_gone_needs_a_tape():
    x = leaf(np.ones(100))
    assert values(mt.explain((x * mt.sin(x).detach()).sum(), x).cut_paths) != []
    cut = mt.sin(2 * x).detach()  # outside the assert, where pytest would keep 2 * x alive
    check(mt.explain((x * cut).sum(), x).cut_paths[0].value, np.full(100, 2 * math.cos(2)))
    cut = mt.sin(x * np.full(100, 2.0)).detach()  # no op can make that array again
    assert values(mt.explain((x * cut).sum(), x).cut_paths) == [None]
    with mt.record() as tape:
        (x * mt.sin(x * np.full(100, 2.0)).detach()).sum()
    check(mt.explain(tape, x).cut_paths[0].value, np.full(100, 2 * math.cos(2)))


def test_of_many_paths_the_largest_are_found():
    rng = random.Random(0)
    pairs = [(rng.uniform(-2, 2), rng.uniform(-2, 2)) for _ in range(12)]
    y = x = leaf(1.0)
    for a, b in pairs:
        y = a * y + b * y
    every = sorted(map(math.prod, itertools.product(*pairs)), key=abs, reverse=True)
    explanation = mt.explain(y, x)
    assert explanation.count == 4096
    check(values(explanation.paths), every[:10])
    check(explanation.total, sum(every))


def test_more_paths_than_can_be_printed_are_counted_exactly():
    y = x = leaf(1.0)
    for _ in range(15_000):
        y = (y + y) / 2
    explanation = mt.explain(y, x)
    assert explanation.count == 2**15_000 and explanation.total == 1
    assert "2.82 × 10⁴⁵¹⁵ paths" in words(explanation) and len(explanation._repr_html_()) < 40_000


def test_arrays_show_their_shapes():
    data = np.arange(15.0).reshape(5, 3) / 9
    w = leaf(np.full((3, 4), 0.2))
    explanation = mt.explain(mt.tanh(data @ w).sum() + (w**2).sum(), w)
    through_tanh = data.T @ (1 - np.tanh(data @ np.full((3, 4), 0.2)) ** 2)
    check(values(explanation.paths), [through_tanh, np.full((3, 4), 0.4)])
    check(explanation.total, through_tanh + 0.4)
    assert "(5, 4) → (3, 4)" in words(explanation) and "✓" in words(explanation)


def test_an_array_output_is_summed_or_takes_its_last_seed():
    x = leaf([1.0, 2.0])
    y = x**2
    check(mt.explain(y, x).total, [2, 4])
    y.backward([10.0, 1.0])
    check(mt.explain(y, x).total, [20, 4])


def test_after_a_step_it_explains_the_pass_as_it_was():
    w = leaf(3.0)
    loss = w**2
    loss.backward()
    w.data -= 1
    assert mt.explain(loss, w).total == 6 and "✓" in words(mt.explain(loss, w))


def test_an_intermediate_and_a_second_derivative():
    x = leaf(2.0)
    u = x**2
    assert mt.explain(u**2 + x, u).total == 8
    second = mt.explain(mt.grad(x**3, x, create_graph=True), x)
    assert second.total == 12 and "✓" in words(second)


def test_a_grad_that_differs_is_pointed_out():
    x = leaf(3.0)
    y = x**2
    y.backward(retain_graph=True)
    assert "something else" not in words(mt.explain(y, x))
    y.backward()
    assert "x.grad holds something else (12)" in words(mt.explain(y, x))


def test_freed_values_give_no_number():
    x = leaf(np.ones(200_000))
    y = mt.sin(x * np.full(200_000, 2.0)).sum()  # no op can make that array again
    y.backward()
    explanation = mt.explain(y, x)
    assert explanation.total is None and values(explanation.paths) == [None]
    assert "unknown" in words(explanation)


WRONG = mt.op("cube", lambda x: x**3, lambda g, out, x: g * 3.01 * x**2)


@pytest.mark.parametrize(
    ("f", "at", "verdict"),
    [
        (WRONG, 1.0, "Check the rule of cube"),
        (lambda x: WRONG(x).sum(), [1.0, 2.0], "Check the rule of cube"),
        (mt.relu, 0.0, "0 on one side and 1 on the other"),
        (mt.abs, 0.0, "kink"),
        (mt.floor, 1.0, "jump"),
        (mt.unique, [1.0, 2.0], "unique is zero by convention"),
        (mt.floor, 1.5, "✓"),
        (mt.sqrt, 0.0, "not finite"),
        (mt.log, 1e-12, "✓"),
        (lambda x: x**3, 0.0, "✓"),
        (lambda x: x**2 + 1, 0.0, "✓"),
        (lambda x: mt.sin(x) + 1, 1e-14, "✓"),
        (lambda x: mt.sin(1e6 * x), 1.0, "✓"),
        (lambda x: x + 1e20, 1.0, "rounding"),
        (lambda x: (x * [0.1, 0.2, -0.3]).sum() - x * (0.1 + 0.2 - 0.3) / 2, 0.7, "rounding"),
        (lambda x: WRONG(x) - 1, 1.0, "Check the rule of cube"),
        (lambda x: mt.exp(x).sum(), np.ones(3, np.float32), "✓"),
        (lambda x: mt.exp(x.astype(np.float32)), 1.0, "✓"),
        (lambda x: mt.gelu(x.astype(np.float32) / x), 2.0, "✓"),
        (lambda x: mt.where(x > 1, x**2, 0)[[0, 1, 1]].sum(), [0.5, 2.0], "✓"),
    ],
)
def test_the_finite_difference_check(f, at, verdict):
    x = leaf(at)
    assert verdict in words(mt.explain(f(x), x))


def test_a_dead_relu_stops_an_infinite_slope():
    x = leaf(-1.0)
    explanation = mt.explain(mt.sqrt(mt.relu(x)), x)
    check(values(explanation.paths), [explanation.total])


def test_an_unused_tensor_has_no_paths():
    unused = leaf([1.0, 2.0])
    explanation = mt.explain(leaf(1.0) * 2, unused)
    check(explanation.total, [0, 0])
    assert explanation.paths == [] and "to unused" in words(explanation)


def test_names_stay_text():
    name = r"</div><b>$x$ \href{a}{b}_%"
    x = leaf(1.0, name=name)
    explanation = mt.explain(mt.sin(x), x)
    assert (
        "<b>$" not in explanation._repr_html_() and html.escape(name) in explanation._repr_html_()
    )
    latex = explanation._repr_latex_()[2:-2]
    assert r"\href" not in latex and "<b>" not in latex and not re.search(r"(?<!\\)[$%]", latex)


def test_bad_arguments():
    x = leaf(1.0)
    with pytest.raises(TypeError, match="one tensor as x"):
        mt.explain(x * 2, "x")
    with pytest.raises(ValueError, match="requires_grad=True"):
        mt.explain(x * 2, mt.tensor(1.0))
    with pytest.raises(ValueError, match="one output"):
        mt.explain([x * 2, x * 3], x)


@pytest.mark.parametrize("look", [mt.explain, mt.diagnose])
def test_looking_changes_nothing(look):
    noisy = mt.op("noisy", lambda x: x + 0 * random.random(), lambda g, out, x: g)
    x, calls = leaf([1.0, 2.0]), []
    x.register_hook(calls.append)
    with mt.record() as tape:
        y = (noisy(x) * mt.sin(x).detach()).sum()
        state, length = random.getstate(), len(tape)
        look(y, x)._repr_html_()
        assert (random.getstate(), len(tape)) == (state, length)
    assert x.grad is None and calls == [] and y._node.last_pass is None and not x._node.escaped
    y.backward()
    look(y, x)
    check(x.grad, np.sin([1, 2]))
    with pytest.raises(RuntimeError, match="second backward"):
        y.backward()


@pytest.mark.parametrize("look", [mt.explain, mt.diagnose])
def test_explaining_leaves_random_state_alone(look):
    def rule(g, out, x):
        return g + 0 * mt.randn() + 0 * np.random.rand()  # noqa: NPY002

    x = leaf(1.0)
    y = mt.op("noisy", lambda x: x, rule)(x)
    draws = []
    for action in (lambda: None, lambda: str(look(y, x))):
        mt.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002
        action()
        draws.append((mt.rand().item(), np.random.rand()))  # noqa: NPY002
    assert draws[0] == draws[1]


@pytest.mark.parametrize("at", [2.0, [2.0]])
def test_the_total_is_the_derivative_whatever_hooks_did(at):
    x = leaf(at)
    u = x * x
    u.register_hook(lambda g: 10 * g)
    y = 3 * u
    y.backward()
    explanation = mt.explain(y, x)
    assert explanation.total == 12 and "holds something else" in words(explanation)
