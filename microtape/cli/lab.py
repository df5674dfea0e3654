"""Copy the course to a folder, and open it in JupyterLab."""

import argparse
import importlib.util
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from microtape.cli.errors import CommandError

DEFAULT_FOLDER = "microtape-course"
TOUR = "00-tour.ipynb"
LAB_EXTRA = {"jupyterlab": "JupyterLab", "sklearn": "scikit-learn", "tqdm": "tqdm"}
CONFIGURATION = {
    "jupyter_server_config.json": {
        "ServerApp": {"contents_manager_class": "microtape.cli.contents.TidyContents"},
        "HTMLExporter": {"preprocessors": ["microtape.cli.exports.ReadableWhenSanitized"]},
    },
    # No question about news should cover the first lesson.
    "labconfig/default_setting_overrides.json": {
        "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}
    },
}


def run(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.usage = "microtape lab [FOLDER] [JupyterLab options]"
    parser.epilog = "Options after the folder, such as --port 9000, go on to JupyterLab."
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        default=DEFAULT_FOLDER,
        help="where your copy of the course lives (default: %(default)s); no file is replaced",
    )
    # Only the first word can be the folder: in `--port 9000`, the number is JupyterLab's.
    own = 0 if words and words[0].startswith("-") else 1
    asks_for_help = {"-h", "--help"} & set(words)
    folder = Path(parser.parse_args(["--help"] if asks_for_help else words[:own]).folder)
    folder = Path(os.path.expanduser(folder)).absolute()

    check_lab_extra()
    try:
        copied = copy_missing(course(), folder)
    except OSError as error:
        raise CommandError(
            f"Cannot copy the course to {folder}: {error.strerror}. "
            "Name a folder that you can write to, as in `microtape lab my-course`."
        ) from error
    print(f"The course is in {folder} ({copied} new file{'s' * (copied != 1)}).", flush=True)
    start_jupyterlab(folder, words[own:])


def check_lab_extra() -> None:
    missing = [name for module, name in LAB_EXTRA.items() if not importlib.util.find_spec(module)]
    if missing:
        raise CommandError(
            f"The course needs the `lab` extra, and this Python lacks {', '.join(missing)}. "
            'In microtape\'s source folder, run `python -m pip install ".[lab]"`; '
            "or, anywhere, `python -m pip install jupyterlab scikit-learn tqdm`."
        )


def course() -> Traversable:
    return resources.files("microtape.notebooks")


def copy_missing(source: Traversable, folder: Path) -> int:
    """Copy the files that `folder` lacks, and count them."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(None, f"{folder.name} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    return sum(
        (copy_missing if item.is_dir() else copy_new)(item, folder / item.name)
        for item in source.iterdir()
        if not item.name.startswith((".", "__"))
    )


def copy_new(source: Traversable, path: Path) -> int:
    content = source.read_bytes()
    try:
        file = path.open("xb")  # refuses whatever is there already, even a broken link
    except FileExistsError:
        return 0
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # half a notebook would pass for the student's own next time
        raise
    return 1


def start_jupyterlab(folder: Path, options: list[str]) -> None:
    from jupyterlab.labapp import LabApp  # part of the optional extra

    defaults = {
        f"--ServerApp.root_dir={folder}": ("root_dir", "notebook-dir", "notebook_dir"),
        f"--LabApp.default_url=/lab/tree/{TOUR}": ("default_url",),
    }
    # Jupyter refuses a setting that is given twice, so the user's own replaces ours.
    given = tuple(option.partition("=")[0] for option in options if option.startswith("--"))
    ours = [
        option
        for option, spellings in defaults.items()
        if not any(name.endswith(spellings) for name in given)
    ]
    with our_defaults():
        LabApp.launch_instance([*ours, *options])


@contextmanager
def our_defaults() -> Iterator[None]:
    """Change Lab's defaults for this run, through a configuration folder of its own."""
    with tempfile.TemporaryDirectory(prefix="microtape-") as folder:
        for name, settings in CONFIGURATION.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(settings), "utf-8")
        earlier = os.environ.get("JUPYTER_CONFIG_PATH")
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, [earlier, folder]))
        yield
