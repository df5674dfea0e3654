import contextlib
import http.client
import importlib.util
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from jupyterlab.labapp import LabApp

from microtape.cli import lab, main

NEWS_SETTINGS = "/lab/api/settings/@jupyterlab/apputils-extension:notification"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """A small course, and a list of the arguments that JupyterLab would have been given."""
    course = tmp_path / "packaged"
    for name in (lab.TOUR, "01.ipynb", "data/a.csv", "__init__.py", ".ipynb_checkpoints/x"):
        (course / name).parent.mkdir(parents=True, exist_ok=True)
        (course / name).write_text("ours")
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", "")
    monkeypatch.setattr(lab, "course", lambda: course)
    monkeypatch.setattr(LabApp, "launch_instance", calls.append)
    return calls


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_the_course_goes_to_a_default_folder(launches):
    assert main(["lab", "--port", "9000"]) == 0
    assert set(files_in("microtape-course")) == {lab.TOUR, "01.ipynb", "data/a.csv"}
    assert launches[0][-2:] == ["--port", "9000"]
    assert not Path("9000").exists()


def test_a_students_work_stays_and_a_deleted_lesson_returns(launches, capsys):
    main(["lab", "my course"])
    Path("my course", lab.TOUR).write_text("my answers")
    Path("my course", "01.ipynb").unlink()
    main(["lab", "my course"])
    assert files_in("my course") == {
        lab.TOUR: "my answers",
        "01.ipynb": "ours",
        "data/a.csv": "ours",
    }
    assert "(1 new file)" in capsys.readouterr().out


def test_the_users_option_replaces_ours(launches):
    main(["lab", "--LabApp.default_url=/lab", "--notebook-dir", "."])
    assert launches == [["--LabApp.default_url=/lab", "--notebook-dir", "."]]


def test_a_file_in_the_folders_place_is_left_alone(launches, capsys):
    Path("notes").write_text("mine")
    assert main(["lab", "notes"]) == 1
    assert "notes is a file" in capsys.readouterr().err
    assert Path("notes").read_text() == "mine" and launches == []


def test_a_missing_extra_gets_a_remedy(launches, monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "jupyterlab")
    assert main(["lab"]) == 1
    message = capsys.readouterr().err
    assert "lacks JupyterLab" in message and '".[lab]"' in message
    assert "install microtape" not in message and launches == []


def test_help_starts_nothing(launches, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["lab", "somewhere", "--help"])
    assert "FOLDER" in capsys.readouterr().out
    assert launches == [] and not Path("somewhere").exists()


@contextlib.contextmanager
def real_lab(home):
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR", "TMPDIR")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    for name in folders:
        (home / name).mkdir()
        environment[name] = str(home / name)
    command = [sys.executable, "-m", "microtape", "lab", "--no-browser", "--allow-root", "--port=0"]
    process = subprocess.Popen(command, cwd=home, env=environment, stdin=subprocess.DEVNULL)
    try:
        server, deadline = None, time.monotonic() + 90
        while server is None:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
            for path in home.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json"):
                with contextlib.suppress(json.JSONDecodeError):  # still being written
                    server = json.loads(path.read_text())
        yield server
    finally:
        process.terminate()
        process.wait(60)


def test_a_real_jupyterlab_starts_on_the_tour(tmp_path):
    def get(path, token):
        connection = http.client.HTTPConnection(server["hostname"], server["port"], timeout=60)
        with contextlib.closing(connection):
            connection.request("GET", path, headers={"Authorization": f"token {token}"})
            response = connection.getresponse()
            return response, response.read()

    with real_lab(tmp_path) as server:
        assert server["hostname"] == "localhost"
        assert Path(server["root_dir"]) == tmp_path / "microtape-course"
        assert get("/api/contents", "wrong")[0].status == 403
        assert get("/", server["token"])[0].headers["Location"].startswith(f"/lab/tree/{lab.TOUR}")
        _, body = get(NEWS_SETTINGS, server["token"])
        assert json.loads(body)["schema"]["properties"]["fetchNews"]["default"] == "false"
    assert files_in(tmp_path / "JUPYTERLAB_SETTINGS_DIR") == {}
    assert set(files_in(tmp_path / "JUPYTER_CONFIG_DIR")) <= {"migrated"}
    if sys.platform != "win32":  # where `terminate` gives a process no time to tidy up
        assert list((tmp_path / "TMPDIR").glob("microtape-*")) == []
