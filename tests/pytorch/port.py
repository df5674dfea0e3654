"""The gallery in PyTorch: the same source text, with `mt` and `nn` standing for its functions.

So both libraries run the very same lines, and they draw their numbers from one NumPy generator.
"""

import linecache
import re
from pathlib import Path
from types import SimpleNamespace

import torch

import microtape as mt
from tests import gallery

FOR_BOTH = {
    r"range\(200\)": "range(20)",  # to save time
    r"mt\.randn\(40, 2\)": "mt.randn(5, 2)",
    # After a relu, a window may hold several zeros. We share the gradient; PyTorch picks one.
    r"nn\.ReLU\(\), nn\.MaxPool2d": "nn.Tanh(), nn.MaxPool2d",
}
# What is more than a change of prefix.
SPELLINGS = {
    r"mt\.grad(\(inner, weights)": r"torch.autograd.grad\1",
    r"mt\.grad\((.*), create_graph=True\)": r"torch.autograd.grad(\1, create_graph=True)[0]",
    r"mt\.split": "torch.chunk",
    r"axis=-1\)": "dim=-1)",
    r"mt\.softmax\((.*)\)": r"torch.softmax(\1, dim=-1)",
    r"\.max\(axis=1, keepdims=True\)": ".amax(dim=1, keepdim=True)",
    r"\.max\(axis=1\)": ".max(dim=1).values",
    r"mt\.(cross_entropy|mse_loss)": r"F.\1",
    r"mt\.(randn|rand|randint|tensor|zeros|ones)\b": r"make.\1",
    r"np\.(arange|triu|full)": r"torch.\1",
    r"rng\.normal\(size=3\)": "torch.from_numpy(rng.normal(size=3))",
    r"\.numpy\(\)": "",
    r"mt\.(?!record)": "torch.",
    r"def __init__\(self\):": "def __init__(self):\n            super().__init__()",
    r"import microtape as mt\nfrom microtape import nn\n": "",
}


def from_ours(function):
    def make(*args, **options):
        ours = function(*args, **options)
        return torch.tensor(ours.detach().numpy(), requires_grad=ours.requires_grad)

    return make


def like_ours(name):
    """A layer of PyTorch's that starts from the weights which ours would have."""

    def build(*args, **options):
        layer = getattr(torch.nn, name)(*args, **options).double()
        for path, weight in getattr(mt.nn, name)(*args, **options).named_parameters():
            values = weight.detach().numpy()
            is_transposed = (name, path) == ("Linear", "weight") and IS_TRANSPOSED
            getattr(layer, path).data = torch.tensor(values.T if is_transposed else values)
        return layer

    return build


IS_TRANSPOSED = mt.nn.Linear(2, 3).weight.shape == (2, 3)


def loaded(text, file, variables):
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    exec(compile(text, file, "exec"), variables := {"__name__": file, **variables})
    return variables


def ported():
    """The programs by name, for each library."""
    ours = rewritten(Path(gallery.__file__).read_text(encoding="utf-8"), FOR_BOTH)
    text = rewritten(ours, SPELLINGS)
    layers = {name: like_ours(name) for name in ("Linear", "Conv2d", "Embedding", "LayerNorm")}
    makers = ("randn", "rand", "randint", "tensor", "zeros", "ones")
    variables = {
        "mt": mt,
        "torch": torch,
        "F": torch.nn.functional,
        "nn": SimpleNamespace(**vars(torch.nn) | layers),
        "make": SimpleNamespace(**{name: from_ours(getattr(mt, name)) for name in makers}),
    }
    return {"microtape": loaded(ours, "ours.py", {}), "torch": loaded(text, "theirs.py", variables)}


def rewritten(text, table):
    for pattern, replacement in table.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return text
