"""The error for a missing scientific function says what to write, and that is the same function."""

import numpy as np
import pytest
import scipy.special

import microtape as mt
from microtape.functional import jvp
from microtape.ops.substitutes import SUBSTITUTES
from tests.helpers import check, leaf

ARRAYS = {
    "a": np.array([0.2, 0.9, 0.5, 0.7]),
    "b": np.array([0.4, 0.1, 0.8, 0.3]),
    "m": np.array([[1.0, 2.0, 4.0], [3.0, 1.0, 9.0], [0.0, 5.0, 2.0]]),
}


@pytest.mark.parametrize("call", SUBSTITUTES)
def test_the_advice_has_the_same_values_and_a_gradient(call):
    name = call.partition("(")[0]
    home = next(module for module in (scipy.special, np, np.linalg) if hasattr(module, name))
    names = {name: getattr(home, name), "mt": mt, "scipy": scipy}
    arrays = ARRAYS | {k: ARRAYS[k] * (1 + 2j) for k in "ab" if name in ("vdot", "correlate")}
    tensors = {key: leaf(array) for key, array in arrays.items()}
    with pytest.raises(TypeError, match="no derivative") as caught:
        eval(call, names | tensors)
    result = eval(str(caught.value).split("`")[3], names | tensors)
    check(result, eval(call, names | arrays))
    assert result.requires_grad


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda x: mt.erf(x), AttributeError, "scipy.special.erf takes tensors"),
        (lambda x: x.digamma(), AttributeError, "scipy.special.digamma takes tensors"),
        (lambda x: np.i0(x), TypeError, "scipy.special.i0 takes tensors"),
        (lambda x: mt.vdot(x, x), AttributeError, "conj"),
        (lambda x: jvp(mt.sin)(x, [1j]), TypeError, "vector of jvp is complex"),
    ],
)
def test_other_ways_to_ask(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(leaf([0.5]))
