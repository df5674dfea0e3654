import numpy as np
import pytest

import microtape as mt
from tests.helpers import check, leaf


def test_a_parameter_used_several_times_comes_once_and_complete():
    w, b = leaf([2.0, 3.0]), leaf(1.0)
    u = w * w
    u.retain_grad()
    y = mt.sum(u * w + b + w)
    y.retain_grad()
    pairs = list(mt.iter_gradients(y))
    assert sorted(id(tensor) for tensor, _ in pairs) == sorted(map(id, (w, b, u, y)))
    found = dict(pairs)
    check(found[w], [13, 28])
    check(found[b], 2)
    check(found[u], [2, 3])
    check(found[y], 1)
    assert [tensor.grad for tensor in (w, b, u, y)] == [None] * 4


def test_partial_contributions_sum_to_the_gradient():
    w = leaf([2.0, 3.0])
    parts = [g.numpy() for _, g in mt.iter_gradients(mt.sum(w * w) + 5 * w[0], partial=True)]
    assert sorted(part.tolist() for part in parts) == [[2, 3], [2, 3], [5, 0]]


def test_gradients_takes_a_seed_and_a_leaf():
    w = leaf([2.0, 3.0])
    check(mt.gradients(w * w, [1.0, 10.0])[w], [4, 60])
    check(mt.gradients(w, [1.0, 10.0])[w], [1, 10])


def test_a_stream_runs_no_rule_before_it_must():
    calls = []
    watched = mt.op("watched", np.positive, lambda g, out, x: calls.append("rule") or g)
    first, last = leaf(1.0), leaf(2.0)
    stream = mt.iter_gradients(last * watched(first))
    assert next(stream)[0] is last
    assert calls == []
    assert next(stream)[0] is first
    assert calls == ["rule"]


def test_updating_during_the_pass_uses_the_forward_values():
    a, b = leaf(2.0), leaf(3.0)
    for tensor, gradient in mt.iter_gradients(b * (b * (a * a))):
        assert mt.is_recording()
        with mt.no_grad():
            tensor -= gradient
    check(a, 2 - 36)
    check(b, 3 - 24)


def test_versions_of_one_leaf_share_a_sum():
    w = leaf(2.0)
    before = w * w
    w.data = 5.0
    assert [(t is w, g.item()) for t, g in mt.iter_gradients(before + w * w)] == [(True, 14)]


def test_a_failed_stream_yields_no_incomplete_sum():
    w = leaf(2.0)
    u = 3 * w
    u.register_hook(lambda g: 1 / 0)
    stream = mt.iter_gradients(u + w)
    with pytest.raises(ZeroDivisionError):
        next(stream)
    assert list(stream) == []


def test_a_stream_skips_the_leaves_that_a_transform_made_for_itself():
    w = leaf(2.0)
    for slope in (
        mt.functional.grad(lambda x: w * x * x)(3.0),
        mt.functional.jvp(lambda x: w * x * x)(3.0, 1.0),
    ):
        ((tensor, gradient),) = mt.gradients(slope).items()
        assert tensor is w
        check(gradient, 6.0)
