"""Forward mode in JupyterLab, and on a saved page."""

from playwright.sync_api import expect

import microtape as mt
from tests.browser.gestures import choose_from_menu, node, press, show
from tests.helpers import leaf

PRODUCT = """
x, w = mt.tensor(2.0, requires_grad=True), mt.tensor(3.0, requires_grad=True)
y = w * x * x
"""


def test_the_menu_switches_to_tangents_of_one_input(notebook):
    widget = show(notebook, PRODUCT, "mt.inspect(y)")
    node(widget, "w").click()
    choose_from_menu(widget, "Forward mode")
    expect(node(widget, "∂y/∂w").locator(".value")).to_have_text("4")
    widget.get_by_label("With respect to").select_option(label="x")
    expect(node(widget, "∂y/∂x").locator(".value")).to_have_text("12")
    assert notebook.evaluate("inspector.mode") == "forward"


def test_a_saved_page_steps_through_the_tangents(open_saved):
    x = leaf(2.0, name="x")
    widget = open_saved(mt.inspect(3 * x * x, mode="forward"))
    press(widget, "ArrowLeft")
    expect(widget.locator(".mt-counter")).to_have_text("Tangent · 4 of 4")
    expect(widget.locator(".mt-role")).to_have_text(["local", "incoming", "contribution"])
    expect(widget.locator(".mt-status")).to_have_text("∂y/∂x = 12 is complete")
