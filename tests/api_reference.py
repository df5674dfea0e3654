"""Writes docs/api.md from the docstrings: `python -m tests.api_reference`."""

import dataclasses
import inspect
from pathlib import Path

import microtape as mt
from microtape.ops.registry import FUNCTIONS, METHODS
from microtape.ops.translations import Absent

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
<!-- Written by `python -m tests.api_reference`. Change the docstrings, not this page. -->
# API reference

`import microtape as mt`. This page and the [table of ops](ops.md#table-of-ops) list every public
name. `help(name)` shows the full description, with an example.
"""


def returned_objects():
    """One of each class that users get back but never name."""
    x = mt.tensor(0.0, requires_grad=True)
    y = mt.sqrt(x)
    return [
        x.register_hook(print),
        mt.record(),
        mt.Graph.of(y).nodes[0],
        mt.draw(y),
        mt.inspect(y),
        mt.explore(lambda x: x * x, x=1.0),
        mt.explain(y, x),
        mt.explain(y, x).paths[0],
        mt.diagnose(y),
        mt.diagnose(y)[0],
        mt.derive(y),
        mt.check_gradients(x * x, {x: 0}),
        mt.watch([], x),
    ]


def call(name, member):
    """The name with its parameters, without annotations."""
    if member in (mt.Tensor, mt.Graph):  # made by `mt.tensor` and `Graph.of`
        return name
    try:
        signature = inspect.signature(member)
    except (TypeError, ValueError):
        return name
    plain = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return f"{name}{inspect.Signature(plain)}".replace("<class 'float'>", "float")


def row(label, member, until="\n\n"):
    text = inspect.getdoc(member)
    assert text, f"{label} has no docstring"
    summary = " ".join(text.split(until)[0].split())
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{label}`", summary)) + " |"


def member_rows(kind, seen):
    """The public members that microtape gave a class, leaving out those listed already."""
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
        yield f"| {', '.join(f'`.{name}`' for name in fields)} | Its fields. |"
    for base in kind.__mro__:
        if not base.__module__.startswith("microtape") or base in seen:
            continue
        seen.add(base)
        for name, member in sorted(vars(base).items()):
            if name[0] == "_" or member is METHODS.get(name) or name in ("forward", "set_state"):
                continue
            if isinstance(member, Absent):
                continue
            if hasattr(member, "help"):  # a widget's trait
                assert member.help, f"{kind.__name__}.{name} has no help"
                yield f"| `.{name}` | {member.help} |"
            elif inspect.isroutine(getattr(kind, name)):
                yield row(call(f".{name}", getattr(kind, name)), getattr(kind, name))
            elif inspect.isdatadescriptor(member) and not inspect.ismemberdescriptor(member):
                yield row(f".{name}", member)


def section(title, rows):
    return "\n".join([f"\n## {title}\n", "| Name | What it is |", "|---|---|", *rows, ""])


def page():
    top = {name: getattr(mt, name) for name in mt.__all__ if name not in FUNCTIONS}
    modules = {name: module for name, module in top.items() if inspect.ismodule(module)}
    spaces = {"mt": {name: member for name, member in top.items() if name not in modules}}
    for name, module in modules.items():
        if name not in ("fft", "linalg"):
            spaces[f"mt.{name}"] = {item: getattr(module, item) for item in module.__all__}

    sections, seen = [], set()
    for title, members in spaces.items():
        rows = []
        for name, member in sorted(members.items(), key=lambda item: comes_later(item[1])):
            rows.append(row(call(name, member), member))
            rows += member_rows(member, seen) if inspect.isclass(member) else []
        sections.append(section(title, rows))
    rows = []
    for kind in map(type, returned_objects()):
        rows += [row(kind.__name__, kind, until=">>>"), *member_rows(kind, seen)]
    return INTRODUCTION + "".join(sections) + section("Objects that calls return", rows)


def comes_later(member):
    """Sorts a base class such as Module before the classes that inherit its methods."""
    return not (inspect.isclass(member) and member.__name__ in ("Tensor", "Module"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
