"""An implicit conversion is refused, or warned of, exactly where it could lose a gradient."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg

import microtape as mt
from microtape.functional import grad, jvp
from tests.helpers import check, leaf, run_isolated

TO_ARRAYS = [np.asarray, np.array, lambda t: np.mean([t, t]), lambda t: np.array([[t], [2 * t]])]


@pytest.mark.parametrize("convert", TO_ARRAYS)
def test_numpy_may_not_swallow_a_live_gradient(convert):
    w = leaf(1.0)
    spent = w * w
    spent.backward()
    for live in (w, w**2, spent + w):
        with pytest.raises(RuntimeError, match=r"no gradient flows.*mt\.stack"):
            convert(live)
    assert not mt.diagnose(3 * w)  # a refused conversion is no leak


def test_scipy_may_not_either():
    with pytest.raises(RuntimeError, match="no gradient flows"):
        scipy.linalg.inv(leaf(np.eye(2)))


@pytest.mark.parametrize("convert", [*TO_ARRAYS, float, math.exp])
def test_with_nothing_to_lose_a_conversion_is_silent(convert):
    w, kept = leaf(1.0), []
    first, second = w * w, w**3
    mt.backward([first, second])
    grad(lambda x: kept.append(x * x) or x)(1.0)
    for harmless in (first, (first + second) / 2, w.detach(), kept[0]):
        check(convert(harmless), convert(1.0))
    with mt.no_grad():
        check(convert(w), convert(1.0))


@pytest.mark.parametrize("convert", [float, math.exp, complex, mt.tensor])
def test_outside_a_transform_one_number_leaves_with_a_warning_at_the_users_line(convert):
    with pytest.warns(UserWarning, match="no gradient flows") as caught:
        assert convert(leaf(1.0)) == convert(1.0)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("under", [mt.enable_grad, mt.no_grad])
@pytest.mark.parametrize("transform", [grad, lambda f: lambda x: jvp(f)(x, 1.0)])
def test_a_transform_loses_no_part_of_a_slope(transform, under):
    with ThreadPoolExecutor(1) as pool, under():
        for lose in (math.exp, lambda t: pool.submit(float, t).result(), mt.tensor):
            for start in (1.0, leaf(1.0)):
                with pytest.raises(RuntimeError, match="could be wrong"):
                    transform(lambda x, lose=lose: x + lose(2 * x))(start)
        assert transform(lambda x: x * math.floor(x) * math.ceil(x))(2.5) == 6
        assert transform(lambda x: x * len("%.1f" % x))(1.0) == 3  # noqa: UP031


READINGS = [mt.Tensor.numpy, mt.Tensor.item, mt.Tensor.tolist, lambda w: (2 * w).numpy() / 2]


@pytest.mark.parametrize("read", READINGS)
def test_an_op_may_not_capture_a_tracked_weight(read):
    def scaled(x, w):
        return mt.op("scale", lambda x: x * read(w), lambda g, out, x: g * w)(x)

    with pytest.raises(RuntimeError, match=r"function of scale .* Pass it as an input"):
        scaled(leaf(2.0), leaf(3.0))
    for transform in (grad, lambda f: lambda w: mt.no_grad(jvp(f))(w, 1.0)):
        with pytest.raises(RuntimeError, match="function of scale"):
            transform(lambda w: w + scaled(2.0, w * 1))(3.0)
    check(scaled(leaf(2.0), leaf(3.0).detach()), 6)
    with mt.no_grad():
        check(scaled(2.0, leaf(3.0)), 6)


def test_an_op_may_differentiate_tensors_of_its_own():
    w = leaf(2.0)

    def forward(x):
        own = leaf(x)
        slope = grad(lambda v: v * v.item())(x)
        return (own * own).numpy() + slope.numpy() * w.detach().numpy()

    check(mt.op("own", forward, None)(leaf(3.0)), 15)


def test_scipys_array_api_switch_is_named(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    run_isolated("""
        import pytest, scipy.special
        with pytest.raises(RuntimeError, match="SCIPY_ARRAY_API"):
            scipy.special.erf(mt.tensor([1.0], requires_grad=True))
    """)
