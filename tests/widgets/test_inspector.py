"""The inspector's Python side, with no browser and no kernel."""

import gc
import json
import re
import tracemalloc
import weakref
from pathlib import Path

import pytest

import microtape as mt
from tests.helpers import check, leaf
from tests.widgets.scenes import parts_of, texts_of

HOSTILE = "</script><b>&amp;$style"


@pytest.fixture
def neuron():
    w, x = leaf(2.0, name="w"), leaf(1.5, name="x")
    return w, x, mt.sin(w * x)


def named(inspector, name):
    (node,) = [node for node in inspector.graph.nodes if node.name == name]
    return node


def test_order_and_wrt_change_the_graph():
    w, x = leaf(2.0), leaf(3.0)
    y = w * x**3
    inspector = mt.inspect(y, order=0)
    assert {node.order for node in inspector.graph.nodes} == {0}
    inspector.wrt = x
    inspector.order = 2
    assert inspector.wrt == named(inspector, "x").id
    check(named(inspector, "∂²y/∂x²").value, 6 * 2 * 3)
    inspector.wrt = w
    check(named(inspector, "∂y/∂w").value, 27)


def test_a_lower_order_drops_a_selection_and_a_step_that_it_lacks(neuron):
    inspector = mt.inspect(neuron[2])
    inspector.selected = inspector.step = -1
    assert inspector.selected == len(inspector.graph.nodes) - 1
    inspector.order = 0
    assert (inspector.selected, inspector.step) == (None, None)


def test_another_wrt_does_not_move_the_selection_to_another_node(neuron):
    w, x, y = neuron
    inspector = mt.inspect(y, wrt=x)
    inspector.selected = named(inspector, "∂y/∂x").id
    inspector.wrt = w
    assert inspector.selected is None
    inspector.selected = x
    inspector.wrt = x
    assert inspector.selected == named(inspector, "x").id


@pytest.mark.parametrize(
    ("trait", "value", "error", "message"),
    [
        ("order", 2, ValueError, "needs wrt"),
        ("order", 40, ValueError, "from 0 to"),
        ("order", "1", TypeError, "whole number"),
        ("wrt", leaf(0.0), ValueError, "not in this graph"),
        ("wrt", "x", TypeError, "tensor"),
        ("selected", 1000, ValueError, "below"),
        ("selected", leaf(0.0), ValueError, "not in this graph"),
        ("step", 1000, ValueError, "below"),
        ("step", 1.5, TypeError, "whole number"),
    ],
)
def test_a_refused_value_changes_nothing(neuron, trait, value, error, message):
    inspector = mt.inspect(neuron[2])
    before = inspector.get_state()
    with pytest.raises(error, match=message):
        setattr(inspector, trait, value)
    assert inspector.get_state() == before


def test_it_keeps_showing_the_pass_as_it_was(neuron):
    w, x, y = neuron
    inspector = mt.inspect(y, order=0)
    assert w.grad is None
    y.backward()
    w.data -= 1.0
    inspector.order = 1
    check(named(inspector, "w").value, 2.0)
    check(named(inspector, "∂y/∂x").value, x.grad.item())


def test_selecting_a_folded_node_reveals_it():
    h = x = leaf(0.5)
    for index in range(400):
        h = mt.sin(h) + x
        if index == 200:
            middle = h
    inspector = mt.inspect(h, view="ops")
    marker = f'data-id="{named(inspector, "middle").id}"'
    assert marker not in inspector._scene["svg"]
    inspector.selected = middle
    assert marker in inspector._scene["svg"]


def test_viewers_without_widgets_get_a_picture(neuron):
    data, _ = mt.inspect(neuron[2])._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in data
    assert "−1.98" in texts_of(data["image/svg+xml"])  # 2 cos 3
    assert "data:image/svg+xml;base64," in data["text/html"]


def test_still_pictures_of_a_quiz_keep_its_answers(neuron, tmp_path):
    neuron[2].backward()
    inspector = mt.inspect(neuron[2], quiz=True)
    inspector.step = -1
    inspector.save(tmp_path / "quiz.svg")
    still = inspector._repr_mimebundle_()[0]["image/svg+xml"]
    for svg in (still, (tmp_path / "quiz.svg").read_text("utf-8")):
        assert "grad ?" in texts_of(svg)
        assert not any("1.98" in text for text in texts_of(svg))


def test_any_step_is_saved_as_a_picture(neuron, tmp_path):
    inspector = mt.inspect(neuron[2])
    inspector.step = 0
    for name in ("step.svg", "step.png", "step.pdf"):
        inspector.save(tmp_path / name)
    texts = texts_of((tmp_path / "step.svg").read_text("utf-8"))
    assert "3" in texts
    assert "0.1411" not in texts  # sin 3 is yet to be computed
    assert (tmp_path / "step.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "step.pdf").read_bytes().startswith(b"%PDF")


def test_a_still_has_the_badge_the_lit_edge_and_the_selection(tmp_path):
    x = leaf(3.0)
    square, wave = x * x, mt.sin(x)
    inspector = mt.inspect(square + wave)
    inspector.step, inspector.selected = -3, x  # the sine has sent cos 3, and x waits for two more
    inspector.save(tmp_path / "still.svg")
    svg, ids = (
        (tmp_path / "still.svg").read_text("utf-8"),
        [str(named(inspector, name).id) for name in ("x", "wave")],
    )
    assert ["".join(badge.itertext()) for badge in parts_of(svg, "mt-badge")] == ["so far −0.99"]
    (lit,) = parts_of(svg, "edge", "active")
    assert [lit.get("data-from"), lit.get("data-to")] == ids
    assert [card.get("data-id") for card in parts_of(svg, "selected")] == ids[:1]
    assert len(parts_of(svg, "edge", "traced")) == 5
    assert parts_of(svg, "mt-link")


def test_a_name_cannot_break_out_of_the_saved_page(tmp_path):
    y = leaf(2.0, name=HOSTILE) * 3
    y.name = HOSTILE
    mt.inspect(y).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<b>" not in page
    assert page.count("</script>") == page.count("<script") == 2
    state = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert HOSTILE in [node["label"] for node in state["_scene"]["cards"].values()]


@pytest.mark.parametrize("name", ["old.html", "old.svg"])
def test_a_failed_save_leaves_the_old_file_whole(neuron, tmp_path, monkeypatch, name):
    def fill_the_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(28, "No space left on device")

    (tmp_path / name).write_text("the old lecture")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        mt.inspect(neuron[2]).save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old lecture"]


def test_save_names_the_formats(neuron, tmp_path):
    with pytest.raises(ValueError, match=r"\.html.*\.svg"):
        mt.inspect(neuron[2]).save(tmp_path / "graph.jpg")
    with pytest.raises(TypeError, match="path"):
        mt.inspect(neuron[2]).save(None)


def test_memory_is_flat_over_200_inspectors_opened_and_closed(neuron):
    def open_and_close(count):
        for _ in range(count):
            inspector = mt.inspect(neuron[0] * 2)
            inspector.close()
        return weakref.ref(inspector)

    def memory_in_use():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    open_and_close(5)
    tracemalloc.start()
    try:
        before = memory_in_use()
        last = open_and_close(200)
        growth = memory_in_use() - before
    finally:
        tracemalloc.stop()
    assert last() is None
    assert growth < 200 * 1000  # an open one holds tens of kilobytes


def test_an_unfolding_that_cannot_be_laid_out_is_refused_and_undoes_nothing(monkeypatch):
    h = leaf(0.5)
    for _ in range(400):
        h = mt.sin(h)
    inspector, messages = mt.inspect(h, order=0, view="ops"), []
    monkeypatch.setattr(inspector, "send", messages.append)

    def unfold_the_first_block():  # as the browser asks for it
        first = next(key for key in inspector._scene["cards"] if not key.isdigit())
        unfolded = [*inspector._view["unfolded"], first]
        inspector.set_state({"_view": inspector._view | {"unfolded": unfolded}})

    unfold_the_first_block()
    before = inspector.get_state()
    shown = len(inspector._scene["cards"])
    monkeypatch.setattr("microtape.render.views.MAX_CARDS", shown)
    unfold_the_first_block()
    assert inspector.get_state() == before
    assert [bool(message["notice"]) for message in messages] == [False, True]


def test_an_interrupted_layout_leaves_the_inspector_as_it_was(neuron, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    inspector = mt.inspect(neuron[2], order=0)
    before, graph = inspector.get_state(), inspector.graph
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("microtape.widgets.browser_state.Drawing", interrupt)
        inspector.order = 1
    assert inspector.get_state() == before
    assert inspector.graph is graph
    inspector.order = 1
    assert {node.order for node in inspector.graph.nodes} == {0, 1}


def test_a_closed_inspector_frees_its_graph_without_a_collection(neuron):
    inspector = mt.inspect(neuron[0] * 2)
    trace = weakref.ref(inspector._display.trace)
    gc.disable()
    try:
        inspector.close()
        del inspector
        assert trace() is None
    finally:
        gc.enable()


def test_a_tape_shows_its_last_pass_and_offers_the_others():
    w = leaf(2.0)
    with mt.record() as tape:
        for x in (3.0, 5.0, 7.0):
            loss = w * x
            loss.backward()
    inspector = mt.inspect(tape, wrt=w)

    def shown():
        values = {node.name: node.value.item() for node in inspector.graph.nodes}
        return inspector.backward_pass, values["loss"], values["∂loss/∂w"]

    assert shown() == (3, 14, 7) and "backward pass 3 of 3" in inspector._scene["svg"]
    inspector.backward_pass = 1
    assert shown() == (1, 6, 3) and "backward pass 1 of 3" in inspector._scene["svg"]
    with pytest.raises(ValueError, match="from 1 to 3, not 4"):
        inspector.backward_pass = 4
    with pytest.raises(ValueError, match="no tape"):
        mt.inspect(loss).backward_pass = 1
    assert shown() == (1, 6, 3) and len(mt.Graph.of(tape).nodes) == 7
