"""A notebook that marimo has really run."""

import subprocess
import sys

import nbformat

from tests.browser.lab import ROOT

NOTEBOOK = """import marimo
app = marimo.App()

@app.cell
def _():
    import microtape as mt
    w = mt.tensor([1.0, 2.0], requires_grad=True)
    for _ in mt.watch(range(20), [w]):
        w.data -= 0.1 * mt.grad((w * w).sum(), w)
    return
"""


def test_watch_shows_its_plot(tmp_path):
    (tmp_path / "book.py").write_text(NOTEBOOK)
    command = [sys.executable, "-m", "marimo", "export", "ipynb", "--include-outputs"]
    command += [tmp_path / "book.py", "-o", tmp_path / "book.ipynb"]
    subprocess.run(command, cwd=ROOT, check=True)
    (cell,) = nbformat.read(tmp_path / "book.ipynb", 4).cells
    assert str(cell.outputs).count("data:image/png;base64,") == 1
