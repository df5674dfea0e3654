"""A saved page and a saved notebook, which have no kernel."""

import numpy as np
from playwright.sync_api import expect

import microtape as mt
from tests.browser.gestures import NEURON, node, press, show
from tests.helpers import leaf


def test_it_steps_selects_and_searches(open_saved):
    x = leaf(3.0, name="</script><b>")
    square = x * x
    widget = open_saved(mt.inspect(mt.sin(square), order=2, view="ops"))
    node(widget, "</script><b>").click()
    expect(widget.locator(".mt-gradient .mt-number")).to_have_text("−5.46678")  # 6 cos 9
    press(widget, "ArrowLeft")
    expect(widget.locator(".mt-status")).to_contain_text("−16.66")  # 2 cos 9 − 36 sin 9
    press(widget, "/", "s", "q", "Enter")
    expect(widget.locator(".mt-name")).to_have_text("square")
    expect(widget.page.locator("b")).to_have_count(0)


def test_it_follows_the_colour_scheme_and_describes_folded_blocks(open_saved):
    h = leaf(0.5)
    for _ in range(300):
        h = mt.sin(h)
    widget = open_saved(mt.inspect(h, view="ops"))
    widget.page.emulate_media(color_scheme="dark")
    expect(widget).to_have_css("color-scheme", "dark")
    widget.locator("g.block").first.click()
    expect(widget.locator(".mt-facts")).to_contain_text("hides")


def test_a_quiz_asks_for_a_few_numbers_or_the_first_of_many_and_allows_a_retry(open_saved):
    small, large = leaf([1.0, 2.0]), leaf([[3.0] + [1.0] * 19] * 4)
    widget = open_saved(mt.inspect(mt.sum(small * small) + mt.sum(large**2), quiz=True))
    for name, prediction in (("small", "[2, 4]"), ("large", "6")):
        node(widget, name).click()
        widget.locator(".mt-prediction input").fill(prediction.replace("2", "3").replace("6", "7"))
        widget.get_by_role("button", name="Check").click()
        expect(widget.locator(".mt-verdict")).to_contain_text("Not quite")
        widget.locator(".mt-prediction input").fill(prediction)
        widget.get_by_role("button", name="Check").click()
        expect(widget.locator(".mt-verdict")).to_contain_text("Right")


def test_a_saved_notebook_still_steps_without_its_kernel(lab):
    with lab.notebook() as notebook:
        widget = show(notebook, f"import microtape as mt{NEURON}", "mt.inspect(L)")
        notebook.reopen()
        press(widget, "ArrowLeft")
        expect(widget.locator(".mt-status")).to_contain_text("∂L/∂x = −3.455")
        expect(widget.get_by_label("Order 2")).to_be_disabled()
        expect(widget.locator(".mt-notice")).to_contain_text("run this cell again")


def test_a_float32_quiz_takes_zero_for_what_rounding_left(open_saved):
    x = mt.tensor(np.float32(np.pi / 2), requires_grad=True)
    widget = open_saved(mt.inspect(mt.sin(x), quiz=True))
    node(widget, "x").click()
    for prediction, verdict in (("1e-7", "Not quite"), ("0", "Right")):
        widget.locator(".mt-prediction input").fill(prediction)
        widget.get_by_role("button", name="Check").click()
        expect(widget.locator(".mt-verdict")).to_contain_text(verdict)
