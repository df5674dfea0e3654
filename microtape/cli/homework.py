"""Turn a lesson into the source of an nbgrader assignment, with its checks hidden."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from microtape.cli.errors import CommandError, UsageError

Cell = dict[str, Any]

CHECK = re.compile(r"^(\w+)\.check\(.*\)[ \t]*(#.*)?\s*\Z", re.MULTILINE)
MAKES_EXERCISE = re.compile(r"\bExercise\(")
# The checks run in a namespace of their own, or a helper of theirs would replace a student's.
# nbgrader gives no points to a cell that writes to stderr, as a warning or a progress bar does.
GRADING = """\
# Your answer is graded here, after you hand it in. Leave this cell in place.
### BEGIN HIDDEN TESTS
import contextlib
import io

_checks = (
{checks}
)
_namespace = dict(globals())
exec(get_ipython().transform_cell(_checks), _namespace)
{exercise} = _namespace["{exercise}"]

with contextlib.redirect_stderr(io.StringIO()):
    verdict = {check}
assert verdict, verdict
### END HIDDEN TESTS"""


def run(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.add_argument("lesson", metavar="LESSON", type=Path, help="a notebook with exercises")
    parser.add_argument(
        "folder", metavar="FOLDER", type=Path, help="the assignment's folder, as in source/week3"
    )
    request = parser.parse_args(words)
    notebook = read_lesson(request.lesson)
    notebook["cells"] = homework_cells(notebook["cells"])
    notebook["metadata"].pop("widgets", None)
    path = request.folder / request.lesson.name
    if path.exists():
        raise CommandError(f"{path} exists already. Delete it, or name another folder.")
    try:
        request.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")
    except OSError as error:
        raise CommandError(
            f"Cannot write {path}: {error.strerror}. Name a folder that you can write to."
        ) from error
    print(f"Wrote {path}. It still holds the answers: `nbgrader generate_assignment` removes them.")


def read_lesson(path: Path) -> dict[str, Any]:
    remedy = "Name a lesson, such as one that `microtape lab` has copied."
    try:
        notebook = json.loads(path.read_text("utf-8"))
        cells = [cell | {"source": "".join(cell["source"])} for cell in notebook["cells"]]
        return notebook | {"cells": cells, "metadata": dict(notebook["metadata"])}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not a notebook. {remedy}") from error


def homework_cells(cells: list[Cell]) -> list[Cell]:
    """The cells that make exercises go, and each check moves to a graded cell of its own."""
    kept, checks, graded = [], [], 0
    for cell in cells:
        source = cell["source"]
        if cell["cell_type"] != "code":
            paragraphs = [text for text in source.split("\n\n") if "folded cell" not in text]
            kept.append(cell | {"source": "\n\n".join(paragraphs)})
            continue
        check = CHECK.search(source)
        if MAKES_EXERCISE.search(source):
            if check:
                raise UsageError(
                    f"{check[1]} is checked in a cell that makes an Exercise, so its answer "
                    "cannot be hidden. Give the student's part a cell of its own."
                )
            checks.append(source)
            continue
        cleared: Cell = cell | {"outputs": [], "execution_count": None}
        if not (check and re.search(rf"^([\w ]+, *)*{check[1]}\b", "\n".join(checks), re.M)):
            kept.append(cleared)
            continue
        graded += 1
        grading = graded_cell(graded, "\n\n".join(checks), check)
        if "id" in cell:  # older notebooks must have none
            grading["id"] = f"graded-{graded}"
        kept += [cleared | {"source": source[: check.start()].rstrip()}, grading]
    if not graded:
        raise UsageError(
            "The notebook has no exercise to grade. That takes a cell that makes an Exercise, and "
            "a later one that ends with its check, as in `exercise_1.check(answer)`."
        )
    return kept


def graded_cell(number: int, checks: str, check: re.Match[str]) -> Cell:
    quoted = "\n".join(f"    {line!r}" for line in checks.splitlines(keepends=True))
    nbgrader = {
        "schema_version": 3,
        "grade_id": f"exercise_{number}",
        "grade": True,
        "points": 1,
        "locked": True,
        "solution": False,
        "task": False,
    }
    return {
        "cell_type": "code",
        "execution_count": None,
        "metadata": {"nbgrader": nbgrader},
        "outputs": [],
        "source": GRADING.format(checks=quoted, exercise=check[1], check=check[0].strip()),
    }
