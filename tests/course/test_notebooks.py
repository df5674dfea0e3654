"""Every notebook runs in a real kernel, and its exercises judge answers as they should."""

import ast
import html
import re
from pathlib import Path

import nbformat
import pytest

from tests.course.kernel import open_kernel
from tests.course.wrong_answers import WRONG_ANSWERS

FOLDER = Path(__file__).parents[2] / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
CHECK = re.compile(r"^(exercise_\d+)\.check\(\w+\)\Z", re.MULTILINE)
WARNS_ON_PURPOSE = {"04-intermediate-gradients": ["retain_grad"]}

# What the prose says of results that depend on training, as it can be asked after the last cell.
CLAIMS = {
    "00-tour": ["accuracy >= 0.95", "len(test) == 360 and not set(test) & set(train)"],
    "04-intermediate-gradients": ["model(three).argmax() == 3", "result[8] > result[3]"],
    "05-cutting-the-graph": ["list(np.round(weights.numpy())) == [3, -2, 1, 5]"],
    "07-higher-orders": [
        "error < 0.05",
        "mt.mse_loss(penalised(grid), np.tanh(grid)) < mt.mse_loss(free(grid), np.tanh(grid))",
    ],
    "08-when-gradients-go-wrong": [
        "[f.kind for f in mt.diagnose(deep_network(mt.sigmoid, 1)[0])] == ['vanishing']",
        "[f.kind for f in mt.diagnose(deep_network(mt.relu, 4)[0])] == ['exploding']",
        "not mt.diagnose(deep_network(mt.relu, 2**0.5)[0])",
        "[f.kind for f in mt.diagnose(loss)] == ['dead_relu']",
    ],
    "10-training": [
        "min(np.mean(read(m, images[test]) == labels[test]) for m in (mlp, cnn)) >= 0.96",
        "0.4 < np.mean(read(mlp, moved) == labels[test]) < 0.6",
        "np.mean(read(cnn, moved) == labels[test]) > 0.8",
    ],
    "11-inside-microtape": ["agreed == 200"],
}


def cells_of(name, kind):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    return [cell for cell in notebook.cells if cell.cell_type == kind]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with open_kernel(tmp_path_factory.mktemp("kernel")) as run:
        yield run


def evaluate(run, expression):
    return ast.literal_eval(run(expression).result["text/plain"])


def try_exercise(run, check, blank_verdict, changes):
    assert blank_verdict["text/plain"].startswith("○ Not answered yet.")
    shown = re.search(r"<details>.*<pre.*?>(.*)</pre>", blank_verdict["text/html"], re.DOTALL)
    solution = html.unescape(shown[1])

    def verdict_on(answer):
        return run(f"{answer}\n{check[0]}").result["text/plain"]

    assert verdict_on(solution) == "✓ Correct.", check[0]
    hints = evaluate(run, f"[*{check[1]}._mistakes, {check[1]}._hint]")
    for hint, (old, new) in zip(hints, changes, strict=True):
        assert old in solution
        verdict = verdict_on(solution.replace(old, new))
        assert verdict.startswith("✗ Not yet.") and hint and verdict.endswith(hint), (old, new)


@pytest.mark.parametrize("name", NAMES)
def test_notebook_runs_and_checks_its_exercises(name, run):
    run("%reset -f")
    outputs = [(cell.source, run(cell.source)) for cell in cells_of(name, "code")]

    warnings = [output.stderr for _, output in outputs if output.stderr]
    for warning, words in zip(warnings, WARNS_ON_PURPOSE.get(name, []), strict=True):
        assert words in warning
    assert any("application/vnd.jupyter.widget-view+json" in out.result for _, out in outputs)
    for claim in CLAIMS.get(name, []):
        assert evaluate(run, f"bool({claim})"), claim

    exercises = [(check, out.result) for source, out in outputs if (check := CHECK.search(source))]
    assert name == "00-tour" or 2 <= len(exercises) <= 4
    for (check, verdict), changes in zip(exercises, WRONG_ANSWERS[name], strict=True):
        try_exercise(run, check, verdict, changes)


@pytest.mark.parametrize("name", NAMES)
def test_notebook_is_stored_clean_with_its_checks_folded(name):
    for cell in cells_of(name, "code"):
        assert cell.outputs == [] and cell.execution_count is None
        is_folded = cell.metadata.get("jupyter", {}).get("source_hidden", False)
        assert is_folded == ("Exercise(" in cell.source)
    assert "widgets" not in nbformat.read(FOLDER / f"{name}.ipynb", 4).metadata


@pytest.mark.parametrize("name", NAMES)
def test_notebook_uses_only_public_names(name):
    """Students' copies must keep working with later releases."""
    code = "\n".join(cell.source for cell in cells_of(name, "code"))
    assert re.findall(r"\._[a-z]\w*|(?:from|import) microtape\.\w+", code) == []


def test_the_tour_links_to_every_lesson_and_each_lesson_to_the_next():
    def links_in(name):
        prose = "\n".join(cell.source for cell in cells_of(name, "markdown"))
        return re.findall(r"\]\(([^)]+)\.ipynb\)", prose)

    tour, *lessons = NAMES
    assert links_in(tour) == lessons
    assert [links_in(name) for name in lessons] == [[name] for name in [*lessons[1:], tour]]
