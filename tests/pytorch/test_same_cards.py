"""Both sources give the same cards and numbers for the gallery."""

import re

import pytest

import microtape as mt
from tests import gallery
from tests.render.reading import groups, lines

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from tests.pytorch.port import ported  # noqa: E402

# Ours as PyTorch's program has it. Titles and numbers are the same.
DIFFERENCES = {
    "by_hand": {"max(axis=1, keepdims=": "amax(dim=1, keepdim="},
    "long_short_term_memory": {"split(": "chunk(", "arange(4) % 3": "mod(arange(4), 3)"},
    "scalar_network": {"0 + hinge": "hinge + 0"},  # PyTorch hides which side a variable was on
}


def cards_of(program, order):
    mt.manual_seed(0)
    with mt.record() as tape:
        result = program()
    picture = mt.draw(result, order, view="overview")
    assert len(tape)
    found = (
        (sorted(card.get("class").split()), " ".join(lines(card)))
        for card in groups(picture, "card")
    )
    # The rules differ in their number of ops. And our tape holds no leaf whose variable is gone.
    return [
        (classes, re.sub(r"\d+ ops|(?<=changed since), to .*", "", text)) for classes, text in found
    ]


@pytest.fixture(scope="module")
def programs():
    torch.set_default_dtype(torch.float64)
    yield ported()
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("program", gallery.PROGRAMS)
def test_the_gallery(program, programs):
    name, order = program.__name__, 3 if program is gallery.ladder else 1
    ours, theirs = (cards_of(programs[kind][name], order) for kind in ("microtape", "torch"))
    for old, new in DIFFERENCES.get(name, {}).items():
        ours = [(classes, text.replace(old, new)) for classes, text in ours]
    if program is gallery.transformer:  # `tokens` is an input of PyTorch's embedding, so it leads
        theirs.insert(3, theirs.pop(0))
    assert theirs == ours and ours
