"""What carries over from PyTorch and micrograd, as far as it can be tested without them."""

import copy
import importlib
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microtape as mt
from microtape import nn
from microtape.functional import functional_call, grad, value_and_grad
from microtape.ops.translations import TABLE, advice, names_of
from tests import coming_from
from tests.helpers import check, leaf

X = np.random.default_rng(0).normal(size=(6, 3))


def test_methods_are_the_functions():
    x = leaf([-1.0, 2.0])
    check(mt.grad((x.tanh() + x.relu().pow(2)).sum(), x), np.cosh([-1, 2]) ** -2.0 + [0, 4])
    check(x[:, None].softmax(0)[:, 0], np.exp([-1, 2]) / np.exp([-1, 2]).sum())


def test_users_classes_keep_their_own_attributes():
    class Mixin:
        def log(self):
            return "mine"

        to = register_buffer = param_groups = log

    class Value(mt.Tensor, Mixin):
        pass

    class Optimizer(mt.optim.SGD, Mixin):
        pass

    class Net(nn.Module, Mixin):
        def __init__(self):
            self.buffers, self.modules, self._buffers = [1], [nn.Linear(1, 1)], "mine"

        @property
        def broken(self):
            return self.typo

        def __getattr__(self, name):
            return "mine" if name == "apply" else object.__getattribute__(self, name)

    x, net = Value(1.0, True), Net()
    x.sign = "mine"
    found = [x.log(), x.sign, net.to(), net.register_buffer(), net.apply]
    assert {*found, Optimizer([x]).param_groups()} == {"mine"}
    assert list(net.state_dict()) == ["modules.0.weight", "modules.0.bias"]
    assert not hasattr(nn.ReLU(), "to")
    assert type(x.size) is int  # a subclass of int would turn float32 / size into float64


def test_every_name_in_the_table_is_missing_and_says_what_to_write():
    x = leaf([1.0])
    owners = {"Tensor": x, "torch": mt, "Module": nn.ReLU(), "Optimizer": mt.optim.SGD([x])}
    for owner in TABLE.keys() - {"keyword"}:
        holder = owners[owner] if owner in owners else getattr(mt, owner)
        for name in set(names_of(owner)) - {"size"}:
            with pytest.raises(AttributeError) as caught:
                getattr(holder, name)
            assert advice(owner, name) in str(caught.value)
    for name in names_of("keyword"):
        with pytest.raises(TypeError) as caught:
            x.sum(**{name: 1})
        assert advice("keyword", name) in str(caught.value)


def test_the_manual_has_every_translation():
    written = coming_from.PAGE.read_text("utf-8")
    assert written == coming_from.page(), "Run `python -m tests.coming_from`."


class Centre(nn.Module):
    def __init__(self, registered):
        self.gain = nn.Parameter(1.0)
        self.mean = mt.zeros(3)
        if registered:
            self.register_buffer("mean", mt.zeros((3, 1)).reshape(3))
            self.register_buffer("scratch", mt.ones(2), persistent=False)

    def forward(self, x):
        self.mean = 0.5 * self.mean + 0.5 * x.mean(0)
        return self.gain * (x - self.mean)


def test_buffers_are_saved_copied_and_not_trained():
    layer = Centre(True)
    model = nn.Sequential(layer, layer)
    layer(X)
    assert [path for path, _ in model.named_buffers()] == ["0.mean", "0.scratch"]
    assert model.parameters() == [layer.gain]
    assert set(model.state_dict()) == {"0.gain", "1.gain", "0.mean", "1.mean"}
    fresh = Centre(True)
    fresh.load_state_dict(layer.state_dict())
    for other in (fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        check(other.state_dict()["mean"], X.mean(0) / 2)


def test_a_state_without_buffers_is_refused_and_the_remedy_loads_it():
    old = Centre(False)
    old(X)
    assert list(old.state_dict()) == ["gain"]
    old.load_state_dict({"gain": 2.0})
    new = Centre(True)
    with pytest.raises(ValueError, match=r"lacks 'mean'.*\*\*model.state_dict"):
        new.load_state_dict(old.state_dict())
    new.load_state_dict({**new.state_dict(), **old.state_dict()})
    check(new.gain, 2)


class Waiting(nn.Module):
    def __init__(self):
        self.w = nn.Parameter(1.0)

    def forward(self, meanwhile=lambda: None):
        meanwhile()
        return 3 * self.w


def test_functional_call_in_several_threads_takes_turns():
    model = Waiting()
    own = model.w

    def work(w):
        slow = grad(lambda p: functional_call(model, p, lambda: time.sleep(0.01)) ** 2)
        return slow({"w": w})["w"].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1.0, 2.0, 3.0, 4.0])) == [18, 36, 54, 72]
        for use in (Waiting.__call__, Waiting.parameters, Waiting.state_dict, copy.deepcopy):
            with pytest.raises(RuntimeError, match="in another thread"):
                functional_call(model, {"w": 2.0}, lambda use=use: pool.submit(use, model).result())
        check(pool.submit(model).result(), 3)
    check(functional_call(model, {"w": 2.0}, lambda: functional_call(model, {"w": 5.0})), 6)
    assert model.w is own


@pytest.mark.parametrize(
    "use", [lambda model, state: functional_call(model, state, X), nn.Module.load_state_dict]
)
def test_paths_are_found_in_a_linear_number_of_steps(use):
    class Counting(nn.Sequential):
        listings = 0

        def _parts(self):
            Counting.listings += 1
            return super()._parts()

    def listings(depth):
        model = Counting(*[nn.BatchNorm1d(X.shape[1]) for _ in range(depth)])
        state, Counting.listings = model.state_dict(), 0
        use(model, state)
        return Counting.listings

    assert listings(50) == listings(5)


def test_functional_call_reaches_shared_and_nested_parameters_and_restores_them():
    class Net(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(1.0)
            self.again = ([self.w], (self.w,))

        def forward(self, fail=False):
            assert not fail
            return self.again[0][0] * self.again[1][0] + sum(self.parameters())

    net = Net()
    own = net.w
    check(grad(lambda w: functional_call(net, {"w": w}))(3.0), 7)  # of w² + w
    with pytest.raises(AssertionError):
        functional_call(net, {"w": 3.0}, kwargs={"fail": True})
    assert net.w is net.again[0][0] is net.again[1][0] is own and own.grad is None


def test_functional_call_updates_the_buffers_that_it_is_given():
    layer, mean = nn.BatchNorm1d(3), mt.zeros(3)
    functional_call(layer, {"running_mean": mean}, X)
    check(mean, 0.1 * X.mean(0))
    check(layer.running_mean, np.zeros(3))


def test_aux_is_tracked_only_where_it_leads_somewhere():
    w = leaf(2.0)
    (value, aux), slope = value_and_grad(
        lambda x: (x**2, {"own": 3 * x, "captured": w * x, "text": "a"}), has_aux=True
    )(5.0)
    check(mt.stack([value, slope, aux["own"], mt.grad(aux["captured"], w)]), [25, 10, 15, 5])
    assert aux["text"] == "a" and not (value.requires_grad or aux["own"].requires_grad)
    check(grad(lambda x: grad(lambda y: (y, y**3), has_aux=True)(x)[1])(2.0), 12)


def test_multinomial_draws_in_proportion():
    rows = np.tile([1.0, 0.0, 3.0, 4.0], (4000, 1))
    for drawn in (mt.multinomial(rows, 2, seed=0), mt.multinomial(rows, 2, True, seed=0)):
        np.testing.assert_allclose(mt.one_hot(drawn[:, 0]).mean(0), rows[0] / 8, atol=0.03)
    first, second = mt.multinomial(rows, 2, seed=1).numpy().T
    assert (first != second).all() and 1 not in second
    assert (second == 0).mean() == pytest.approx(3 / 8 * 1 / 5 + 4 / 8 * 1 / 4, abs=0.03)


def test_causal_attention_and_its_dropout():
    layer = nn.MultiheadAttention(3, 1, dropout=0.5)
    whole = layer.eval()(X, X, X, is_causal=True)[1].numpy()
    check(layer(X, X, X, attn_mask=np.triu(np.full((6, 6), -np.inf), 1))[1], whole)
    mt.manual_seed(0)
    kept = layer.train()(X, X, X, is_causal=True)[1].numpy()
    check(kept, np.where(kept > 0, 2 * whole, 0))
    assert 0 < np.count_nonzero(kept) < np.count_nonzero(whole) == 21


def programs(dtype):
    x = X.astype(dtype)
    normalise = nn.BatchNorm1d(3, dtype=dtype)
    attend = nn.MultiheadAttention(3, 1, dtype=dtype)
    yield normalise, normalise(x)
    yield attend, attend(x, x, x, is_causal=True)[0]
    for cell in (kind(3, 3, dtype=dtype) for kind in (nn.RNNCell, nn.GRUCell, nn.LSTMCell)):
        state = cell(x, cell(x))
        yield cell, state[0] if isinstance(state, tuple) else state


def test_healthy_layers_keep_their_dtype_and_have_no_findings():
    mt.manual_seed(0)
    for layer, y in programs(np.float32):
        assert y.dtype == np.float32
        assert list(mt.diagnose(mt.cross_entropy(y, [0, 1, 2, 0, 1, 2]))) == [], layer


def test_a_bias_before_batch_norm_cancels():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    (finding,) = mt.diagnose(mt.cross_entropy(model(X), [0, 1, 2, 0, 1, 2]))
    assert finding.kind == "cancels" and "0.bias" in str(finding)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: importlib.import_module("microtape.nn.functional"), ImportError, "mt.relu"),
        (lambda: nn.ReLU().zero_grad(set_to_none=True), TypeError, "always sets"),
        (lambda: mt.optim.SGD([leaf(1)]).zero_grad(set_to_none=True), TypeError, "always sets"),
        (lambda: nn.BatchNorm1d(3)(X[:1]), ValueError, "at least 2.*eval"),
        (lambda: nn.BatchNorm2d(3)(X), ValueError, "height, width"),
        (lambda: nn.BatchNorm1d(3, 4), ValueError, "one length"),
        (lambda: nn.GRUCell(3, 2)(X[None]), ValueError, "one time step"),
        (lambda: nn.GRUCell(3, 2)(X, np.zeros(2)), ValueError, r"state of shape \(6, 2\)"),
        (lambda: nn.LSTMCell(3, 2)(X[:2], np.zeros((2, 2))), TypeError, "pair"),
        (lambda: nn.MultiheadAttention(3, 2), ValueError, "multiple"),
        (lambda: nn.MultiheadAttention(3, 1)(X, X, X[:2]), ValueError, "as many keys"),
        (lambda: nn.MultiheadAttention(3, 1)(X, X, X, [0] * 6), TypeError, "booleans"),
        (lambda: nn.MultiheadAttention(3, 1)(X, X, X, [True]), ValueError, r"\(6,\)"),
        (lambda: functional_call(nn.Linear(1, 1), {"w": 1}), ValueError, "no parameter"),
        (lambda: functional_call(nn.Linear(1, 1), {"bias": 1}), ValueError, r"shape \(1,\)"),
        (lambda: grad(mt.sin, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: grad(lambda x: (x, x))(1.0), ValueError, "has_aux=True"),
        (lambda: mt.one_hot([-1], 2), IndexError, "from 0"),
        (lambda: mt.one_hot([1.0]), TypeError, "integer"),
        (lambda: mt.multinomial([-1.0, 2.0], 1), ValueError, "softmax"),
        (lambda: mt.multinomial([0.0, 2.0], 2), ValueError, "replacement=True"),
        (
            lambda: nn.BatchNorm1d(1, affine=False).load_state_dict({"running_mean": [0]}),
            ValueError,
            "lacks",
        ),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: nn.Linear(1, 1).load_state_dict({}, strict=False),
            "load_state_dict .*state_dict()",
        ),
        (lambda: nn.Embedding(3, 2, padding_idx=0), "Embedding .*detach"),
        (lambda: mt.optim.SGD([nn.Parameter(1.0)], 0.1, 0.9, nesterov=True), "SGD .*velocities"),
    ],
)
def test_a_keyword_of_pytorchs_gets_its_translation(call, words):
    with pytest.raises(TypeError, match=f"(?s){words}"):
        call()
