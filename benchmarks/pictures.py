"""How long the inspector makes a reader wait. Run: python -m benchmarks.pictures

Every time is taken in Chromium, with JupyterLab and a real kernel, up to the next painted frame.
"""

import json
import statistics
import time
from pathlib import Path

from tests.browser.lab import CHROMIUM, PANEL, Notebook, open_browser, open_lab

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 5
SETUP = """
import numpy as np
import microtape as mt

def chain(nodes):
    h = mt.tensor(0.5, requires_grad=True, name="x")
    for index in range(nodes - 1):
        h = mt.cos(h) if index % 2 else mt.sin(h)
    return h

def scalar_mlp(nodes):
    # Every weight is a tensor of its own, and every sample uses them all.
    rng, sizes = np.random.default_rng(0), [2, 16, 16, 1]
    layers = [
        [[mt.tensor(w, requires_grad=True) for w in row] for row in rng.normal(0, 0.3, (n, m + 1))]
        for m, n in zip(sizes, sizes[1:])
    ]
    loss = 0
    for h in rng.normal(size=(nodes // 700, 2)).tolist():
        for layer in layers:
            h = [mt.tanh(sum((w * x for w, x in zip(row, h)), row[-1])) for row in layer]
        loss = loss + h[0] * h[0]
    return loss

def neuron(x, w, b):
    return (mt.tanh(w * x + b) - 0.5) ** 2
"""
PAINTED = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
TIME_FIRST_PICTURE = f"""async source => {{
    const book = {PANEL}.content;
    book.activeCell.model.sharedModel.setSource(source);
    const start = performance.now();
    jupyterapp.commands.execute("notebook:run-cell");
    do {PAINTED}; while (!book.node.querySelector(".mt-picture svg"));
    {PAINTED};
    return performance.now() - start;
}}"""
TIME_STEPS = f"""async root => {{
    const times = [], next = root.querySelector("[aria-label='Next step']");
    for (let left = root.querySelector("[aria-label=Step]").max; left > 0; left--) {{
        const start = performance.now();
        next.click();
        {PAINTED};
        times.push(performance.now() - start);
    }}
    return times;
}}"""
TIME_SLIDER = f"""async root => {{
    const times = [], slider = root.querySelector("input[aria-label=w]");
    for (let value = 0.05; value < 2; value += 0.05) {{
        const start = performance.now(), picture = root.querySelector(".mt-picture");
        slider.value = value;
        slider.dispatchEvent(new Event("input"));
        await new Promise(done => new MutationObserver(done).observe(picture, {{childList: true}}));
        {PAINTED};
        times.push(performance.now() - start);
        await new Promise(done => setTimeout(done, 50));
    }}
    return times;
}}"""
TIME_OPENINGS = f"""async root => {{
    const times = {{}}, picture = root.querySelector(".mt-picture");
    const press = key => root.querySelector(".mt-stage").dispatchEvent(
        new KeyboardEvent("keydown", {{key, bubbles: true}}));
    const redrawn = () => new Promise(
        done => new MutationObserver(done).observe(picture, {{childList: true}}));
    const pause = () => new Promise(done => setTimeout(done, 200));
    const into = root.querySelector("[aria-label='Step into']");
    for (press("Home"), await pause(); root.querySelector(".mt-step"); await pause()) {{
        if (!into.disabled && root.querySelectorAll("g.opened").length < 2) {{
            const start = performance.now(), card = root.querySelector(".mt-headline").textContent;
            if (card.startsWith("Back")) break;
            into.click();
            await redrawn();
            {PAINTED};
            times[card.replace("Compute ", "")] = performance.now() - start;
        }} else press("ArrowRight");
    }}
    return times;
}}"""


def show(notebook: Notebook, call: str) -> float:
    """Milliseconds from running a cell to seeing its inspector."""
    notebook.clear()
    return notebook.page.evaluate(TIME_FIRST_PICTURE, f"inspector = {call}\ninspector")


def report(what: str, times: list[float], target: int, remark: str = "") -> None:
    figures = f"{statistics.median(times):,.0f} ms | {max(times):,.0f} ms | {target:,} ms"
    print(f"| {what} | {figures} | {remark} |", flush=True)


def first_picture(notebook: Notebook, what: str, maker: str, nodes: int, target: int) -> None:
    times = []
    for repeat in range(REPEATS):
        notebook.run(f"y = {maker}({nodes + repeat})")  # a new size, since layouts are cached
        times.append(show(notebook, "mt.inspect(y)"))
        sent = notebook.evaluate("[inspector.get_state(), inspector._repr_mimebundle_()[0]]")
        notebook.run("inspector.close()\ndel inspector")
    size = len(json.dumps(sent, ensure_ascii=False).encode())
    count = notebook.evaluate("len(mt.Graph.of(y).nodes)")
    report(f"First picture, {what}", times, target, f"{count:,} nodes; {size / 1e6:.2f} MB sent")


def stepping(notebook: Notebook) -> None:
    show(notebook, "mt.inspect(chain(87), view='ops')")
    widget = notebook.page.locator(".mt-inspector")
    notebook.evaluate("inspector.set_trait('_view', inspector._view | {'budget': 1000})")
    widget.locator("g.node").nth(299).wait_for()  # with nothing folded
    shown = widget.locator("g.node").count()
    report("A step", widget.evaluate(TIME_STEPS), 50, f"{shown} nodes on screen")


def sliding(notebook: Notebook) -> None:
    show(notebook, "mt.explore(neuron, x=2.0, w=(-3, 3), b=0.5)")
    widget = notebook.page.locator(".mt-inspector")
    shown = widget.locator("g.node").count()
    report("A slider's move", widget.evaluate(TIME_SLIDER), 100, f"{shown} nodes on screen")


def gallery_pictures(notebook: Notebook) -> None:
    """Each for the first time, so that no closed form or layout is remembered."""
    notebook.run(f"import sys\nsys.path.append({str(ROOT)!r})\nfrom tests import gallery")
    times, rests = {}, []
    for name in notebook.evaluate("[program.__name__ for program in gallery.PROGRAMS]"):
        notebook.run(f"y = gallery.{name}()")
        times[name] = show(notebook, f"mt.inspect(y, {3 if name == 'ladder' else 1})")
        start = time.perf_counter()
        notebook.wait_until_idle()
        rests.append(1000 * (time.perf_counter() - start))
    slowest = max(times, key=times.__getitem__)
    report("First picture, the gallery", [*times.values()], 1000, f"the worst is {slowest}")
    report("After it, until the cell ends", rests, 1000)


def opening(notebook: Notebook) -> None:
    times = {}
    for name in ("transformer", "critic", "solver", "scalar_network"):
        notebook.run(f"y = gallery.{name}()")
        show(notebook, "mt.inspect(y)")
        notebook.wait_until_idle()  # the cell is still painting its PNG
        times |= notebook.page.locator(".mt-inspector").evaluate(TIME_OPENINGS)
    slowest = max(times, key=times.__getitem__)
    report("Opening a card", [*times.values()], 200, f"{len(times)} cards; the worst is {slowest}")


def main() -> None:
    if CHROMIUM is None:
        raise SystemExit("This benchmark needs `chromium` on the PATH.")
    with open_browser() as browser, open_lab(browser) as lab, lab.notebook() as notebook:
        notebook.run(SETUP)
        print("| What | Median | Worst | Target | Size |\n|---|---|---|---|---|")
        report("The first in a new kernel", [show(notebook, "mt.inspect(chain(20))")], 500)
        first_picture(notebook, "small", "chain", 30, 500)
        first_picture(notebook, "chain", "chain", 100_000, 2000)
        first_picture(notebook, "scalar MLP", "scalar_mlp", 104_000, 2000)
        gallery_pictures(notebook)
        opening(notebook)
        stepping(notebook)
        sliding(notebook)


if __name__ == "__main__":
    main()
