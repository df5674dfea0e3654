"""A picture of a tape is the history of one result, whatever else ran on it."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import microtape as mt
from tests.render.reading import groups, lines

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeds():
    torch.manual_seed(0)
    mt.manual_seed(0)


BOTH = pytest.mark.parametrize("library", ["torch", "microtape"])


def toolkit(library):
    """Layers, optimizers, random numbers and labels for one of the two libraries."""
    if library == "torch":
        return nn, torch.optim, torch.randn, torch.tensor([0, 1, 2, 0, 1, 2])
    return mt.nn, mt.optim, mt.randn, np.array([0, 1, 2, 0, 1, 2])


def cards(tape):
    """(classes, lines of text) of each card in the overview."""
    picture = ET.fromstring(mt.draw(tape, order=1, view="overview").svg)
    found = []
    for group in picture.iter():
        classes = group.get("class", "").split()
        if group.tag.endswith("}g") and "card" in classes:
            found.append(
                (classes, ["".join(t.itertext()) for t in group.iter() if t.tag.endswith("}text")])
            )
    return found


def shown(tape):
    return [line for _, text in cards(tape) for line in text]


def says_zero_gradient(tape):
    return [line for line in shown(tape) if re.search(r"(grad|rms) 0(?![.\d])", line)]


@BOTH
def test_function_that_trains_and_then_validates(library):
    """A call that also scores under no_grad is not drawn as if no gradient flowed in it."""
    layers, _, randn, _ = toolkit(library)
    no_grad = torch.no_grad if library == "torch" else mt.no_grad
    model, x = layers.Linear(4, 1), randn(6, 4)

    def epoch():
        loss = (model(x) ** 2).mean()
        loss.backward()
        with no_grad():
            score = abs(model(x)).mean()
        return score.item()

    with mt.record() as tape:
        epoch()
        epoch()
    assert model.weight.grad is not None
    with_gradient = [
        text
        for classes, text in cards(tape)
        if "detached" in classes and re.search(r"\bgrad (rms )?\d", " ".join(text))
    ]
    assert with_gradient == []
    assert any("detached" not in classes and text[1:2] != ["data"] for classes, text in cards(tape))


def test_batch_fetched_on_the_tape_does_not_hide_the_model():
    """Its layers have cards whether or not the DataLoader ran inside the block."""

    class Words(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, i):
            letters = torch.tensor([1 + i % 4, 2, 3])
            before, after = torch.zeros(4, dtype=torch.long), torch.zeros(4, dtype=torch.long)
            before[1:] = letters
            after[:3] = letters
            return before, after

    class Speller(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.mixer, self.head = nn.Embedding(5, 8), nn.Linear(8, 8), nn.Linear(8, 5)

        def forward(self, tokens, wanted):
            vectors = self.table(tokens)
            mixed = self.mixer(vectors).tanh()
            scores = self.head(mixed)
            return F.cross_entropy(scores.flatten(0, 1), wanted.flatten())

    model, batches = Speller(), iter(torch.utils.data.DataLoader(Words(), batch_size=4))
    tokens, wanted = next(batches)
    with mt.record() as outside:
        loss = model(tokens, wanted)
        loss.backward()
    assert "mixer" in " ".join(shown(outside))
    model.zero_grad()
    with mt.record() as inside:
        tokens, wanted = next(batches)
        loss = model(tokens, wanted)
        loss.backward()
    assert "mixer" in " ".join(shown(inside)), shown(inside)


def test_micro_batches_with_the_next_batch_fetched_early():
    """Each has a gradient, so none may read 0."""
    model, data = nn.Linear(4, 1), torch.randn(20, 4)

    def fetch():
        rows = data[torch.randint(20, (3,))]
        return rows, rows.sum(1, keepdim=True)

    with mt.record() as tape:
        x, y = fetch()
        for _ in range(3):
            loss = F.mse_loss(model(x), y)
            loss = loss / 3
            x, y = fetch()
            loss.backward()
    assert says_zero_gradient(tape) == []


def test_a_view_is_drawn_whose_gradient_is_a_slice_of_another():
    w = torch.randn(12, requires_grad=True)
    with mt.record() as tape:
        torch.cat([w.view(4, 3), torch.ones(4, 1)], 1).pow(2).sum().backward()
    assert "unknown" not in mt.draw(tape, 1, view="ops").svg


def test_what_an_inner_gradient_starts_from_is_no_result_of_its_function():
    def residual(x):
        u = torch.sin(x)
        u_x = torch.autograd.grad(u.sum(), x, create_graph=True)[0]
        return u_x - u

    x = torch.linspace(0, 1, 50, requires_grad=True)
    with mt.record() as tape:
        error = residual(x)
        loss = error.square().mean()
        loss.backward()
    shown = {
        lines(card)[0]: lines(card) for card in groups(mt.draw(tape, 1, view="overview"), "card")
    }
    assert f"rms {torch.cos(x).square().mean().sqrt():.2g}" in shown["u_x"]
