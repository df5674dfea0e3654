"""What stands under the picture: matrices, heatmaps, and controls that stay in sight."""

import numpy as np
import pytest
from playwright.sync_api import expect

import microtape as mt
from tests.browser.gestures import choose_from_menu, node, press, show
from tests.helpers import leaf
from tests.widgets.scenes import texts_of

TALL = """
import numpy as np
import microtape as mt
h = x = mt.tensor(np.linspace(-1, 1, 36).reshape(6, 6), requires_grad=True)
for _ in range(6):
    h = mt.tanh(h @ mt.tensor(np.eye(6), requires_grad=True) + mt.tensor(np.ones(6), True))
y = mt.sum(h)
"""
IMAGES = "x = mt.tensor(np.arange(2400.0).reshape(2, 3, 20, 20), requires_grad=True)"


def made_by(source, name):
    variables = {"mt": mt, "np": np}
    exec(source, variables)
    return variables[name]


def assert_controls_stay_in_sight(widget):
    assert widget.bounding_box()["height"] > 900
    for keys in ((), ("ArrowLeft",), ("ArrowDown",), ("Home",)):
        press(widget, *keys)
        for label in ("Play", "Next step", "Zoom in", "Fit"):
            expect(widget.get_by_label(label, exact=True)).to_be_in_viewport(ratio=0.99)


def test_the_controls_stay_in_sight_in_a_notebook(lab):
    with lab.notebook(width=1280, height=800) as notebook:
        assert_controls_stay_in_sight(show(notebook, TALL, "mt.inspect(y, view='ops')"))


def test_the_controls_stay_in_sight_in_a_saved_page(open_saved):
    assert_controls_stay_in_sight(open_saved(mt.inspect(made_by(TALL, "y"), view="ops")))


@pytest.mark.parametrize(
    "source", [TALL, "y = mt.sin(mt.tensor(1.0, True))"], ids=["tall", "small"]
)
def test_full_screen_makes_the_picture_larger(open_saved, source):
    widget = open_saved(mt.inspect(made_by(source, "y"), view="ops"))
    picture = widget.locator(".mt-picture")
    width = picture.bounding_box()["width"]
    widget.get_by_label("Full screen").click()
    widget.page.wait_for_function(
        "([picture, least]) => picture.getBoundingClientRect().width > least",
        arg=[picture.element_handle(), 1.1 * width],
    )
    press(widget, "ArrowLeft")
    expect(widget.locator(".mt-picture g.order-0 g.leaf.active")).to_be_in_viewport()  # the target
    assert picture.bounding_box()["width"] > 1.1 * width


def test_a_step_shows_matrices_and_a_quiz_hides_them_until_it_is_answered(open_saved):
    b = leaf([1.0, 1.0], name="b")
    widget = open_saved(mt.inspect(mt.sum(b * np.array([[1.0, 2], [3, 4]])), quiz=True))
    press(widget, "ArrowLeft")
    expect(widget.locator(".mt-term").last).to_contain_text("?")
    expect(widget.locator(".mt-matrix")).to_have_count(0)
    widget.locator(".mt-prediction input").fill("4 6")
    widget.get_by_role("button", name="Check").click()
    expect(widget.locator(".mt-matrix").last.locator("span")).to_have_text(["4", "6"])


def assert_pages_and_points(widget):
    node(widget, "x").click()
    value = widget.locator(".mt-value")
    box = value.locator("canvas").bounding_box()
    cell = {"x": box["width"] * 7.5 / 20, "y": box["height"] * 2.5 / 20}
    value.locator("canvas").hover(position=cell)
    expect(value.locator(".mt-element")).to_have_text("[0, 0, 2, 7] = 47")
    value.get_by_label("Index on axis 0").fill("1")
    value.get_by_label("Index on axis 1").fill("2")
    value.locator("canvas").hover(position=cell)
    expect(value.locator(".mt-element")).to_have_text("[1, 2, 2, 7] = 2047")


def test_a_heatmap_is_paged_and_pointed_at_in_a_notebook(notebook):
    assert_pages_and_points(show(notebook, IMAGES, "mt.inspect(mt.sum(x))"))


def test_a_heatmap_is_paged_and_pointed_at_in_a_saved_page(open_saved):
    x = made_by(IMAGES, "x")
    assert_pages_and_points(open_saved(mt.inspect(mt.sum(x))))


def test_a_saved_page_finds_titles_and_typed_names_and_counts_the_rest(open_saved):
    x = leaf(0.5)
    widget = open_saved(mt.inspect(mt.sin(mt.sin(mt.sin(x))), order=2, view="ops"))
    box, options = widget.get_by_label("Find a node"), widget.locator(".mt-search [role=option]")
    box.fill("D2y / dx2")
    expect(options.first).to_contain_text("∂²y/∂x²")
    box.fill("s")
    expect(widget.locator(".mt-more")).to_contain_text("more")
    box.fill("second")
    expect(options).to_have_text(["Second derivative · title"])
    box.press("Enter")
    expect(widget.locator("text.lane-title").last).to_be_in_viewport()


@pytest.mark.parametrize("quiz", [False, True])
def test_a_download_has_the_matrices_as_a_still_does(open_saved, quiz):
    a, b = leaf([[1.5, 2.5], [3.5, 4.25]], name="a"), leaf([[10.0], [20.0]], name="b")
    inspector = mt.inspect(mt.sum(a @ b), view="ops", quiz=quiz)
    inspector.step = -1
    widget = open_saved(inspector)
    with widget.page.expect_download() as download:
        choose_from_menu(widget, "Save as SVG")
    texts = texts_of(download.value.path().read_text("utf-8"))
    assert sorted(texts) == sorted(filter(None, texts_of(inspector._still().svg)))
    assert ({"5", "6.75"} <= set(texts)) is not quiz
