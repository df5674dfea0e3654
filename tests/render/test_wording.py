"""The words of overviews, as snapshots. What must be true of them is in tests/audit.

After a change of wording, renew them and read the difference: python -m tests.render.test_wording
"""

import re
from pathlib import Path

import pytest

import microtape as mt
from tests import gallery
from tests.render import wording_programs
from tests.render.reading import groups, lines

SNAPSHOTS = Path(__file__).with_name("wording.txt")
PROGRAMS = {each.__name__: each for each in gallery.PROGRAMS + wording_programs.PROGRAMS}


def wording_of(name):
    """What rounding leaves of a true 0 differs between machines, so it is written as 0."""
    mt.manual_seed(0)
    made = PROGRAMS[name]()
    result, opened = made if isinstance(made, tuple) else (made, None)
    picture = mt.draw(result, order=1, view="overview", open=opened)
    rows = [" | ".join(lines(card)) for card in groups(picture, "card")]
    text = re.sub(r"−?\d[\d.]*e−\d\d\b", "0", "\n".join(rows))
    return f"{name}\n{text}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_cards_read_as_they_did(name):
    blocks = SNAPSHOTS.read_text("utf-8").strip().split("\n\n")
    assert wording_of(name) == {block.partition("\n")[0]: block for block in blocks}[name]


if __name__ == "__main__":
    SNAPSHOTS.write_text("\n\n".join(map(wording_of, PROGRAMS)) + "\n", "utf-8")
