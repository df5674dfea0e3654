"""The inspector away from JupyterLab in Chromium: other applications, browsers and pages."""

import io
import json
import os
import re

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import microtape as mt
from microtape.widgets import assets
from tests.browser.firefox import FIREFOX, found, open_firefox
from tests.browser.gestures import NEURON, look, node, press, show
from tests.browser.lab import PANEL
from tests.helpers import leaf

# What some browser at our floor lacks: Chrome 111, Firefox 121, Safari 16.4.
TOO_NEW_SCRIPT = r"""\.groupBy\b|withResolvers|Promise\.try|fromAsync|AbortSignal\.any
    |RegExp\.escape|showPicker|\.transfer\(
    |Iterator\.|\.(keys|values|entries)\(\)\s*\.(?!next)\w+\(|sumPrecise|getOrInsert|URL\.(canP|p)arse
    |\.(union|intersection|difference|symmetricDifference|is(Subset|Superset)Of|isDisjointFrom)\(
    |[pP]opover|checkVisibility|startViewTransition|requestIdleCallback|computedStyleMap|Temporal\.
    |Intl\.Segmenter|WellFormed|Float16Array|(to|from)Base64|setHTML|scrollend|\.userAgentData"""
TOO_NEW_STYLE = r"""light-dark\(|@scope|@starting-style|@property|field-sizing|anchor-name|text-wrap
    |scrollbar-(color|width|gutter)|content-visibility|subgrid|\(from\ |&|:popover-open|:state\(
    |:host-context|(?<![-\w])(zoom:|round\(|mod\()"""
DARK_MARKS = {
    "Colab": "document.documentElement.setAttribute('theme', 'dark')",
    "VS Code": "document.body.className = 'vscode-dark'",
    "VS Code, high contrast": "document.body.className = 'vscode-high-contrast'",
    "marimo": "document.body.className = 'dark'",
}
MOUNT = """async ({ script, style, state }) => {
    const module = await import(URL.createObjectURL(new Blob([script], {type: "text/javascript"})));
    const host = document.body.appendChild(document.createElement("div"));
    const root = host.attachShadow({mode: "open"});
    root.appendChild(document.createElement("style")).textContent = style;
    const events = new EventTarget();
    const model = {
        get: name => state[name],
        set(name, value) {
            state[name] = value;
            events.dispatchEvent(new Event(`change:${name}`));
        },
        on: (event, callback) => events.addEventListener(event, callback),
        off() {},
        save_changes() {},
    };
    module.default.render({model, el: root.appendChild(document.createElement("div"))});
    return Object.keys(module);
}"""
BREAK_THE_SCRIPT = "delete window.ResizeObserver"


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


@pytest.fixture
def firefox(tmp_path_factory):
    if FIREFOX is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("this test needs `firefox` on the PATH")
    with open_firefox(tmp_path_factory.mktemp("profile")) as firefox:
        yield firefox


def example(**options):
    x = leaf(3.0, name="x")
    square = x * x
    return mt.inspect(mt.sin(square), **options)


def mount_in_shadow_root(page, inspector):
    """Load the widget's module as marimo does, and return the names that it exports."""
    state = json.loads(json.dumps(inspector.get_state()))
    return page.evaluate(MOUNT, {"script": state["_esm"], "style": state["_css"], "state": state})


def search_zoom_and_escape(widget, name):
    page = widget.page
    press(widget, "/", *name)
    expect(widget.get_by_role("listbox")).to_be_visible()
    page.keyboard.press("Enter")
    expect(widget.locator(".mt-name")).to_have_text(name)
    page.keyboard.press("Escape")
    expect(widget.locator(".mt-name")).to_have_count(0)

    before = look(widget.locator(".mt-picture"), "transform")
    widget.locator(".mt-stage").hover()
    page.mouse.wheel(0, -120)
    expect(widget.locator(".mt-picture")).not_to_have_css("transform", before)

    widget.get_by_label("More").click()
    widget.get_by_text("Gradient size on edges").click()
    expect(widget.get_by_label("Gradient size on edges")).to_be_checked()


def test_notebook_7(lab):
    with lab.notebook(app="notebook") as notebook:
        widget = show(notebook, f"import microtape as mt{NEURON}", "mt.inspect(L)")
        expect(notebook.page.locator(".mt-still")).to_be_hidden()
        node(widget, "u").click()
        notebook.wait_for("inspector.graph.nodes[inspector.selected or 0].name == 'u'")
        press(widget, "Escape", "ArrowLeft")
        expect(widget.locator(".mt-status")).to_contain_text("∂L/∂x = −3.455")
        press(widget, "End", "a")  # which, outside the inspector, adds a cell
        expect(notebook.cells).to_have_count(2)
        widget.get_by_label("Order 2").click()
        expect(widget.locator(".mt-picture")).to_contain_text("∂²L/∂w²")
        search_zoom_and_escape(widget, "h")


def test_firefox(lab, firefox):
    cell = nbformat.v4.new_code_cell(f"import microtape as mt{NEURON}mt.inspect(L)")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), lab.folder / "f.ipynb")
    firefox.goto(f"{lab.server.url}lab/workspaces/f/tree/f.ipynb?token={lab.server.token}")
    firefox.wait_for(f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")
    firefox.wait_for(f"!{found('#jupyterlab-splash')}")
    firefox.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
    firefox.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    firefox.wait_for(f"{found('.mt-inspector')} && {found('.mt-still')}?.offsetParent === null")

    firefox.click("g.node[data-id='0']")
    firefox.expect(".mt-name", "w")
    firefox.press("Escape", "ArrowLeft")
    firefox.expect(".mt-status", "∂L/∂x = −3.455")
    firefox.press("End", "/", "h", "Enter")
    firefox.expect(".mt-name", "h")
    firefox.press("Escape", "0")
    firefox.wheel(".mt-stage", -120)
    firefox.expect(".mt-zoomed")
    firefox.click("[aria-label='Order 2']")
    firefox.expect(".mt-picture", "∂²L/∂w²")
    firefox.evaluate(f"{PANEL}.sessionContext.shutdown()")
    firefox.expect("[aria-label='Order 1']:disabled")


def test_a_shadow_root(page):
    assert mount_in_shadow_root(page, example()) == ["default"]
    search_zoom_and_escape(page.locator(".mt-inspector"), "square")


@pytest.mark.parametrize("host", DARK_MARKS)
def test_inspectors_and_stills_turn_dark_with_the_page(page, host):
    page.set_content(mt.draw(leaf(3.0) ** 2)._repr_mimebundle_()["text/html"])
    mount_in_shadow_root(page, example())

    def brightness(selector):
        with Image.open(io.BytesIO(page.locator(selector).screenshot())) as image:
            return np.median(np.asarray(image.convert("L")))

    assert min(map(brightness, ["img", ".mt-inspector"])) > 240
    page.evaluate(DARK_MARKS[host])
    assert max(map(brightness, ["img", ".mt-inspector"])) < 40


def test_nothing_is_newer_than_the_browser_floor():
    for pattern, source in (
        (TOO_NEW_SCRIPT, assets.script("offline.js")),
        (TOO_NEW_STYLE, re.sub(r"/\*.*?\*/", "", assets.style(), flags=re.DOTALL)),
    ):
        assert [match[0] for match in re.finditer(pattern, source, re.VERBOSE)] == []


@pytest.mark.parametrize("script", ["throw new Error()", "export default ("])
def test_a_notebook_shows_the_still_if_the_script_does_not_load(notebook, script):
    broken = f"type('Broken', (type(mt.inspect(L)),), {{'_esm': {script!r}}})"
    output = notebook.run(f"{NEURON}\n{broken}(mt.inspect(L)._latest)")
    expect(output.locator(".mt-still")).to_be_visible()
    expect(output.locator(".jp-OutputArea-child:visible")).to_have_count(1)
    notebook.script_errors.clear()


def test_a_saved_page_shows_the_still_without_scripts(browser, tmp_path):
    example().save(tmp_path / "page.html")
    with browser.new_page(java_script_enabled=False) as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.get_by_alt_text("Computation graph").bounding_box()["height"] > 100


@pytest.mark.parametrize("quiz", [False, True])
def test_a_script_that_fails_leaves_a_picture_but_no_answers(page, quiz):
    page.evaluate(BREAK_THE_SCRIPT)
    mount_in_shadow_root(page, example(quiz=quiz))
    expect(page.get_by_text("The inspector could not start")).to_be_visible()
    expect(page.locator("img")).to_have_count(0 if quiz else 1)
    if not quiz:
        expect(page.locator("img")).not_to_have_js_property("naturalWidth", 0)
