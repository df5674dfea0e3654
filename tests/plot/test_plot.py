from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


@pytest.fixture(autouse=True)
def closes_figures():
    yield
    plt.close("all")


def legend_of(ax):
    ax.figure.canvas.draw()  # bad mathematics in a label would raise here
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bowl(p):
    return p[0] ** 2 + 5 * p[1] ** 2


def with_gradient(values):
    tensor = leaf(np.ones(len(values)))
    tensor.grad = values
    return tensor


PLOTS = {
    "derivatives": lambda **ax: mt.plot.derivatives(mt.sin, **ax),
    "gradient_sizes": lambda **ax: mt.plot.gradient_sizes([with_gradient([1.0])], **ax),
    "memory": lambda **ax: mt.plot.memory(bowl, leaf([1.0, 2.0]), **ax),
    "optimizer_path": lambda **ax: mt.plot.optimizer_path(bowl, [(1, 1), (0, 0)], **ax),
    "training_curve": lambda **ax: mt.plot.training_curve([3, 2, 1], **ax),
}


@pytest.mark.parametrize("name", mt.plot.__all__)
def test_each_plot_takes_axes_and_returns_them(name):
    _, axes = plt.subplots(1, 2)
    assert PLOTS[name](ax=axes[1]) is axes[1]
    assert axes[1].lines and not axes[0].lines and len(plt.get_fignums()) == 1
    with pytest.raises(TypeError, match=r"axes\[0\]"):
        PLOTS[name](ax=axes)


def test_derivatives_are_the_true_ones_even_under_no_grad():
    with mt.no_grad():
        ax = mt.plot.derivatives(mt.sin, (0, 2), order=4)
    for n, line in enumerate(ax.lines):
        xs, ys = line.get_data()
        check(ys, np.sin(xs + n * np.pi / 2))
    assert legend_of(ax) == ["sin(x)", "sin′(x)", "sin″(x)", "sin‴(x)", "sin⁽⁴⁾(x)"]
    assert len({str(line.get_color()) for line in ax.lines}) == 5


def test_a_function_may_branch_and_its_parameters_are_left_alone():
    w = leaf(2.0)
    xs, slopes = mt.plot.derivatives(lambda x: w * x if x > 0 else 0).lines[1].get_data()
    assert np.isnan(slopes).sum() == 1  # the pen lifts at the jump
    check(slopes[~np.isnan(xs)], np.where(xs > 0, 2, 0)[~np.isnan(xs)])
    assert w.grad is None


def test_there_is_no_slope_outside_the_domain():
    xs, slopes = mt.plot.derivatives(mt.log).lines[1].get_data()
    assert np.isnan(slopes[xs <= 0]).all() and np.isfinite(slopes[xs > 0]).all()


def test_a_pole_does_not_flatten_the_picture():
    low, high = mt.plot.derivatives(lambda x: 1 / x).get_ylim()
    assert -100 < low < -1 and 1 < high < 100


def test_gradient_sizes_say_what_a_log_scale_cannot_show():
    ax = mt.plot.gradient_sizes(
        {
            "$\\a$": with_gradient([3.0, -4.0]),
            "tiny": with_gradient([1e-200, 1e-200]),
            "zero": with_gradient([0.0]),
            "none": leaf(1.0),
            "nan": with_gradient([np.nan]),
            "inf": with_gradient([np.inf]),
        },
        label="_$\\b$",
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata()[:2], [12.5**0.5, 1e-200])
    assert [text.get_text() for text in ax.texts] == ["0", "None", "NaN", "inf"]
    assert legend_of(ax) == ["_$\\b$"] and ax.get_yscale() == "log"


def test_gradient_sizes_name_the_parameters_of_a_module():
    model = mt.nn.Sequential(mt.nn.Linear(2, 3), mt.nn.Tanh(), mt.nn.Linear(3, 1))
    with pytest.raises(ValueError, match="backward"):
        mt.plot.gradient_sizes(model)
    model(mt.tensor([[1.0, 2.0]])).sum().backward()
    labels = mt.plot.gradient_sizes(model).get_xticklabels()
    assert [label.get_text() for label in labels] == [name for name, _ in model.named_parameters()]


def test_paths_lie_on_the_map_of_their_loss():
    paths = {"a": [leaf([2.0, 1.0]), [leaf(1.0), leaf(0.0)]], "b": np.array([[2, 1], [0, -1]])}
    ax = mt.plot.optimizer_path(bowl, paths, spans=((0, 3), (-1, 2)))
    check(ax.lines[0].get_xydata(), [[2, 1], [1, 0]])
    assert legend_of(ax) == ["a", "b"]
    contours = ax.collections[1]
    for level, contour in list(zip(contours.levels, contours.get_paths(), strict=True))[2:-1]:
        np.testing.assert_allclose(bowl(contour.vertices.T), level, rtol=0.02)


def test_a_path_that_flies_off_leaves_the_map_readable():
    ax = mt.plot.optimizer_path(bowl, [(1, 1), (2, -3), (1e30, 1e30), (np.inf, np.nan)])
    assert np.ptp(ax.get_xlim()) < 10 and np.ptp(ax.get_ylim()) < 10


def test_a_training_curve_runs_a_generator_of_named_values():
    def train():
        for step in range(5):
            yield {"train": leaf(8.0) / 2**step} | ({"test": step} if step % 2 else {})

    ax = mt.plot.training_curve(train(), log=True)
    check(ax.lines[0].get_ydata(), [8, 4, 2, 1, 0.5])
    check(ax.lines[1].get_xydata(), [[1, 1], [3, 3]])
    assert legend_of(ax) == ["train: 0.5", "test: 3"]


@pytest.mark.parametrize("log", [False, True])
def test_a_ruined_run_does_not_look_like_a_clean_descent(log):
    ax = mt.plot.training_curve([3, 2, 1e308, np.nan, np.inf, np.nan], log=log)
    assert legend_of(ax) == ["loss: NaN first at step 3"]
    check(ax.collections[0].get_offsets()[:, 0], [2, 3, 4, 5])
    assert 5 <= ax.get_xlim()[1] < 6
    assert legend_of(mt.plot.training_curve([3, np.inf, 1])) == ["loss: 1 (inf first at step 1)"]


def test_forty_gradient_sizes_stay_readable():
    names = [f"encoder.blocks.{i}.attention.{kind}" for i in range(20) for kind in ("w", "bias")]
    tensors = [leaf(1.0) if i < 6 else with_gradient([2.0**i]) for i in range(40)]
    ax = mt.plot.gradient_sizes(dict(zip(names, tensors, strict=True)))
    ax.figure.canvas.draw()
    for texts, count in ((ax.get_xticklabels(), 40), (ax.texts, 6)):
        boxes = [text.get_window_extent() for text in texts]
        assert len(boxes) == count and all(a.x1 < b.x0 for a, b in pairwise(boxes))
    assert ax.get_position().height > 0.5
    check(ax.collections[0].get_segments()[1][-17:], [(i, 2.0**i) for i in range(7, 40, 2)])


def test_an_interrupted_training_keeps_its_curve():
    def train():
        yield from (3, 2)
        raise KeyboardInterrupt

    _, ax = plt.subplots()
    with pytest.raises(KeyboardInterrupt):
        mt.plot.training_curve(train(), ax=ax)
    check(ax.lines[0].get_ydata(), [3, 2])


@pytest.mark.parametrize(
    ("call", "error", "remedy"),
    [
        (lambda: mt.plot.derivatives(leaf(1.0)), TypeError, "takes a function"),
        (lambda: mt.plot.derivatives(mt.sin, (3, -3)), ValueError, "lowest, highest"),
        (lambda: mt.plot.derivatives(mt.sin, order=40), ValueError, "from 0 to 8"),
        (lambda: mt.plot.derivatives(lambda x: x * [1, 2]), ValueError, "one number"),
        (lambda: mt.plot.derivatives(lambda x: None), TypeError, "one number"),
        (lambda: mt.plot.gradient_sizes([1.0]), TypeError, "list of tensors"),
        (lambda: mt.plot.optimizer_path(bowl, [1, 2, 3]), ValueError, "two numbers"),
        (lambda: mt.plot.optimizer_path(bowl, [leaf([1.0, 2.0])] * 2), ValueError, "same tensor"),
        (lambda: mt.plot.training_curve(bowl), TypeError, "yields"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, error, remedy):
    with pytest.raises(error, match=remedy):
        call()
    assert plt.get_fignums() == []
