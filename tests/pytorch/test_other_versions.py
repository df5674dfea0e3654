"""A PyTorch that lacks a name that we use stops no program, and the user hears why."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import microtape as mt
from microtape.tracing.pytorch import compatibility

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

USED = {
    name
    for file in Path(compatibility.__file__).parent.glob("*.py")
    for name in re.findall(r"(?<![\w.])torch\.((?:\w+\.)*_[A-Za-z][\w.]*)", file.read_text("utf-8"))
}


def test_every_private_name_is_checked():
    assert USED and set(compatibility.NEEDED) >= USED


@pytest.mark.parametrize("name", sorted(USED))
def test_a_missing_name(name, monkeypatch):
    owner, _, last = name.rpartition(".")
    theirs, ours = torch.tensor(3.0, requires_grad=True), mt.tensor(3.0, requires_grad=True)
    bare = theirs * theirs
    monkeypatch.delattr(attrgetter(owner)(torch), last)
    with mt.record() as tape:
        square = ours * ours
    assert len(tape) == 1 and mt.explain(square, ours).paths[0].value == 3

    message = f"has no torch.{name}. Install"
    with pytest.warns(RuntimeWarning, match=message) as heard, mt.record() as tape:
        cube = theirs**3
    assert cube.item() == 27 and heard[0].filename == __file__
    for shown in (tape, bare):
        for look in (mt.draw, mt.inspect, mt.Graph.of, mt.diagnose):
            with pytest.raises(RuntimeError, match=message):
                look(shown)
    with pytest.raises(RuntimeError, match=message):
        mt.explain(bare, theirs)
