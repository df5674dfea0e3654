"""Draw the manual's pictures again: python -m docs.images.make"""

import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import microtape as mt
from tests import gallery

HERE = Path(__file__).parent
GALLERY = dict.fromkeys(["classifier", "scalar_network", "by_hand", "truncated_recurrence"])
GALLERY |= dict.fromkeys(["critic", "physics", "meta_learning", "target_network", "ladder"])
GALLERY |= {"transformer": "blocks.2", "solver": "step.1"}


def lanes():
    w = mt.tensor(2.0, requires_grad=True)
    x = mt.tensor(1.5, requires_grad=True)
    u = w * x
    u.retain_grad()
    h = mt.sin(u)
    s = (x * x).detach()
    L = h * s
    L.backward()
    return mt.draw(L, order=2, wrt=x, view="ops")


def step():
    x = mt.tensor(1.5, requires_grad=True)
    u = x * x
    y = mt.sin(u) + u
    return mt.draw(y, order=1, step=6)


def tangents():
    t = mt.tensor(1.5, requires_grad=True)
    phase = t * t
    wave = mt.sin(phase) * t
    return mt.draw(wave, wrt=t, mode="forward", step=-2)


def folded():
    w = mt.tensor(0.9, requires_grad=True)
    y = x = mt.tensor(0.5, requires_grad=True)
    for _ in range(100):
        y = mt.tanh(y * w + 0.1)
    return mt.draw(y, order=1, wrt=[x, w], view="ops")


def derivation():
    q, k, v = (mt.randn(*shape, requires_grad=True) for shape in [(4, 3), (6, 3), (6, 2)])
    d = 3
    scores = q @ k.T / d**0.5
    weights = mt.softmax(scores)
    mixed = weights @ v
    return mt.derive(mixed)


def first_example_in(page):
    """Run as a file, since names are read from the source."""
    example = (HERE.parents[1] / page).read_text("utf-8").split("```python\n")[1]
    with TemporaryDirectory() as folder:
        script = Path(folder, "example.py")
        script.write_text(
            example.split("```")[0].replace("\nmt.draw", "\npicture = mt.draw"), "utf-8"
        )
        return runpy.run_path(str(script))["picture"]


def memory():
    variables = {}
    for block in (HERE.parent / "memory.md").read_text("utf-8").split("```python\n")[1:]:
        exec(block.split("```")[0], variables)
    return variables["ax"].figure


if __name__ == "__main__":
    for make in (lanes, step, tangents, folded, derivation):
        make().save(HERE / f"{make.__name__}.svg")
    first_example_in("README.md").save(HERE / "model.svg")
    first_example_in("docs/pytorch.md").save(HERE / "pytorch.svg")
    memory().savefig(HERE / "memory.png", dpi=110)
    for name, opened in GALLERY.items():
        mt.manual_seed(0)
        picture = mt.draw(getattr(gallery, name)(), 3 if name == "ladder" else 1, open=opened)
        picture.save(HERE / "gallery" / f"{name}.svg")
