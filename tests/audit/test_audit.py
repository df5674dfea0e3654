"""A quick sample of the audit, and proof that it can fail."""

import numpy as np
import pytest

from microtape.analysis.outline.level import Level
from microtape.text import card_titles
from microtape.text.card_titles import CardTitles
from tests.audit.run import audit_program


@pytest.mark.parametrize("seed", range(0, 80, 2))
def test_a_generated_program(seed):
    audit_program(seed, "microtape")


@pytest.mark.parametrize("seed", [*range(1, 80, 2), 175])
def test_a_generated_pytorch_program(seed):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    audit_program(seed, "torch")


def doubled(real):
    return lambda *args: [2 * np.asarray(each) for each in real(*args)]


def of_the_card_before(real):
    def formula(self, card):
        cards = self.level.cards
        return real(self, cards[max(cards.index(card) - 1, 0)])

    return formula


@pytest.mark.parametrize(
    ("owner", "name", "falsified"),
    [
        (Level, "gradients", doubled),
        (Level, "gradients", lambda real: lambda *_: []),
        (CardTitles, "formula", of_the_card_before),
        (CardTitles, "variable", lambda real: lambda *_: "wrong"),
        (card_titles, "quoted", lambda real: lambda *args: real(*args).replace("mean", "sum")),
    ],
)
def test_a_planted_fault_is_found(owner, name, falsified, monkeypatch):
    monkeypatch.setattr(owner, name, falsified(getattr(owner, name)))
    with pytest.raises(AssertionError):
        for seed in range(0, 10, 2):
            audit_program(seed, "microtape")
