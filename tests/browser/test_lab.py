"""The fixture itself: a browser test that cannot see an error would prove nothing."""

import pytest


def test_a_cell_runs_in_the_kernel(notebook):
    output = notebook.run("answer = 6 * 7\nanswer")
    assert output.locator(".jp-OutputArea-output").inner_text().strip() == "42"
    assert notebook.evaluate("[answer, '∂']") == [42, "∂"]


def test_an_error_in_a_cell_fails_the_test(notebook):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        notebook.run("1 / 0")
