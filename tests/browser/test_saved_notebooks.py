"""Pictures outlive the kernel: in reopened and untrusted notebooks, and in exports."""

import copy
import io

import nbformat
import pytest
from nbconvert import HTMLExporter, LatexExporter
from PIL import Image
from playwright.sync_api import expect

import microtape as mt
from microtape.cli.contents import WIDGET_STATE, WIDGET_VIEW
from tests.browser.gestures import NEURON, press, show
from tests.browser.lab import PANEL, open_lab
from tests.browser.test_opening import STACK, card
from tests.helpers import leaf

CELLS = ["mt.inspect(L)", "mt.explore(lambda x, w: mt.tanh(w * x), x=2.0, w=1.0)", "mt.draw(L)"]


def pictures(page):
    return page.locator("img[alt='Computation graph']:visible")


def expect_only_stills(page, count):
    expect(pictures(page)).to_have_count(count)
    for picture in pictures(page).all():
        expect(picture).not_to_have_js_property("naturalWidth", 0)
    for noise in ("model not found", "Loading widget", "display:none", "microtape inspector"):
        expect(page.get_by_text(noise).filter(visible=True)).to_have_count(0)


def released_output(model_id):
    """An inspector as version 0.1.0 saved it."""
    data = {
        WIDGET_VIEW: {"model_id": model_id, "version_major": 2, "version_minor": 1},
        "image/svg+xml": mt.draw(leaf(3.0) ** 2).svg,
        "text/plain": "<microtape inspector: 3 nodes, order 1>",
    }
    return nbformat.v4.new_output("execute_result", data, execution_count=1)


@pytest.fixture(scope="module")
def saved(shared_notebook):
    """A notebook that a plain JupyterLab has run and saved, with its widgets' state."""
    shared_notebook.clear()
    shared_notebook.run(NEURON)
    for cell in CELLS:
        shared_notebook.run(cell)
    expect(shared_notebook.page.locator(".mt-inspector")).to_have_count(2)
    shared_notebook.command("docmanager:save")
    book = nbformat.read(shared_notebook.path, 4)
    assert book.metadata.widgets[WIDGET_STATE]["state"]
    return book


def test_an_old_copy_of_a_lesson_keeps_its_pictures_through_reruns_and_a_restart(browser, tmp_path):
    sources = [f"import microtape as mt{NEURON}", *CELLS]
    book = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    book.cells[1].outputs = [released_output("lost")]
    dead = {"state": {"_anywidget_id": "microtape.widgets.inspector.Inspector"}}
    book.metadata.widgets = {WIDGET_STATE: {"version_major": 2, "state": {"dead": dead}}}
    nbformat.write(book, tmp_path / "old.ipynb")

    with open_lab(browser, ours=True) as lab, lab.notebook(tmp_path / "old.ipynb") as notebook:
        page, sizes = notebook.page, []
        expect_only_stills(page, 1)
        notebook.command("docmanager:save")
        tidied = nbformat.read(notebook.path, 4)
        assert set(tidied.cells[1].outputs[0].data) == {"text/html", "image/png", "text/plain"}
        assert "dead" not in str(tidied.metadata)

        for _ in range(2):
            notebook.run_all()
            expect(page.locator(".mt-inspector:visible")).to_have_count(2)
            expect(pictures(page)).to_have_count(1)  # mt.draw's
            notebook.command("docmanager:save")
            sizes.append(notebook.path.stat().st_size)
        assert sizes[1] < 1.01 * sizes[0]

        address = f"{lab.server.url}nbconvert/html/{notebook.path.name}?sanitize_html=true"
        address += f"&token={lab.server.token}"
        export = page.context.new_page()
        export.route("**/*", lambda route: route.abort())  # its scripts are on other hosts
        export.set_content(page.request.get(address).text())
        expect(export.locator("img[src^='data:image/svg']:visible")).to_have_count(3)
        expect(export.get_by_text("base64").filter(visible=True)).to_have_count(0)
        export.close()

        lab.server.stop()
        lab.server.start()
        page.evaluate("jupyterapp.serviceManager.sessions.refreshRunning()")  # or Lab takes 10 s
        expect(page.get_by_label("Order 2").first).to_be_disabled()
        notebook.command("docmanager:save")
        page.reload()
        notebook.wait_until_idle()
        expect(page.get_by_text("model not found")).to_have_count(2)  # Lab has given up on them
        assert page.evaluate(f"{PANEL}.content.widgets.every(cell => cell.model.trusted)")
        expect_only_stills(page, 3)


def test_an_untrusted_notebook_shows_stills(notebook, saved):
    cells = [{**cell, "metadata": {"trusted": False}} for cell in saved.cells]
    notebook.page.evaluate(f"cells => {PANEL}.model.sharedModel.insertCells(0, cells)", cells)
    expect_only_stills(notebook.page, 3)
    expect(notebook.page.locator(".mt-inspector")).to_have_count(0)


@pytest.mark.parametrize("with_state", [True, False])
def test_an_html_export_shows_stills_offline(browser, saved, tmp_path, with_state):
    book = copy.deepcopy(saved)
    if not with_state:
        del book.metadata["widgets"]
    path = tmp_path / "export.html"
    path.write_text(HTMLExporter().from_notebook_node(book)[0], "utf-8")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        expect_only_stills(page, 3)


def test_the_export_behind_pdf_needs_no_inkscape(saved, monkeypatch):
    monkeypatch.setenv("PATH", "")
    latex, resources = LatexExporter().from_notebook_node(saved)
    assert len(resources["outputs"]) == 3
    for name, content in resources["outputs"].items():
        with Image.open(io.BytesIO(content)) as image:
            darkest, lightest = image.convert("L").getextrema()
            assert name in latex and image.format == "PNG" and lightest - darkest > 200


def test_controls_that_need_the_kernel_are_disabled_when_it_restarts(notebook):
    widget = show(notebook, "", CELLS[1])
    overview = show(notebook, STACK, "mt.inspect(loss, view='overview')")
    card(overview, "scores").locator(".heading").click()
    controls = [
        overview.get_by_role("button", name="Ops", exact=True),
        overview.locator(".mt-heading .mt-action"),  # Open or Close
        widget.get_by_label("Order 2"),
        widget.get_by_label("With respect to"),
        widget.get_by_role("slider", name="w"),
        widget.get_by_title("Plot against w"),
    ]
    for control in controls:
        expect(control).to_be_enabled()
    notebook.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
    notebook.run("import numpy as np\nimport microtape as mt")  # for the tests that follow
    for control in controls:
        expect(control).to_be_disabled()
    expect(widget.locator(".mt-notice")).to_contain_text("run this cell again")
    press(widget, "Home")
    expect(widget.locator(".mt-counter")).to_contain_text("Forward · 1 of")


def test_each_inspector_covers_its_own_still_until_it_is_closed(notebook):
    output = notebook.run(f"{NEURON}\nfirst = mt.inspect(L)\ndisplay(first, mt.inspect(h))")
    expect(output.locator(".mt-inspector:visible")).to_have_count(2)
    expect(pictures(output)).to_have_count(0)
    notebook.run("first.close()")
    expect(output.locator(".mt-inspector:visible")).to_have_count(1)
    expect(pictures(output)).to_have_count(1)


def test_a_display_handle_replaces_its_inspector(notebook):
    output = notebook.run(f"{NEURON}\nhandle = display(mt.inspect(L), display_id=True)")
    notebook.run("handle.update(mt.inspect(L, order=0))")
    expect(output.get_by_label("Order 0")).to_have_attribute("aria-pressed", "true")
    expect(notebook.page.locator(".mt-inspector")).to_have_count(1)
