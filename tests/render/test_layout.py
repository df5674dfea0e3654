"""The child process that lays pictures out."""

import os
import signal
import subprocess
import sys

import pytest

import microtape as mt
from microtape.analysis import workers
from microtape.render import graphviz
from tests.programs import chain
from tests.render.reading import groups, text_of

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals or a shell script")


@pytest.fixture(autouse=True)
def no_cached_layouts():
    graphviz.run_dot.cache_clear()
    workers.dismiss()


@pytest.fixture
def children(monkeypatch):
    started = []

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    return started


@pytest.fixture
def worker(monkeypatch, tmp_path):
    def use(code):
        (tmp_path / "worker.py").write_text(code)
        monkeypatch.setattr(graphviz, "WORKER", tmp_path / "worker.py")

    return use


def test_layout_prints_nothing(capfd):
    mt.draw(chain(2))
    assert capfd.readouterr() == ("", "")


def test_an_overrun_falls_back_to_a_coarser_view(monkeypatch, children):
    monkeypatch.setattr(graphviz, "TIME_LIMIT", 0.001)
    picture = mt.draw(chain(30), order=0)
    assert len(groups(picture, "block")) == 1
    assert "folded further" in text_of(picture)
    assert len(children) > 1
    assert [child.returncode for child in children].count(None) == 1  # the last, which answered
    workers.dismiss()
    assert all(child.returncode is not None for child in children)


@posix_only
def test_an_interrupt_leaves_no_child(worker, children):
    worker(
        "import os, signal, sys, time\n"
        "sys.stdin.readline(); os.kill(os.getppid(), signal.SIGUSR1); time.sleep(60)"
    )
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            mt.draw(chain(2))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert [child.returncode for child in children] == [-signal.SIGKILL]


def test_a_crash_of_graphviz_is_an_error_with_its_reason(worker):
    worker("raise SystemExit('trouble in init_rank')")
    with pytest.raises(RuntimeError, match="trouble in init_rank"):
        mt.draw(chain(2))


@posix_only
def test_without_pygraphviz_a_system_dot_is_used(worker, monkeypatch, tmp_path):
    real = graphviz.WORKER
    worker("def answer(source): return []")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ImportError, match="pygraphviz"):
        mt.draw(chain(2))
    (tmp_path / "dot").write_text(
        f"#!{sys.executable}\nimport runpy, sys\n"
        f"print(*runpy.run_path({str(real)!r})['answer'](sys.stdin.read()))"
    )
    (tmp_path / "dot").chmod(0o755)
    assert groups(mt.draw(chain(2)), "node")


def test_one_process_lays_out_picture_after_picture(children):
    first = mt.draw(chain(2)).svg
    mt.draw(chain(5), order=1)
    graphviz.run_dot.cache_clear()
    assert mt.draw(chain(2)).svg == first
    assert len(children) == 1


def test_a_process_that_ended_while_it_waited_is_replaced(children):
    mt.draw(chain(2))
    children[0].kill()
    assert groups(mt.draw(chain(3), view="ops"), "node")
    assert len(children) == 2


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_process_can_be_started_ahead(children, has_ended):
    graphviz.expect_layouts()
    graphviz.expect_layouts()
    if has_ended:
        children[0].kill()
    assert groups(mt.draw(chain(2)), "node")
    assert len(children) == 1 + has_ended


def test_a_warning_is_no_part_of_an_answer(tmp_path):
    script = tmp_path / "noisy.py"
    script.write_text(
        "import os\ndef answer(n):\n"
        "    for i in range(n):\n        os.write(2, b'[warning]')\n        yield [i]"
    )
    assert workers.ask(script, 2, 60) == ([[0], [1]], False, "")
