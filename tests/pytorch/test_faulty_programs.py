"""`diagnose` on PyTorch programs: each fault is named, and its remedy leaves nothing to report."""

import math
import warnings

import pytest

import microtape as mt
from tests.widgets.scenes import texts_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402


def double_softmax(is_wrong):
    scores = nn.Linear(4, 3)(torch.randn(6, 4))
    F.cross_entropy(scores.softmax(1) if is_wrong else scores, torch.arange(6) % 3).backward()


def broadcast(is_wrong):
    guesses = nn.Linear(4, 1)(torch.randn(6, 4))
    with warnings.catch_warnings(action="ignore"):
        nn.MSELoss()(guesses if is_wrong else guesses[:, 0], torch.randn(6)).backward()


def accumulated(is_wrong):
    model, data = nn.Linear(4, 1), torch.randn(6, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        if not is_wrong:
            optimizer.zero_grad(set_to_none=False)
        model(data).square().mean().backward()
        optimizer.step()
    return model, optimizer


def cleared(is_wrong):
    model = nn.Linear(4, 1)
    model(torch.randn(6, 4)).square().mean().backward()
    if is_wrong:
        model.zero_grad()
    return model


def detached(is_wrong):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    hidden = model[0](torch.randn(6, 4))
    model[1](hidden.detach() if is_wrong else hidden).square().mean().backward()
    return model, optimizer


def dead_relu(is_wrong):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Linear(8, 1))
    nn.init.constant_(model[0].bias, -9 if is_wrong else 0)
    model(torch.randn(6, 4)).square().mean().backward()


def saturated(is_wrong):
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    (model(torch.randn(6, 4) * (300 if is_wrong else 1)) - 3).square().mean().backward()


def nan(is_wrong):
    x = torch.tensor([-1.0, 4.0], requires_grad=True)
    safe = x if is_wrong else torch.where(x > 0, x, 1)
    torch.where(x > 0, safe.sqrt(), 0).sum().backward()


def no_create_graph(is_wrong):
    model, x = nn.Sequential(nn.Linear(2, 4), nn.Tanh()), torch.randn(5, 2, requires_grad=True)
    y = model(x).square().mean()
    (slope,) = torch.autograd.grad(y, x, create_graph=not is_wrong, retain_graph=True)
    (y + slope.square().sum()).backward()


def rebound(is_wrong):
    w = torch.randn(3, requires_grad=True)
    (w - 1).square().sum().backward()
    with torch.no_grad():
        if is_wrong:
            w = w - 0.1 * w.grad
        else:
            w -= 0.1 * w.grad
    return w


def left_graph(is_wrong):
    w = torch.randn(3, requires_grad=True)
    size = w.square().sum()
    penalty = math.sqrt(size.item()) if is_wrong else size.sqrt()
    loss = w.sin().sum() + penalty
    loss.backward()
    return w


def zero_gradient_op(is_wrong):
    w = torch.randn(3, requires_grad=True)
    (w.round() if is_wrong else w + (w.round() - w).detach()).sin().sum().backward()


def no_grad(is_wrong):
    w = torch.randn(3, requires_grad=True)
    with torch.set_grad_enabled(not is_wrong):
        penalty = w.square().sum()
    (w.sin().sum() + penalty).backward()


@pytest.mark.parametrize(
    "program",
    [
        *(double_softmax, broadcast, accumulated, cleared, detached, dead_relu, saturated, nan),
        *(no_create_graph, rebound, left_graph, zero_gradient_op, no_grad),
    ],
)
def test_a_fault_and_its_remedy(program):
    for is_wrong in (True, False):
        torch.manual_seed(0)
        with mt.record() as tape:
            held = program(is_wrong)  # noqa: F841  (a diagnosis looks among the variables)
        findings = mt.diagnose(tape)
        assert {finding.kind for finding in findings} == ({program.__name__} if is_wrong else set())
        assert all(f.source.file == __file__ for f in findings if f.source)
        assert "mt.no_grad" not in repr(findings) and "mt.grad" not in repr(findings)


def test_without_a_tape_no_cause_is_claimed_that_it_cannot_know():
    w = torch.ones(3, requires_grad=True)
    with torch.no_grad():
        h = w * 2
    for y in (h.sum(), (h * torch.ones(3, requires_grad=True)).sum()):
        (finding,) = mt.diagnose(y, w)
        assert "no_grad" in finding.message and "mt.record()" in finding.message
    (finding,) = mt.diagnose(h.sum())
    assert "no_grad" in finding.message


def test_a_gradient_from_before_the_tape_is_mentioned():
    w = torch.ones(3, requires_grad=True)
    w.sum().backward()
    with mt.record() as tape:
        w.sin().sum().backward()
    findings = mt.diagnose(tape)
    assert not findings and "Record two steps" in " ".join(repr(findings).split())


@pytest.mark.parametrize("is_wrong", [True, False])
def test_a_generator_that_steps_behind_a_detach(is_wrong):
    def train():
        generator, critic = nn.Linear(2, 3), nn.Linear(3, 1)
        forger, judge = (torch.optim.SGD(net.parameters(), 0.1) for net in (generator, critic))
        fake = generator(torch.randn(4, 2))
        critic(fake.detach()).square().mean().backward()
        judge.step()
        (critic(fake.detach() if is_wrong else fake) - 1).square().mean().backward()
        forger.step()

    with mt.record() as tape:
        train()
    found = [(f.kind, "generator.weight" in f.message) for f in mt.diagnose(tape)]
    assert found == [("detached", True)] * is_wrong


def test_an_accuracy_is_not_taken_for_the_loss():
    model, labels = nn.Linear(4, 3), torch.arange(6) % 3
    with mt.record() as tape:
        scores = model(torch.randn(6, 4))
        F.cross_entropy(scores, labels).item()
        (scores.argmax(1) == labels).float().mean()
    assert not mt.diagnose(tape)


def test_a_softmax_of_one_score_without_a_tape():
    w = torch.ones(4, 1, requires_grad=True)
    assert [f.kind for f in mt.diagnose((w * 2).softmax(1).sum())] == ["cancels"]


@pytest.mark.parametrize(
    ("program", "at", "advice"),
    [
        (torch.sqrt, 0.0, "torch.linalg.norm"),
        (torch.log, 0.0, "torch.log_softmax"),
        (torch.exp, 1000.0, "torch.logsumexp, torch.softmax or torch.sigmoid"),
        (torch.asin, 1.0, "torch.clip"),
    ],
)
def test_advice_is_in_pytorchs_words(program, at, advice):
    with mt.record() as tape:
        program(torch.tensor(at, requires_grad=True)).backward()
    assert advice in mt.diagnose(tape)[0].message


def test_advice_keeps_the_names_of_our_own_tools():
    w = torch.ones(3, requires_grad=True)
    with mt.record() as tape:
        (w * w.detach()).sum().backward()
    assert "mt.explain" in repr(mt.diagnose(tape, w))


def carried_state(w):
    state = torch.ones(2)
    for _ in range(2):
        state = (state * w).tanh()
        state.square().sum().backward()


def carried_by_a_layer(w):
    gru, hidden = nn.GRU(2, 2), None
    for _ in range(2):
        out, hidden = gru(w.exp()[None], hidden)
        out.sum().backward()


def made_before_the_loop(w):
    scale = w.exp()
    for _ in range(2):
        (scale * w).sum().backward()


def written_in_place(w):
    harmless = w * 2
    harmless = harmless[:1].clone().relu_()
    h = w.sigmoid()
    h += harmless
    h.sum().backward()


def updated_too_early(w):
    critic = nn.Linear(2, 3)
    loss = critic(w.exp()[None]).square().sum()
    loss.backward(retain_graph=True)
    torch.optim.SGD(critic.parameters(), 0.1).step()
    loss.backward()


def same_loss(w):
    loss = w.exp().sum()
    loss.backward(retain_graph=True)
    loss.backward()
    loss.backward()


@pytest.mark.parametrize(
    ("program", "advice"),
    [
        (carried_state, "through state₂ = tanh("),
        (carried_by_a_layer, "went through gru("),
        (made_before_the_loop, "through scale = exp("),
        (same_loss, "Compute loss again"),
        (written_in_place, ": h += harmless"),
        (updated_too_early, "critic.weight was updated after"),
    ],
)
def test_a_pass_that_failed_names_its_culprit(program, advice):
    with pytest.raises(RuntimeError, match=r"second time|inplace"), mt.record() as tape:
        program(torch.ones(2, requires_grad=True))
    (finding,) = mt.diagnose(tape)
    assert finding.kind == "failed" and advice in " ".join(repr(finding).split())


def test_a_picture_of_truncated_steps_opens_the_one_with_gradients():
    cell, head, state = nn.RNNCell(3, 4), nn.Linear(4, 1), torch.zeros(2, 4)
    with mt.record() as tape:
        for _ in range(4):
            state = cell(torch.ones(2, 3), state.detach())
            loss = head(state).square().mean()
            loss.backward()
    texts = texts_of(mt.draw(tape, order=1).svg)
    assert "grad 1" in texts and "This is backward pass 4 of 4." in " ".join(texts)


def test_no_all_clear_for_a_pass_that_used_changed_numbers():
    w = torch.ones(2, requires_grad=True)
    with mt.record() as tape:
        loss = w.square().sum()
        w.data.mul_(3)
        loss.backward()
    findings = mt.diagnose(tape)
    for text in (repr(findings), findings._repr_html_()):
        assert "other gradients" in text and "No problems" not in text


def test_a_product_with_a_vector_under_autocast_has_its_gradient():
    w, v = torch.full((2, 3), 0.7, requires_grad=True), torch.tensor([0.1, 0.2, 0.3])
    with mt.record() as tape, torch.autocast("cpu"):
        y = torch.mv(w, v).sum()
    assert sum(path.value for path in mt.explain(y, w).paths) == pytest.approx(
        v.expand(2, 3).numpy()
    )
    assert not mt.diagnose(tape)
