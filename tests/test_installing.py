"""What the packaging asks of each platform, and the commands that the manual gives."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
README = (ROOT / "README.md").read_text("utf-8")
COURSE_COMMAND, TEST_COMMAND = re.findall(r"^[^#`\n]*uv run [^`\n]*$", README, re.MULTILINE)


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("darwin", "arm64", True),
        ("darwin", "x86_64", True),
        ("win32", "AMD64", True),
        ("win32", "ARM64", False),
        ("win32", "x86", False),
        ("linux", "armv7l", False),
        ("freebsd14", "amd64", False),
    ],
)
def test_pygraphviz_is_required_only_where_it_has_a_wheel(system, machine, has_wheel):
    platform = {"sys_platform": system, "platform_machine": machine}
    needs = map(Requirement, PROJECT["project"]["dependencies"])
    names = {need.name for need in needs if not need.marker or need.marker.evaluate(platform)}
    assert ("pygraphviz" in names) == has_wheel


@pytest.mark.parametrize(
    ("libc", "has_gil"), [("glibc", True), ("glibc", False), ("musl", True), ("", True)]
)
def test_a_build_on_musl_or_without_the_gil_leaves_pygraphviz_out(libc, has_gil, tmp_path):
    for name in ("pyproject.toml", "build_hooks.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    for package in PROJECT["tool"]["setuptools"]["packages"]:
        (tmp_path / package.replace(".", "/")).mkdir(parents=True, exist_ok=True)
    (tmp_path / "notebooks").mkdir()
    program = f"""
import platform, sys, sysconfig
from setuptools import build_meta
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = {not has_gil}
sys.platform, platform.libc_ver = "linux", lambda *_: ({libc!r}, "2.36")
build_meta.prepare_metadata_for_build_wheel(".")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    [metadata] = tmp_path.glob("*.dist-info/METADATA")
    names = re.findall(r"^Requires-Dist: (\w+)", metadata.read_text("utf-8"), re.MULTILINE)
    assert "numpy" in names and ("pygraphviz" in names) == (libc == "glibc" and has_gil)


@pytest.mark.skipif(shutil.which("cc") is None, reason="there is no compiler to compare with")
@pytest.mark.parametrize("has_compiler", [True, False])
def test_the_build_asks_for_zig_only_without_a_compiler(has_compiler, monkeypatch):
    if not has_compiler:
        monkeypatch.setenv("CC", "no-such-compiler")
    program = "import build_hooks; print(build_hooks.get_requires_for_build_editable())"
    asked = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert ("ziglang" in asked) != has_compiler


def test_the_readme_installs_nothing_into_the_systems_python():
    for command in (COURSE_COMMAND, TEST_COMMAND):
        assert command.startswith("python3 -m venv .uv && .uv/bin/pip install uv && .uv/bin/uv ")


def test_a_student_gets_the_course_without_the_developers_tools():
    assert "--no-dev --extra lab" in COURSE_COMMAND


def test_ci_runs_the_readmes_test_command():
    assert TEST_COMMAND in (ROOT / ".ci" / "run").read_text("utf-8")


def test_a_repository_address_names_a_host_as_pip_23_demands():
    manual = (ROOT / "docs" / "installing.md").read_text("utf-8")
    assert set(re.findall(r"@ git\+file://(\w*)/", manual)) == {"localhost"}


def test_uv_rebuilds_after_a_change_to_the_packaging():
    watched = {key["file"] for key in PROJECT["tool"]["uv"]["cache-keys"]}
    assert {"pyproject.toml", "setup.py", "build_hooks.py"} <= watched
