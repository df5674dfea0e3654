"""Compile the engine. Everything else about the package is in pyproject.toml."""

import os
import sys
from pathlib import Path

import Cython
import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("_cext")
FLAGS = {"linux": ["-O3", "-g0", "-fno-plt"], "darwin": ["-O3", "-g0"]}.get(sys.platform, [])
if any(flag.startswith("-O") for flag in os.environ.get("CFLAGS", "").split()):
    FLAGS = FLAGS[1:]  # the builder has chosen
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "auto_pickle": False,
    "emit_code_comments": False,
    # Cython's own function type does not check `self`, so Tensor.item(3.0) would crash.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}

extensions = [
    Extension(
        ".".join(path.relative_to(SOURCES).with_suffix("").parts),
        [path.as_posix()],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS,
    )
    for path in sorted(SOURCES.rglob("*.pyx"))
]

if __name__ == "__main__":  # the processes that Cython starts may import this file again
    setup(
        ext_modules=cythonize(
            extensions,
            include_path=[str(SOURCES)],
            # The generated C only fits the NumPy and Cython that it was made with.
            build_dir=f"build/cython-{Cython.__version__}-numpy-{numpy.__version__}",
            compiler_directives=DIRECTIVES,
            nthreads=os.cpu_count(),
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
