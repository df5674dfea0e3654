"""Complex numbers in the quiz and in heat maps."""

import numpy as np
from playwright.sync_api import expect

import microtape as mt
from tests.browser.gestures import node
from tests.helpers import leaf


def test_a_quiz_reads_both_parts_and_a_map_shows_magnitudes(open_saved):
    z, field = leaf([1 + 2j, -0.5j, 5e-4 - 5e-4j]), leaf(np.exp(np.arange(20) * (1j - 0.1)))
    loss = mt.sum(abs(z) ** 2) + field.imag.sum()
    widget = open_saved(mt.inspect(loss, quiz=True, view="ops"))
    node(widget, "z").click()
    for text, verdict in [
        ("2, 0, 1e-3", "Not quite"),
        ("2-4j, j, 1e-3+1e-3j", "Not quite"),
        ("[(2 + 4i), −j, 1e-3 - 1e-3j]", "Right"),
    ]:
        widget.locator(".mt-prediction input").fill(text)
        widget.get_by_role("button", name="Check").click()
        expect(widget.locator(".mt-verdict")).to_contain_text(f"{verdict}: you predicted {text}")
    node(widget, "field").click()
    expect(widget.locator(".mt-array").first).to_contain_text("Colours show magnitudes")
    expect(widget.locator(".mt-scale").first).to_have_text("01")
