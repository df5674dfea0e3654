"""Try an installed microtape as a student would, with no other program on PATH."""

import json
import os
import secrets
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from pathlib import Path

import microtape as mt

CHECKOUT = Path(__file__).resolve().parent.parent
SIGNATURES = {"svg": b"<svg", "png": b"PNG", "pdf": b"%PDF", "html": b"<script"}


def try_library() -> None:
    assert Path(mt.__file__).parent != CHECKOUT / "microtape", "this is not the installed copy"
    assert (Path(mt.__file__).parent / "py.typed").exists()
    x = mt.tensor(2.0, requires_grad=True)
    y = x**3
    inspector = mt.inspect(y, order=2)
    assert {node.order for node in inspector.graph.nodes} == {0, 1, 2}
    y.backward()
    assert x.grad.item() == 12


def try_draw(command: Path, folder: Path) -> None:
    for suffix, signature in SIGNATURES.items():
        out = folder / f"picture.{suffix}"
        subprocess.run([command, "draw", "x^3 sin(x)", "--at", "x=1.5", "-o", out], check=True)
        assert signature in out.read_bytes(), out


def try_lab(command: Path, folder: Path) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", f"--port={port}", "--log-level=ERROR"]
    settings = {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(folder / "config")}
    lab = subprocess.Popen([command, "lab", folder / "course", *options], env=os.environ | settings)
    try:
        served = fetch_when_ready(f"http://127.0.0.1:{port}/api/contents?token={token}")
    finally:
        lab.terminate()
        lab.wait()
    lessons = {path.name for path in (CHECKOUT / "notebooks").glob("*.ipynb")}
    assert lessons and lessons <= {entry["name"] for entry in served["content"]}


def fetch_when_ready(url: str) -> dict:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(240):
        try:
            return json.load(direct.open(url, timeout=10))
        except OSError:
            time.sleep(0.25)
    raise TimeoutError("JupyterLab did not answer within a minute.")


if __name__ == "__main__":
    scripts = Path(sysconfig.get_path("scripts"))
    os.environ["PATH"] = str(scripts)
    try_library()
    with tempfile.TemporaryDirectory() as name:
        try_draw(scripts / "microtape", Path(name))
        if "--lab" in sys.argv:
            try_lab(scripts / "microtape", Path(name))
    print("The installed package works.")
