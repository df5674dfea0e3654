"""An inspector lives while it is on show or in a variable, and no longer.

Each test has a process of its own, since IPython's shell cannot be undone.
"""

import subprocess
import sys
import textwrap

import pytest

SHELL = """
import gc, ipywidgets, tracemalloc
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
def run(cell, id=None):
    shell.run_cell(cell, cell_id=id, store_history=True).raise_error()
    gc.collect()
run("import microtape as mt, ipywidgets, weakref")
"""


@pytest.fixture
def in_child(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))

    def in_child(source):
        command = [sys.executable, "-c", SHELL + textwrap.dedent(source)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[-1]

    return in_child


@pytest.mark.parametrize(
    ("look", "runs"), [("view = mt.inspect((w * w).sum())", 20), ("mt.inspect((w * w).sum())", 8)]
)
def test_rerunning_an_inspect_cell_does_not_grow_memory(in_child, look, runs):
    """More runs of one cell must not keep as many more models."""
    grown = in_child(f"""
        def rerun():
            for _ in range({runs}):
                run("w = mt.randn(300, 300, requires_grad=True); {look}", "one")
            return tracemalloc.get_traced_memory()[0]
        rerun()
        tracemalloc.start()
        before = rerun()
        print(rerun() - before)
    """)
    assert int(grown) < 5 * 300 * 300 * 8


def test_what_is_on_show_or_held_keeps_working(in_child):
    alive = in_child("""
        run('''
        made = {}
        def look(name):
            inspector = mt.inspect(mt.sin(mt.tensor(1.0, True)))
            made[name] = weakref.ref(inspector)
            return inspector
        ''')
        run("display(look('on show'))", "a")
        run("display(look('no cell id'))")
        run("held = look('variable'); display(held)", "b")
        run("box = ipywidgets.VBox([look('in a box')]); display(box.children[0])", "c")
        run("display(look('replaced')); display(look('shown twice'))", "d")
        run("display(made['shown twice']())", "e")
        for id in ("b", "c", "d", None):
            run("pass", id)
        found = {name: ref() for name, ref in shell.user_ns["made"].items() if ref()}
        for inspector in found.values():  # as the browser asks
            data = {"method": "update", "state": {"order": 2}}
            inspector.comm.handle_msg({"content": {"data": data}})
            assert inspector.order == 2
        assert len(ipywidgets.Widget.get_manager_state()["state"]) == 2 * (len(found) + 1)
        print(", ".join(found))
    """)
    assert alive == "on show, no cell id, variable, in a box, shown twice"
