"""The build backend: setuptools, and what pyproject.toml cannot state."""

import platform
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from setuptools import Extension
from setuptools.build_meta import *  # noqa: F403
from setuptools.command.build_ext import build_ext
from setuptools.command.egg_info import egg_info
from setuptools.errors import CCompilerError, PlatformError

ZIG = "ziglang>=0.15,<0.18"  # Zig's own wheel, which holds a C compiler


@cache
def has_compiler() -> bool:
    """It is tried, since macOS has a `cc` that only offers to install one."""
    from distutils.ccompiler import new_compiler  # setuptools provides these
    from distutils.sysconfig import customize_compiler

    compiler = new_compiler()
    customize_compiler(compiler)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "trial.c")
        source.write_text("#include <stdlib.h>\n")
        try:
            compiler.compile([str(source)], output_dir=folder)
        except (CCompilerError, PlatformError):
            return False
    return True


def get_requires_for_build_wheel(config_settings: dict | None = None) -> list[str]:
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise SystemExit(
            "microtape's engine is compiled, and this Python lacks the header files for that. "
            "On Debian and Ubuntu, run `sudo apt install python3-dev`."
        )
    return [] if has_compiler() else [ZIG]


get_requires_for_build_editable = get_requires_for_build_wheel


class BuildExt(build_ext):
    """Compile with Zig where there is no other C compiler."""

    def build_extension(self, ext: Extension) -> None:
        if has_compiler():
            return super().build_extension(ext)
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        command = zig_command(ext, target) + [f"-I{folder}" for folder in self.include_dirs]
        if sys.platform == "win32":
            library = f"-lpython{sysconfig.get_config_var('py_version_nodot')}"
            command += [*(f"-L{folder}" for folder in self.library_dirs), library]
        elif sys.platform == "darwin":
            command += ["-undefined", "dynamic_lookup"]
        subprocess.run(command, check=True)


def zig_command(ext: Extension, target: Path) -> list[str]:
    command = [sys.executable, "-m", "ziglang", "cc", "-shared", "-s", "-mcpu=baseline"]
    command += ["-O2", "-DNDEBUG", "-fno-strict-overflow", *ext.sources, *ext.extra_compile_args]
    command += [f"-D{name}={value}" for name, value in ext.define_macros]
    return [*command, *(f"-I{folder}" for folder in ext.include_dirs), "-o", str(target)]


class EggInfo(egg_info):
    """Leave pygraphviz out on musl and free-threaded Python: it has no wheel there."""

    def run(self) -> None:
        is_musl = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
        if is_musl or sysconfig.get_config_var("Py_GIL_DISABLED"):
            project = self.distribution
            kept = [line for line in project.install_requires if not line.startswith("pygraphviz")]
            project.install_requires = project.metadata.install_requires = kept
        super().run()
