"""Writes the tables in docs/ops.md from the registry: `python -m tests.ops.op_table`."""

import ast
import inspect
from pathlib import Path

import microtape as mt
from microtape.ops.arguments import usage
from microtape.ops.registry import FUNCTIONS, METHODS, NUMPY

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"
MARK = "<!-- The rest is written by `python -m tests.ops.op_table`. -->\n"
OPS = Path(mt.ops.__file__).parent

# A file or folder in microtape/ops, and its heading. Several may share one.
HEADINGS = {
    "arithmetic": "Arithmetic",
    "powers": "Powers and roots",
    "exponentials": "Exponentials and logarithms",
    "logsums": "Exponentials and logarithms",
    "trigonometry": "Trigonometric and hyperbolic functions",
    "complex_numbers": "Complex numbers",
    "selection": "Choosing",
    "reductions": "Reductions",
    "statistics": "Statistics",
    "sampled": "Sampled functions and polynomials",
    "scans": "Along an axis",
    "shape": "Shape and dtype",
    "axes": "Moving axes",
    "indexing": "Picking and repeating",
    "tiling": "Picking and repeating",
    "matrices": "Diagonals and triangles",
    "joining": "Joining and splitting",
    "products": "Products",
    "contraction": "Products",
    "linalg": "Linear algebra",
    "fft": "Fourier transforms",
    "networks": "Networks",
    "steps": "Zero gradient",
    "logic": "Constants: comparisons and logic",
    "searching": "Constants: positions and counts",
    "makers": "Makers",
    "sampling": "Random tensors",
}
# NumPy's own never dispatch for these.
TAKE_NO_TENSOR = {"arange", "eye", "full", "ones", "zeros", "fft.fftfreq", "fft.rfftfreq"}
INPUT_NAMES = {"arctan2": "(y, x)", "matmul": "(a, b)"}


def public_functions():
    """Every public function, by its path from `mt`."""
    linalg = {f"linalg.{name}": getattr(mt.linalg, name) for name in mt.linalg.__all__}
    return FUNCTIONS | {name: f for name, f in linalg.items() if not inspect.isclass(f)}


def family(function):
    """The file or folder that declares a function. An op is traced by its place in `__init__`."""
    if inspect.isfunction(function):
        return function.__module__.split(".")[2]
    source = (OPS / "__init__.py").read_text("utf-8")
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    (module,) = [n.module for n in imports if function.__name__ in [a.name for a in n.names]]
    return module.split(".")[2]


def row(names, function):
    name, *aliases = names
    if inspect.isfunction(function):
        call = name + usage(function).removeprefix(function.__name__)
    else:
        call = name + INPUT_NAMES.get(name, ("(x)", "(x, y)")[len(function.rules) - 1])
    also = [f"`{alias}`" for alias in aliases]
    also += [f"`np.{name}`"] * (function in NUMPY.values() and name not in TAKE_NO_TENSOR)
    also += [f"`t.{name}()`"] * (name in METHODS)
    summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    cells = [f"`{call}`", summary, ", ".join(also)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page():
    names = {}
    for name, function in public_functions().items():
        names.setdefault(function, []).append(name)
    sections = {heading: [] for heading in HEADINGS.values()}
    for function in sorted(names, key=lambda function: names[function][0]):
        sections[HEADINGS[family(function)]].append(row(names[function], function))
    tables = [
        f"\n### {heading}\n\n| Call | Result | Also |\n|---|---|---|\n" + "\n".join(rows) + "\n"
        for heading, rows in sections.items()
    ]
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
