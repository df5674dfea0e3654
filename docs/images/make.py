"""Draw the manual's pictures again: python docs/images/make.py"""

from pathlib import Path

import microtape as mt


def lanes():
    w = mt.tensor(2.0, requires_grad=True)
    x = mt.tensor(1.5, requires_grad=True)
    u = w * x
    u.retain_grad()
    h = mt.sin(u)
    s = (x * x).detach()
    L = h * s
    L.backward()
    return mt.draw(L, order=2, wrt=x)


def step():
    x = mt.tensor(1.5, requires_grad=True)
    u = x * x
    y = mt.sin(u) + u
    return mt.draw(y, order=1, step=6)


def folded():
    w = mt.tensor(0.9, requires_grad=True)
    y = x = mt.tensor(0.5, requires_grad=True)
    for _ in range(100):
        y = mt.tanh(y * w + 0.1)
    return mt.draw(y, order=1, wrt=[x, w])


if __name__ == "__main__":
    for make in (lanes, step, folded):
        make().save(Path(__file__).with_name(f"{make.__name__}.svg"))
