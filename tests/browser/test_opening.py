"""The overview in the inspector: opening cards, and stepping through them."""

import pytest
from playwright.sync_api import expect

import microtape as mt
from tests import gallery
from tests.browser.gestures import press, show

STACK = """
from microtape import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 8), nn.Linear(8, 4)

    def forward(self, x):
        wide = mt.tanh(self.up(x))
        return x + self.down(wide)

blocks, head = nn.Sequential(*(Block() for _ in range(4))), nn.Linear(4, 3)
x = mt.randn(5, 4)
h = blocks(x)
scores = head(h)
loss = (scores**2).mean()
"""


def card(widget, path):
    return widget.locator(f'g.card[data-path="{path}"]')


def opened(widget):
    return widget.locator("g.opened").evaluate_all("all => all.map(g => g.dataset.path)")


def width_of(widget, path):
    return card(widget, path).locator(".box").bounding_box()["width"]


def test_a_card_opens_in_place_at_the_same_size_and_a_path_leads_back(notebook):
    widget = show(notebook, STACK, "mt.inspect(loss)")
    before = width_of(widget, "blocks")
    card(widget, "blocks").locator('.bar[data-turn="2"]').last.click()
    card(widget, "blocks.2.wide").locator(".heading").click()
    expect(widget.locator(".mt-value")).to_be_visible()  # a statement opens at the second click
    card(widget, "blocks.2.wide").locator(".heading").click()
    expect(widget.locator("g.opened g.lane").first).to_be_in_viewport()
    assert notebook.evaluate("inspector.opened") == ["blocks.2", "blocks.2.wide"]
    assert width_of(widget, "blocks") == pytest.approx(before, abs=1)

    widget.locator("g.opened").last.locator("g.crumb").first.click()
    expect(widget.locator("g.lane")).to_have_count(0)
    assert opened(widget) == ["blocks.2"]
    widget.locator("g.crumb").click()
    expect(widget.locator("g.opened")).to_have_count(0)

    widget.get_by_role("button", name="Ops").click()
    expect(widget.locator("g.card")).to_have_count(0)
    assert notebook.evaluate("inspector.view") == "ops"


def test_stepping_goes_card_by_card_and_into_and_out_of_cards(notebook):
    widget = show(notebook, STACK, "mt.inspect(loss, open=[])")
    headline = widget.locator(".mt-headline")
    for keys, words in [
        (["Home"], "Compute blocks × 4"),
        (["ArrowRight"], "Compute scores"),
        (["ArrowRight"] * 4, "Back through blocks × 4"),
    ]:
        press(widget, *keys)
        expect(headline).to_have_text(words)
    widget.get_by_label("Step into").click()
    expect(widget.locator('g.opened[data-path="blocks.3"] g.card.active')).to_be_in_viewport()
    press(widget, "ArrowRight", "o")
    expect(widget.locator("g.opened")).to_have_count(0)
    expect(headline).to_have_text("Back through blocks × 4")


def test_a_saved_page_opens_cards_without_a_kernel_and_says_where_it_stops(
    browser, tmp_path, monkeypatch
):
    monkeypatch.setattr("microtape.widgets.inspector.PAGE_BYTES", 700_000)
    path = tmp_path / "page.html"
    mt.inspect(gallery.transformer()).save(path)
    assert path.stat().st_size <= 700_000
    with browser.new_page() as page:
        page.goto(path.as_uri())
        widget = page.locator(".mt-inspector")
        card(widget, "blocks").locator('.bar[data-turn="5"]').last.click()
        expect(widget.locator("g.opened g.card.retained").first).to_be_visible()
        assert opened(widget) == ["blocks.5"]
        card(widget, "blocks").locator('.bar[data-turn="3"]').last.click()
        expect(widget.locator(".mt-notice")).to_contain_text("stops here")


def test_the_first_click_on_a_stack_opens_it_and_shows_its_numbers(notebook):
    widget = show(notebook, STACK, "mt.inspect(loss, open=[])")
    card(widget, "blocks").locator(".heading").click()
    expect(widget.locator("g.opened")).to_be_visible()
    expect(widget.locator(".mt-value .mt-table span")).to_have_count(20)
    expect(widget.locator(".mt-gradient .mt-table span")).to_have_count(20)


def test_keys_work_after_a_button_is_disabled_or_removed(notebook):
    widget = show(notebook, STACK, "mt.inspect(loss, open=[])")
    page, counter = notebook.page, widget.locator(".mt-counter")

    def assert_keys_work():
        page.keyboard.press("End")
        expect(counter).to_contain_text("steps")
        page.keyboard.press("Home")
        expect(counter).to_contain_text("Forward · 1 of")

    press(widget, "Home")
    for label, keys in (("Show the whole picture", []), ("Step out", ["i"])):
        press(widget, *keys)
        widget.get_by_label(label).click()
        expect(widget.get_by_label(label)).to_be_disabled()
        assert_keys_work()
    widget.get_by_label("Step out").click(force=True)  # as the second half of a double click does
    assert_keys_work()
    notebook.evaluate("inspector.send({'notice': 'No.'})")
    widget.get_by_role("button", name="OK").click()
    assert_keys_work()


def test_the_toolbar_chooses_a_pass_of_a_tape(notebook):
    setup = """
w = mt.tensor(2.0, requires_grad=True)
with mt.record() as tape:
    for x in (3.0, 5.0, 7.0):
        (w * x + 100).backward()
"""
    widget = show(notebook, setup, "mt.inspect(tape)")
    expect(widget.locator(".mt-picture")).to_contain_text("114")
    widget.get_by_label("Backward pass").fill("2")
    widget.page.keyboard.press("Enter")
    expect(widget.locator(".mt-picture")).to_contain_text("backward pass 2 of 3")
    expect(widget.locator(".mt-picture")).to_contain_text("110")
