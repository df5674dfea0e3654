"""A PyTorch that we cannot read stops no program, and the user hears why."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import microtape as mt
from microtape.tracing.pytorch import compatibility, interception, spelled_rules

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

USED = {
    name
    for file in Path(compatibility.__file__).parent.glob("*.py")
    for name in re.findall(r"(?<![\w.])torch\.((?:\w+\.)*_[A-Za-z][\w.]*)", file.read_text("utf-8"))
}


@pytest.fixture(autouse=True)
def untested_version(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "9.0.0")
    compatibility.fault_of.cache_clear()
    spelled_rules.ear_class.cache_clear()


def test_one_that_behaves_is_read_in_any_mode_and_keeps_its_random_numbers():
    state = torch.get_rng_state()
    with torch.inference_mode():
        assert compatibility.incompatibility() is None
    assert torch.equal(state, torch.get_rng_state())
    x = torch.tensor(3.0, requires_grad=True)
    with mt.record() as tape:
        x * x
    assert len(tape) == 1 and mt.explain(tape, x).paths[0].value == 3


def test_one_that_has_every_name_but_hides_its_functions(monkeypatch):
    monkeypatch.setattr(interception, "listener_at_work", lambda: None)
    assert "a graph that differs from the program" in compatibility.incompatibility()


@pytest.mark.parametrize("name", sorted(USED))
def test_a_missing_name(name, monkeypatch):
    owner, _, last = name.rpartition(".")
    theirs, ours = torch.tensor(3.0, requires_grad=True), mt.tensor(3.0, requires_grad=True)
    bare = theirs * theirs
    monkeypatch.delattr(attrgetter(owner)(torch), last)
    with mt.record() as tape:
        square = ours * ours
    assert len(tape) == 1 and mt.explain(square, ours).paths[0].value == 3

    message = r"programs of PyTorch 9\.0\.0: .* Install a version"
    with pytest.warns(RuntimeWarning, match=message) as heard, mt.record() as tape:
        cube = theirs**3
    assert cube.item() == 27 and heard[0].filename == __file__
    for shown in (tape, bare):
        for look in (mt.draw, mt.inspect, mt.Graph.of, mt.diagnose):
            with pytest.raises(RuntimeError, match=message):
                look(shown)
    with pytest.raises(RuntimeError, match=message):
        mt.explain(bare, theirs)
