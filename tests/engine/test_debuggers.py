"""Each frame's mark lives in `f_trace`, which debuggers and coverage tools use too."""

import itertools
import json
import os
import re
import subprocess
import sys

import pytest

from tests.helpers import run_isolated


def test_pdb_steps_through_marked_frames():
    run_isolated("""
        import io, pdb

        def inner(x):
            y = x * 2
            debugger.set_trace()
            z = y * 3
            return z

        def outer():
            z = inner(mt.tensor(1.0) * 1)
            after = z + 1
            return after

        shown = io.StringIO()
        keys = io.StringIO("next\\n" * 5 + "continue\\n")
        debugger = pdb.Pdb(stdin=keys, stdout=shown, readrc=False)
        debugger.use_rawinput = False
        assert outer().item() == 7
        assert "inner()" in shown.getvalue() and "outer()" in shown.getvalue()
    """)


def test_breakpoint_steps_over_tensor_ops(tmp_path):
    """Since Python 3.14 this pdb calls a frame's trace function only if that is true."""
    program = tmp_path / "program.py"
    program.write_text(
        "import microtape as mt\ndef f(x):\n    breakpoint()\n    a = x * 2\n    b = a * 3\n"
        "    c = b * 4\n    return c\nf(mt.tensor(1.0) * 1)\n"
    )
    keys, path = "next\n" * 4 + "continue\n", os.pathsep.join(filter(None, sys.path))
    shown = subprocess.check_output(
        [sys.executable, program], input=keys, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert re.search(r"(?s)-> b = a \* 3.*-> c = b \* 4.*-> return c", shown)


STEPPED = """import microtape as mt
def f(x):
    a = x * 2
    b = a * 3
    c = b * 4
    return c
y = f(mt.tensor(1.0, requires_grad=True) * 1)
assert y._node.call is y._node.inputs[0].call
"""


@pytest.mark.parametrize(
    "core", ["ctrace", "pytrace", "sysmon"][: 2 + (sys.version_info >= (3, 12))]
)
def test_coverage_sees_every_line(core, tmp_path):
    pytest.importorskip("coverage")
    (tmp_path / "program.py").write_text(STEPPED)
    settings = {"COVERAGE_CORE": core, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    for words in ("run --include=program.py program.py", "json"):
        command = [sys.executable, "-m", "coverage", *words.split()]
        subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["program.py"]
    assert report["executed_lines"] == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("start", ["a", "b"])  # before the frame has its mark, and after
def test_debugpy_steps_over_tensor_ops(start, tmp_path):
    """It is driven as VS Code and JupyterLab drive it, by the Debug Adapter Protocol."""
    pytest.importorskip("debugpy")
    program = tmp_path / "program.py"
    program.write_text(STEPPED)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "debugpy.adapter"], **pipes) as adapter:
        numbers = itertools.count(1)

        def send(command, **arguments):
            request = {"seq": next(numbers), "type": "request", "command": command}
            body = json.dumps(request | {"arguments": arguments}).encode()
            adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            adapter.stdin.flush()

        def wait_for(wanted):
            while True:
                length, _ = adapter.stdout.readline(), adapter.stdout.readline()
                message = json.loads(adapter.stdout.read(int(length.split()[1])))
                name = message.get("event") or message.get("command")
                assert name != "terminated" or wanted == name, "the program ran to its end"
                if name == wanted:
                    return message.get("body")

        try:
            send("initialize", adapterID="test")
            path = os.pathsep.join(filter(None, sys.path))
            send(
                "launch", program=str(program), console="internalConsole", env={"PYTHONPATH": path}
            )
            wait_for("initialized")
            first, lines = 3 + "ab".index(start), []
            send("setBreakpoints", source={"path": str(program)}, breakpoints=[{"line": first}])
            send("configurationDone")
            for _ in range(3):
                thread = wait_for("stopped")["threadId"]
                send("stackTrace", threadId=thread)
                lines.append(wait_for("stackTrace")["stackFrames"][0]["line"])
                send("next", threadId=thread)
        finally:
            send("disconnect", terminateDebuggee=True)
    assert lines == [first, first + 1, first + 2]
