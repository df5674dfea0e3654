import os

import pytest

from tests.browser.lab import CHROMIUM, open_browser, open_lab


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("browser tests need `chromium` on the PATH")
    with open_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
def lab(browser):
    with open_lab(browser) as lab:
        yield lab


@pytest.fixture(scope="package")
def shared_notebook(lab):
    with lab.notebook() as notebook:
        notebook.run("import numpy as np\nimport microtape as mt")
        yield notebook


@pytest.fixture
def notebook(shared_notebook):
    """An empty notebook in JupyterLab, whose kernel has imported `mt` and `np`."""
    shared_notebook.clear()
    shared_notebook.script_errors.clear()
    yield shared_notebook
    assert shared_notebook.script_errors == []
