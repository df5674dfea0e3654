"""Real models learn."""

import numpy as np
from sklearn.datasets import load_digits

import microtape as mt
from microtape import nn


def test_a_small_cnn_reads_digits():
    digits = load_digits()
    images, labels = digits.images[:, None] / 16, digits.target
    rng = np.random.default_rng(0)
    train, test = np.split(rng.permutation(len(labels)), [len(labels) * 4 // 5])
    mt.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimizer = mt.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(10):
        for batch in np.array_split(rng.permutation(train), 45):
            optimizer.zero_grad()
            mt.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    with mt.no_grad():
        guesses = model.eval()(images[test]).argmax(axis=1)
    assert (guesses == labels[test]).mean() >= 0.96


class Transformer(nn.Module):
    """One block, with one head that sees only the past."""

    def __init__(self, symbols, length, width=24):
        super().__init__()
        self.tokens, self.places = nn.Embedding(symbols, width), nn.Embedding(length, width)
        self.norms = [nn.LayerNorm(width) for _ in range(2)]
        self.project = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.Linear(width, 48), nn.GELU(), nn.Linear(48, width))
        self.head = nn.Linear(width, symbols)

    def forward(self, tokens):
        length = tokens.shape[-1]
        x = self.tokens(tokens) + self.places(np.arange(length))
        query, key, value = mt.split(self.project(self.norms[0](x)), 3, axis=-1)
        future = np.triu(np.full((length, length), -np.inf), 1)
        x = x + mt.softmax(query @ key.mT / key.shape[-1] ** 0.5 + future) @ value
        return self.head(x + self.mlp(self.norms[1](x)))


def test_an_attention_model_learns_a_string_by_heart():
    text, window = "to be or not to be, that is the question", 8
    symbols, tokens = np.unique(list(text), return_inverse=True)
    pieces = np.lib.stride_tricks.sliding_window_view(tokens, window + 1)
    mt.manual_seed(0)
    model = Transformer(len(symbols), window)
    optimizer = mt.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        # Only the last prediction has seen enough of the past to be sure.
        loss = mt.cross_entropy(model(pieces[:, :-1])[:, -1], pieces[:, -1])
        loss.backward()
        mt.optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert loss < 0.01

    written = list(tokens[:window])
    while len(written) < len(text):
        written.append(model(np.array(written[-window:]))[-1].argmax().item())
    assert "".join(symbols[written]) == text
