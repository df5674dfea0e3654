"""Stills for slides: the key, and the caption of a step."""

from xml.etree.ElementTree import fromstring

import pytest

import microtape as mt
from tests.helpers import leaf
from tests.widgets.scenes import parts_of, texts_of


def size_of(picture):
    return tuple(int(fromstring(picture.svg).get(side)) for side in ("width", "height"))


@pytest.mark.parametrize("step", [None, -1])
@pytest.mark.parametrize("view", ["ops", "overview"])
def test_the_key_can_be_left_out(view, step):
    y = mt.sin(leaf(2.0, name="x")) * 3
    keyed, bare = (mt.draw(y, 1, view=view, step=step, key=key) for key in (True, False))
    (key,) = parts_of(keyed.svg, "legend")
    assert not parts_of(bare.svg, "legend")
    assert len(texts_of(bare.svg)) == len(texts_of(keyed.svg)) - len(key.findall("{*}text"))
    assert size_of(bare)[1] < size_of(keyed)[1]
