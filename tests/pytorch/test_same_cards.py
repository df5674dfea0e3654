"""Both sources give the same cards and numbers for the gallery."""

import re

import pytest

import microtape as mt
from tests import gallery
from tests.render.reading import groups, lines

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from tests.pytorch.port import ported  # noqa: E402

# The two sources spell some calls differently, so their quotes are left out.
NUMBERS = re.compile(r"(each )?\d+(×\d+)+|\d+ (values?|.*repeats.*)|.*\b(rms|grad) .*|[−\d.e]+")


def cards_of(program, order):
    mt.manual_seed(0)
    with mt.record() as tape:
        result = program()
    picture = mt.draw(result, order, view="overview")
    assert len(tape)
    found = ((card.get("class").split(), *lines(card)) for card in groups(picture, "card"))
    return sorted(
        (sorted(classes), title, [line for line in rest if NUMBERS.fullmatch(line)])
        for classes, title, *rest in found
    )


@pytest.fixture(scope="module")
def programs():
    torch.set_default_dtype(torch.float64)
    yield ported()
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("program", gallery.PROGRAMS)
def test_the_gallery(program, programs):
    name, order = program.__name__, 3 if program is gallery.ladder else 1
    ours, theirs = (cards_of(programs[kind][name], order) for kind in ("microtape", "torch"))
    assert theirs == ours and ours
