"""Stepping, the quiz and saving a step, in JupyterLab."""

from xml.etree.ElementTree import parse

from PIL import Image
from playwright.sync_api import expect

from tests.browser.gestures import NEURON, choose_from_menu, node, places, press, show
from tests.widgets.scenes import texts_of

# y = x² + sin x at 3: x receives cos 3, 3 and 3.
FAN_OUT = """
x = mt.tensor(3.0, requires_grad=True)
square, wave = x * x, mt.sin(x)
y = square + wave
y.backward()
"""


def step_to(widget, headline):
    for _ in range(int(widget.get_by_label("Step", exact=True).get_attribute("max"))):
        press(widget, "ArrowRight")
        if headline in widget.locator(".mt-headline").inner_text():
            return
    raise AssertionError(f"no step says {headline!r}")


def test_steps_show_the_chain_rule_and_who_waits_while_nothing_moves(notebook):
    widget = show(notebook, FAN_OUT, "mt.inspect(y)")
    before, grad = places(widget), node(widget, "x").locator(".grad")
    widget.get_by_label("Next step").click()
    expect(node(widget, "square").locator(".value")).to_be_visible()
    expect(node(widget, "y").locator(".value")).to_be_hidden()

    step_to(widget, "wave (sin) sends to x")
    expect(widget.locator(".mt-equation .mt-formula")).to_have_text(["∂y/∂wave", "cos(x)", "to x"])
    expect(widget.locator(".mt-equation .mt-number")).to_have_text(["1", "−0.99", "−0.99"])
    expect(widget.locator(".mt-status")).to_contain_text("waits for square")
    expect(grad).to_be_hidden()
    press(widget, "ArrowRight")
    expect(widget.locator(".mt-badge:visible")).to_have_text("so far 2.01")
    press(widget, "ArrowRight")
    expect(widget.locator(".mt-status")).to_contain_text("∂y/∂x = 5.01")
    expect(widget.locator(".mt-badge:visible")).to_have_count(0)
    expect(grad).to_be_visible()
    widget.get_by_label("Previous step").click()
    expect(grad).to_be_hidden()
    assert places(widget) == before


def test_the_step_syncs_both_ways_and_plays(notebook):
    widget = show(notebook, FAN_OUT, "mt.inspect(y)")
    widget.get_by_label("Step", exact=True).fill("2")
    notebook.wait_for("inspector.step == 2")
    notebook.run("inspector.step = 0")
    expect(widget.locator(".mt-headline")).to_have_text("Compute square")
    widget.get_by_label("Play").click()
    notebook.wait_for("inspector.step > 0")
    widget.get_by_label("Pause").click()
    paused = widget.locator(".mt-counter").inner_text()
    notebook.page.wait_for_timeout(1800)
    expect(widget.locator(".mt-counter")).to_have_text(paused)
    press(widget, "End")
    notebook.wait_for("inspector.step is None")


def test_a_step_downloads_as_svg_and_png(notebook):
    widget = show(notebook, FAN_OUT, "mt.inspect(y)")
    press(widget, "ArrowRight")
    files = {}
    for kind in ("SVG", "PNG"):
        with notebook.page.expect_download() as download:
            choose_from_menu(widget, f"Save as {kind}")
        files[kind] = download.value.path()
    root = parse(files["SVG"]).getroot()
    shown = [t.text for t in root.findall(".//{*}text")]
    assert {"Compute square", "9"} <= set(shown)
    assert "9.141" not in shown
    with Image.open(files["PNG"]) as image:
        assert image.width == 2 * int(root.get("width"))
        assert image.convert("L").getextrema()[0] < 60  # there is ink on it


def predict(widget, text):
    widget.locator(".mt-prediction input").fill(text)
    widget.page.keyboard.press("Enter")


def test_the_quiz_hides_each_gradient_until_it_is_predicted(notebook):
    widget = show(notebook, NEURON, "mt.inspect(L, quiz=True)")
    for name in ("x", "h", "∂L/∂w", "u"):
        node(widget, name).click()
        for answer in ("2.227", "3.341", "3.455", "4.455"):
            expect(widget).not_to_contain_text(answer)
    predict(widget, "about two")
    expect(widget.locator(".mt-prediction")).to_contain_text("Type a number")
    predict(widget, "−2.23")
    expect(widget.locator(".mt-verdict")).to_contain_text("Right")
    expect(node(widget, "u")).to_contain_text("grad −2.227")
    expect(widget).not_to_contain_text("3.341")

    node(widget, "w").click()
    predict(widget, "10/3")
    expect(widget.locator(".mt-verdict")).to_contain_text("Not quite")
    expect(widget).not_to_contain_text("3.341")
    expect(widget.locator(".mt-prediction input")).to_be_focused()
    widget.get_by_role("button", name="Show the answer").click()
    expect(node(widget, "∂L/∂w")).to_contain_text("−3.341")
    press(widget, "Escape")
    expect(widget.locator(".mt-overview")).to_contain_text("1 of 2 right")


def test_a_prediction_is_typed_straight_after_the_click(notebook):
    program = "x = mt.tensor(2.0, requires_grad=True)\na = x**2\nb = a + 1\nr = b - 3\nL = r**2"
    widget = show(notebook, program, "mt.inspect(L, quiz=True)")

    def answer(text):
        widget.page.keyboard.type(text)
        widget.page.keyboard.press("Enter")
        return expect(widget.locator(".mt-verdict"))

    widget.locator("g.node", has_text="2 × x").first.click()
    answer("4").to_have_text("✓ Right: you predicted 4 for 2 × x.")
    widget.locator("g.node", has_text="∂L/∂r").first.click()  # ∂L/∂b and ∂L/∂a share its box
    answer("4").to_contain_text("✓ Right")
    answer("5").to_contain_text("✗ Not quite")


def test_a_verdict_stays_with_its_question_when_wrt_changes(notebook):
    widget = show(notebook, NEURON, "mt.inspect(L, wrt=w, quiz=True)")
    node(widget, "w").click()
    predict(widget, "-3.34")
    expect(widget.locator(".mt-verdict")).to_contain_text("Right")
    widget.get_by_label("With respect to").select_option(label="x")
    node(widget, "∂L/∂x").click()
    expect(widget.locator(".mt-prediction")).to_contain_text("Predict ∂L/∂x")
    expect(widget.locator(".mt-verdict")).to_have_count(0)
    widget.get_by_label("With respect to").select_option(label="all inputs")
    node(widget, "∂L/∂w").click()
    expect(widget.locator(".mt-verdict")).to_contain_text("Right")


def test_a_download_is_the_still_of_the_same_step_and_keeps_the_answers(notebook):
    widget = show(notebook, FAN_OUT, "mt.inspect(y, quiz=True)")
    step_to(widget, "square (×) sends to x")
    with notebook.page.expect_download() as download:
        choose_from_menu(widget, "Save as SVG")
    svg = download.value.path().read_text("utf-8")
    assert "so far ?" in texts_of(svg)
    assert not any(answer in " ".join(texts_of(svg)) for answer in ("0.99", "2.01", "5.01"))
    notebook.wait_for("inspector.step == 7")
    still = notebook.evaluate("inspector._repr_mimebundle_()[0]['image/svg+xml']")
    assert sorted(filter(None, texts_of(still))) == sorted(texts_of(svg))


def test_the_quiz_asks_at_each_step(notebook):
    widget = show(notebook, FAN_OUT, "mt.inspect(y, quiz=True)")
    step_to(widget, "wave (sin) sends to x")
    expect(widget).not_to_contain_text("0.99")
    predict(widget, "-0.99")
    expect(widget.locator(".mt-badge:visible")).to_have_text("so far −0.99")
    press(widget, "ArrowRight")
    expect(widget.locator(".mt-badge:visible")).to_have_text("so far ?")
