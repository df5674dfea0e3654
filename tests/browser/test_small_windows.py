"""The inspector in a narrow or a low window."""

import pytest
from playwright.sync_api import expect

import microtape as mt
from tests.browser.gestures import NEURON, press, show
from tests.browser.test_dock import TALL, made_by
from tests.browser.test_opening import STACK

SMALLEST_TEXT = """root => Math.min(...[...root.querySelectorAll(".mt-picture text")].map(
    text => text.getAttribute("font-size") * text.getScreenCTM().a))"""
ALL_ON_STAGE = """root => {
    const stage = root.querySelector(".mt-stage").getBoundingClientRect();
    return [...root.querySelectorAll(".mt-picture .box")].map(box => box.getBoundingClientRect())
        .every(box => box.left >= stage.left && box.right <= stage.right);
}"""
IN_SIGHT = """([root, selector]) => {
    const box = root.querySelector(selector).getBoundingClientRect();
    const found = y => document.elementFromPoint(box.x + box.width / 2, y)?.closest(".mt-stage");
    return found(box.top + 2) && found(box.bottom - 2);
}"""
BROKEN_WORDS = r"""panel => {
    const texts = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        for (const { 0: word, index } of texts.currentNode.data.matchAll(/[\d.]+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, index);
            range.setEnd(texts.currentNode, index + word.length);
            if (range.getClientRects().length > 1) broken.push(word);
        }
    }
    return panel.scrollWidth > panel.clientWidth ? ["too wide"] : broken;
}"""
LONG_NAMES = """
weight_of_the_input = mt.tensor(14.7, requires_grad=True)
hidden_activation = mt.sin(weight_of_the_input) * weight_of_the_input**2
y = hidden_activation * 216.2 / weight_of_the_input
"""


@pytest.fixture(scope="module")
def small_notebook(lab):
    with lab.notebook(width=960, height=640) as notebook:
        notebook.run("import microtape as mt")
        yield notebook


@pytest.fixture
def narrow(small_notebook):
    small_notebook.clear()
    small_notebook.command("filebrowser:activate")
    yield small_notebook
    assert small_notebook.script_errors == []


def wait_until(widget, condition, *arguments):
    handle = widget.element_handle()
    argument = [handle, *arguments] if arguments else handle
    widget.page.wait_for_function(condition, arg=argument, timeout=10_000)


@pytest.mark.parametrize(
    ("setup", "call"), [(STACK, "mt.inspect(loss, open=[])"), (NEURON, "mt.inspect(L, view='ops')")]
)
def test_python_lays_out_for_the_width_at_hand(narrow, setup, call):
    widget = show(narrow, setup, call)
    narrow.wait_for("inspector._width < 700")
    wait_until(widget, ALL_ON_STAGE)
    assert widget.evaluate(SMALLEST_TEXT) > 9.4


def test_python_hears_only_of_the_width_that_a_window_settles_on(narrow):
    show(narrow, NEURON, "mt.inspect(L)")
    narrow.wait_for("inspector._width < 700")
    narrow.run("widths = []\ninspector.observe(lambda change: widths.append(change.new), '_width')")
    narrow.page.evaluate(
        """async () => {
            const root = document.querySelector(".mt-inspector");
            for (let width = 600; width <= 902; width += 2) {
                root.style.width = `${width}px`;
                await new Promise(requestAnimationFrame);
            }
        }"""
    )
    narrow.wait_for("widths")
    assert narrow.evaluate("widths") == [900]


@pytest.mark.parametrize("view", ["ops", "overview"])
def test_without_a_kernel_a_picture_is_panned_and_not_shrunk(open_saved, view):
    widget = open_saved(mt.inspect(made_by(STACK, "loss"), view=view))
    widget.page.set_viewport_size({"width": 420, "height": 800})
    expect(widget.locator(".mt-zoomed")).to_have_count(1)
    assert widget.evaluate(SMALLEST_TEXT) > 9.4
    widget.get_by_label("Fit").click()
    assert widget.evaluate(ALL_ON_STAGE)


@pytest.mark.parametrize("width", [400, 560, 660])
def test_numbers_stay_whole_and_lists_stay_inside(open_saved, width):
    inspector = mt.inspect(made_by(LONG_NAMES, "y"), view="ops")
    widget = open_saved(inspector)
    widget.page.set_viewport_size({"width": width, "height": 800})
    for _ in inspector._scene["steps"]:
        press(widget, "ArrowRight", "ArrowDown")
        assert widget.locator(".mt-panel").evaluate(BROKEN_WORDS) == []
    for opener in (lambda: press(widget, "/", "i"), widget.get_by_label("More").click):
        opener()
        popup = widget.locator(".mt-popup:visible")
        inner, outer = popup.bounding_box(), widget.bounding_box()
        assert outer["x"] <= inner["x"] <= outer["x"] + outer["width"] - inner["width"]
        assert popup.evaluate("all => [...all.children].every(x => x.scrollWidth <= x.clientWidth)")


def test_a_panel_that_grows_does_not_cover_the_node_of_its_step(open_saved):
    inspector = mt.inspect(made_by(TALL, "y"), view="ops", quiz=True)
    step = next(step for step in inspector._scene["steps"] if step["questions"])
    inspector.step, target = step["number"] - 1, f'[data-card="{step["target"]}"] .box'
    widget = open_saved(inspector)
    widget.page.set_viewport_size({"width": 480, "height": 900})
    press(widget, "ArrowRight")
    wait_until(widget, IN_SIGHT, target)
    widget.locator(target).evaluate(
        """box => scrollBy(0, box.getBoundingClientRect().bottom + 8
            - document.querySelector(".mt-dock").getBoundingClientRect().top)"""
    )
    widget.locator(".mt-prediction input").fill("7")
    widget.page.keyboard.press("Enter")
    widget.get_by_role("button", name="Show the answer").click()
    wait_until(widget, IN_SIGHT, target)


def test_a_step_shows_all_the_nodes_that_it_lights_if_there_is_room(open_saved):
    widget = open_saved(mt.inspect(made_by(NEURON, "L"), view="ops"))
    widget.page.set_viewport_size({"width": 1100, "height": 600})
    press(widget, "ArrowLeft")
    for lane in (0, 1):
        wait_until(widget, IN_SIGHT, f"g.lane.order-{lane} g.node.active .box")
