"""The lesson runs to its end where PyTorch is missing. `tests/course` runs it with PyTorch."""

import pytest

from tests.course.kernel import open_kernel
from tests.course.lessons import cells_of
from tests.course.test_notebooks import CLAIMS, evaluate, try_solutions

NAME = "12-your-pytorch-model"
HIDE_PYTORCH = """
import sys

class Missing:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Missing())
"""


def test_without_pytorch(tmp_path):
    pytest.importorskip("torch", reason="PyTorch is not installed, so tests/course covers this")
    with open_kernel(tmp_path) as run:
        run(HIDE_PYTORCH)
        outputs = [(cell.source, run(cell.source)) for cell in cells_of(NAME, "code")]
        for claim in ["torch is mt", *CLAIMS[NAME]]:
            assert evaluate(run, f"bool({claim})"), claim
        assert try_solutions(run, outputs) == 3
