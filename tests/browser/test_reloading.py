"""An inspector through reloads of the page and reruns of its cell, while the kernel lives."""

from playwright.sync_api import expect

from tests.browser.gestures import NEURON, node, show
from tests.browser.lab import PANEL

# In a busy browser, Lab's pauses of 0.1 s between its looks for a model last for seconds.
LONG_PAUSES = """{
    const wait = window.setTimeout;
    window.setTimeout = (run, pause, ...rest) => wait(run, pause === 100 ? 5000 : pause, ...rest);
}"""


def test_an_inspector_comes_back_in_a_busy_browser(lab):
    with lab.notebook() as notebook:
        page, errors = notebook.page, []
        widget = show(notebook, f"import microtape as mt{NEURON}", "mt.inspect(L, view='ops')")
        notebook.command("docmanager:save")
        page.add_init_script(LONG_PAUSES)
        page.on("console", lambda message: errors.append(message.text))
        page.reload()
        widget.get_by_label("Order 2").click(timeout=30_000)
        expect(node(widget, "∂²L/∂w²")).to_be_visible()
        expect(page.locator(".mt-still")).to_be_hidden()
        assert any("model not found" in error for error in errors)  # Lab did give up


def rerun(notebook, index):
    notebook.page.evaluate(f"index => ({PANEL}).content.activeCellIndex = index", index)
    notebook.command("notebook:run-cell")


def test_a_rerun_frees_the_old_inspector_unless_it_shows_elsewhere(notebook):
    notebook.run(
        f"{NEURON}import gc, weakref, ipywidgets\n"
        "made, box = [], ipywidgets.Output()\n"
        "def look():\n"
        "    made.append(weakref.ref(inspector := mt.inspect(L, view='ops')))\n"
        "    return inspector\n"
        "box"
    )
    notebook.run("with box:\n    display(look())\ndisplay(look())")
    inspectors = notebook.page.locator(".mt-inspector")
    expect(inspectors).to_have_count(2)
    rerun(notebook, notebook.cells.count() - 1)
    expect(inspectors).to_have_count(3)
    notebook.wait_for("[gc.collect(), [bool(ref()) for ref in made]][1] == [1, 0, 1, 1]")
    inspectors.first.get_by_label("Order 2").click()
    expect(node(inspectors.first, "∂²L/∂w²")).to_be_visible()
