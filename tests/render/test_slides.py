"""Stills for slides: the key, and the caption of a step."""

from collections import Counter
from xml.etree.ElementTree import fromstring

import numpy as np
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


def product():
    a, b = leaf([[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]], name="a"), leaf([[10.0], [20], [30]], name="b")
    return mt.sum(a @ b)


def caption_of(svg):
    (caption,) = parts_of(svg, "caption")
    return ["".join(text.itertext()) for text in caption.findall("{*}text")]


def test_a_still_has_every_matrix_of_the_steps_panel(tmp_path):
    y = product()
    inspector, sizes, count = mt.inspect(y, view="ops"), set(), 0
    for step in inspector._scene["steps"]:
        inspector.step = step["number"]
        inspector.save(tmp_path / "step.svg")
        drawn = mt.draw(y, 1, view="ops", step=step["number"])
        sizes.add(size_of(drawn))
        pages = [page for term in step["terms"] for page in term["value"].get("matrix", [])]
        cells = Counter(cell for page in pages for row in page for cell in row)
        for svg in (drawn.svg, (tmp_path / "step.svg").read_text("utf-8")):
            assert cells <= Counter(caption_of(svg))
            assert len(parts_of(svg, "bracket")) == 2 * len(pages)
        count += len(pages)
    assert count >= 10
    assert len(sizes) == 1


def test_the_widest_matrices_stay_on_the_page():
    a, b = (leaf(np.random.default_rng(seed).normal(size=(6, 6)) / 1e3) for seed in (0, 1))
    picture = mt.draw(a @ b, view="ops", step=0)
    (caption,) = parts_of(picture.svg, "caption")
    width, height = size_of(picture)
    assert len(caption) > 3 * 36
    for text in caption.findall("{*}text"):
        assert 0 < float(text.get("x")) < width and float(text.get("y")) < height


def test_a_quiz_keeps_its_matrices_out_of_a_still():
    inspector = mt.inspect(product(), view="ops", quiz=True)
    (inspector.step,) = [
        step["number"]
        for step in inspector._scene["steps"]
        if step["caption"][0]["text"].endswith("sends to b")
    ]
    texts = caption_of(inspector._still().svg)
    assert "?" in texts
    assert not {"6", "8", "10"} & set(texts)  # the sums of a's columns
