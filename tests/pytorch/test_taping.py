"""What a tape shows of a PyTorch program, and that it leaves the program alone."""

import gc
import threading
import warnings
import weakref

import numpy as np
import pytest

import microtape as mt
from microtape.exercises import Exercise
from tests.helpers import run_isolated
from tests.render.reading import card, groups, lines, text_of, width

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from microtape.tracing.pytorch import notes  # noqa: E402
from tests.pytorch.twins import check_against_twin  # noqa: E402


def leaf(*values):
    return torch.tensor(*values, dtype=torch.float64, requires_grad=True)


def nodes(y, **options):
    return {node.name: node for node in mt.Graph.of(y, **options).nodes if node.name}


def titles(picture, *classes):
    return [lines(each)[0] for each in groups(picture, "card", *classes)]


def test_microtape_never_imports_pytorch():
    run_isolated("""
        import sys
        with mt.record() as tape:
            y = mt.tensor(1.0, requires_grad=True) * 2
        mt.diagnose(tape)
        assert "torch" not in sys.modules
    """)


def test_lanes_show_the_ops_of_each_rule():
    with mt.record() as tape:
        x = leaf(1.5)
        h = x**3
        h.retain_grad()
        y = 2 * torch.sin(h) + h.detach()
        y.backward()
    picture = mt.draw(tape, order=1, view="ops")
    assert card(picture, "h")[:3] == [
        "h = x³",
        "3.375",
        f"grad {2 * np.cos(3.375):.4g}".replace("-", "−"),
    ]
    assert "cos(h)" in text_of(picture) and "2 × v₁" in text_of(picture)
    assert nodes(tape)["h"].retained and len(tape) == 5
    assert "2 * torch.sin(h)" in repr(tape)
    second = nodes(tape, order=2)["∂²y/∂x²"].value
    assert second == pytest.approx(12 * 1.5 * np.cos(3.375) - 18 * 1.5**4 * np.sin(3.375))


def test_the_stepper_and_the_inspector_take_pytorch_tensors():
    with mt.record() as tape:
        x = leaf([1.0, 2.0])
        h = x.exp()
        y = (h * x).sum()
    assert "∂y/∂x" in text_of(mt.draw(tape, order=1, wrt=x, step=-1))
    inspector = mt.inspect(tape, order=1)
    inspector.selected = h
    assert inspector.selected == nodes(y)["h"].id
    assert "its ops" in text_of(mt.draw(tape, order=1, open=h))
    inspector.close()


def test_explain_lists_paths_and_cuts_and_checks_them():
    with mt.record() as tape:
        x = leaf(3.0)
        y = x**2 + 5 * x + 7 * x.detach()
        y.backward()
    explanation = mt.explain(y, x)  # the tape that saw `y` is used
    assert [path.value for path in explanation.paths] == [6, 5] and explanation.total == 11
    assert [path.value for path in explanation.cut_paths] == [7]
    assert "✓ Finite differences" in repr(explanation) and len(tape)


def test_a_tensor_that_only_lends_its_shape_is_on_no_path():
    x, mask = leaf([1.0, 2.0]), torch.ones(1)
    with mt.record() as tape:
        wide, same = torch.broadcast_tensors(mask.type_as(x), x)
        y = (mask.to(x).expand_as(x).view_as(x) * wide * same).sum()
    explanation = mt.explain(tape, x)
    assert (explanation.count, explanation.cut_paths) == (1, []) and y.item() == 3


def test_a_wrong_function_is_caught_and_random_masks_are_not_blamed():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return g * 2 * ctx.saved_tensors[0] ** 2

    x = torch.full((20,), 2.0, requires_grad=True)
    with mt.record() as tape:
        wrong, noisy = Cube.apply(x).sum(), nn.functional.dropout(x).square().sum()
    assert "Check the rule of Cube with torch.autograd.gradcheck" in " ".join(
        repr(mt.explain(wrong, x)).split()
    )
    assert "✓" in repr(mt.explain(noisy, x)) and len(tape) == 5


def test_names_of_several_results_and_of_items():
    def program(lstm, data, shape):
        states, (h, c) = lstm(data.view(shape))
        best = states.max(0).values
        low, high = best.chunk(2, dim=1)
        total = sum(low * high)
        for row in h[0] * c[0]:
            total = total + row.sum()
        return total.sum()

    arguments = iter([torch.randn(12)])  # which no variable holds
    with mt.record() as tape:
        program(nn.LSTM(2, 4), next(arguments), (3, 2, 2))
    shapes = {name: node.value.shape for name, node in nodes(tape).items()}
    wanted = {"states": (3, 2, 4), "best": (2, 4), "low": (2, 2), "high": (2, 2), "data": (12,)}
    assert shapes.items() >= (wanted | {"row₁": (4,), "row": (4,), "h": (1, 2, 4)}).items()
    assert not any("[" in name or name == "shape" for name in shapes)


def test_a_training_loop_shows_its_last_step_as_it_was():
    model, data = nn.Linear(2, 1), torch.randn(4, 2)
    optimizer = torch.optim.Adam(model.parameters())
    with mt.record() as tape:
        for _ in range(3):
            optimizer.zero_grad()
            before = model.weight.detach().clone()
            loss = model(data).square().mean()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 100)
            optimizer.step()
    gradient = model.weight.grad.clone()
    optimizer.step()
    optimizer.zero_grad()
    shown = nodes(loss, order=1)
    np.testing.assert_array_equal(shown["model.weight"].value, before)
    np.testing.assert_allclose(shown["∂loss/∂model.weight"].value, gradient, 1e-6)
    assert {node.op for node in mt.Graph.of(tape).nodes} == {None, "linear", "square", "mean"}
    assert "from before the weights were updated" in text_of(mt.draw(tape, order=1))


def test_foreign_models_fit_one_screen_in_their_own_words():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 6)
    lstm, tokens = nn.LSTM(16, 8, batch_first=True), torch.randn(2, 5, 16)
    with mt.record() as tape:
        features = encoder(tokens)
        features.retain_grad()
        states, _ = lstm(features)
        loss = states.square().mean()
        loss.backward()
    picture = mt.draw(tape, order=1)
    assert (
        titles(picture)[:4] == ["tokens", "encoder × 6", "states", "loss"]
        and width(picture) <= 1000
    )
    assert titles(picture, "retained") == ["encoder × 6"]
    opened = titles(mt.draw(tape, order=1, open="encoder.2"))
    assert opened[-4:] == ["_sa_block", "norm1", "_ff_block", "norm2"]


def test_inference_takes_the_same_fused_path():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    for block in (torch.no_grad, torch.inference_mode):
        with block(), warnings.catch_warnings(action="ignore"):  # of nested tensors
            plain = model(x, src_key_padding_mask=padding)
            with mt.record() as tape:
                recorded = model(x, src_key_padding_mask=padding)
            assert torch.equal(plain, recorded) and not plain[1, 3:].any()
            assert "no_grad" in text_of(mt.draw(tape, view="overview"))


@pytest.mark.parametrize("has_tape", [True, False])
def test_looking_changes_nothing(has_tape):
    calls, model = [], nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Tanh())
    model[0].weight.register_hook(calls.append)
    model[0].register_forward_hook(lambda *_: calls.append("forward"))
    x = torch.randn(5, 3, requires_grad=True)
    with mt.record() if has_tape else torch.enable_grad() as tape:
        h = checkpoint(model, model(x), use_reentrant=True)
        h = model(checkpoint(model, h, use_reentrant=False))
        h.retain_grad()
        h.register_hook(calls.append)
        h.grad_fn.register_hook(lambda *_: calls.append("node"))
        loss = h.square().sum()
    calls.clear()
    dice, mean = torch.get_rng_state(), model[1].running_mean.clone()
    shown = tape if has_tape else loss
    assert "unknown" in text_of(mt.draw(shown, order=1, view="overview"))
    mt.diagnose(shown), mt.explain(shown, h), mt.Graph.of(shown, 2, h)
    assert not calls and torch.equal(dice, torch.get_rng_state())
    assert torch.equal(mean, model[1].running_mean)
    assert all(tensor.grad is None for tensor in (x, h, *model.parameters()))
    loss.backward()
    assert torch.equal(h.grad, 2 * h)


def test_a_bare_tensor_says_what_a_tape_would_add():
    x = leaf(0.5)
    h = torch.sin(3 * x)
    y = 1 + h * h
    picture = mt.draw(y, order=1, view="ops")
    assert text_of(picture).count("mt.record()") == 1
    assert card(picture, "y")[:2] == ["y = v₂ + …", f"{1 + np.sin(1.5) ** 2:.4g}"]
    assert nodes(y, order=2)["∂²y/∂x²"].value == pytest.approx(18 * np.cos(3))
    assert mt.explain(y, x).total == pytest.approx(3 * np.sin(3))
    y.backward()
    spent = nodes(y, order=1)
    assert spent["∂y/∂x"].value is None and spent["x"].grad == pytest.approx(3 * np.sin(3))


def test_a_bare_graph_is_grouped_by_whose_weights_it_reads():
    shared = nn.Tanh()
    model = nn.Sequential(nn.Linear(4, 3), shared, nn.Linear(3, 2), shared, nn.Linear(2, 1))
    loss = model(torch.randn(5, 4)).square().mean()
    picture = mt.draw(loss, order=1, view="overview")
    assert titles(picture) == ["model.0", "tanh", "model.2", "tanh", "model.4", "loss"]
    gradients = torch.autograd.grad(loss, list(model[0].parameters()))
    size = torch.cat([each.ravel() for each in gradients]).square().mean().sqrt().item()
    assert float(lines(groups(picture, "card")[0])[-1].split()[-1]) == pytest.approx(size, rel=0.06)


def test_a_bare_graph_keeps_the_order_in_which_its_ops_ran():
    x, w = leaf([[1.0]]), leaf([[2.0]])
    y = (x * 3).sin() @ w.t()
    assert [node.op for node in mt.Graph.of(y).nodes if node.op] == [
        *("multiply", "sin", "transpose", "matmul")
    ]


def test_history_from_before_the_block_is_read_from_its_graph():
    x = leaf(2.0)
    h = x**3
    with mt.record() as tape:
        y = h.sin()
    assert nodes(tape, order=1)["∂y/∂x"].value == pytest.approx(12 * np.cos(8))
    assert "outside its block" in text_of(mt.draw(y))


def test_a_model_with_no_numbers_is_still_drawn():
    with mt.record() as tape:
        layer = nn.Linear(3, 2, device="meta")
        scores = layer(torch.ones(4, 3, device="meta"))
    assert nodes(tape)["scores"].value is None and scores.is_meta
    assert "4×2" in text_of(mt.draw(tape, order=1))


def test_the_picture_warns_if_the_real_pass_gave_other_gradients():
    with mt.record() as tape:
        x = leaf([1.0, 2.0])
        h = x.exp()
        loss = h.sum()
        h.data.zero_()  # which exp has saved
        loss.backward()
    assert not x.grad.any() and "gave other gradients" in text_of(mt.draw(tape, order=1))


def test_past_the_limit_of_memory_the_cards_keep_their_numbers(monkeypatch):
    def program():
        blocks = [nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Tanh()) for _ in range(3)]
        features = [torch.randn(4, 8, requires_grad=True)]
        for block in blocks:
            features.append(block(features[-1]))
        return (features[-1] * 2).sum(), [features[0], *blocks[1].parameters()]

    monkeypatch.setattr(notes, "SMALL", 8)
    monkeypatch.setattr(notes, "MAX_BYTES", 0)
    tape, _, _ = check_against_twin(program, gaps={"room"})
    graph = mt.Graph.of(tape, order=1).nodes
    assert {node.op for node in graph if node.value is None} >= {"linear", "dropout", "dropout′"}
    assert all(node.value is not None for node in graph if node.op == "tanh")
    assert "limit of memory" in text_of(mt.draw(tape, order=1))


def test_a_failure_is_drawn_and_the_error_goes_on():
    layer, data = nn.Linear(3, 2), torch.ones(4, 5)
    with pytest.raises(RuntimeError, match="cannot be multiplied"), mt.record() as tape:
        layer(data.tanh())
    (finding,) = mt.diagnose(tape)
    assert (finding.kind, finding.node.op) == ("failed", "linear")
    assert finding.source.text == "layer(data.tanh())" and "(4, 5)" in text_of(mt.draw(tape))
    with pytest.raises(KeyError), mt.record() as tape:
        layer(torch.ones(3)), {}["loss"]
    assert [finding.kind for finding in mt.diagnose(tape)] == ["failed"]


def test_an_interrupt_inside_a_module_leaves_nothing_open():
    class Stopped(nn.Module):
        def forward(self, x):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), mt.record():
        nn.Sequential(Stopped())(torch.ones(1))
    assert mt._engine.current_mode().scope is None


def test_tapes_nest_and_keep_to_their_thread():
    x, layer = leaf([1.0]), nn.Tanh()
    with mt.record() as outer:
        h = layer(x)
        with mt.record() as inner:
            y = layer(h)
            thread = threading.Thread(target=lambda: layer(x))
            thread.start()
            thread.join()
            assert mt.draw(y, order=1).svg
        y.backward()
    assert (len(outer), len(inner)) == (2, 1)
    assert nodes(outer, order=1)["∂y/∂x"].value == pytest.approx(x.grad.numpy())


def test_a_dropped_tape_holds_nothing():
    layer = nn.Linear(2, 2)

    def looked_at():
        with mt.record() as tape:
            loss = layer(torch.ones(2)).sum()
        mt.draw(tape, order=1)
        return loss, weakref.ref(tape._foreign.events[0].numbers)

    loss, copy = looked_at()
    gc.collect()
    assert copy() is None and "mt.record()" in text_of(mt.draw(loss))


def test_transforms_run_as_usual():
    x = leaf([1.0, 2.0])
    with mt.record() as tape:
        slopes = torch.func.vmap(torch.func.grad(torch.sin))(x)
        y = slopes.sum()
    np.testing.assert_allclose(nodes(tape, order=1)["∂y/∂x"].value, -np.sin([1, 2]))
    assert y.item() == pytest.approx(np.cos([1, 2]).sum())


def test_mistaken_arguments():
    x, ours = leaf(1.0), mt.tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match="partly PyTorch's"):
        mt.draw([x * 2, ours * 2])
    for y, wrt in ((x * 2, ours), (ours * 2, x), (x * 2, leaf(1.0))):
        with pytest.raises(ValueError, match="not in this graph"):
            mt.draw(y, order=1, wrt=wrt)
    with pytest.raises(ValueError, match="needs microtape's own tensors"):
        mt.draw(x * 2, order=1, mode="forward")
    with pytest.raises(ValueError, match="does not require grad"):
        mt.explain(x * 2, torch.ones(2))


def test_an_exercise_takes_pytorch_tensors():
    x = leaf([1.0, 2.0])
    assert Exercise([2, 4]).check(2 * x) and Exercise(2 * x).check([x[1], 4])
    assert Exercise({"a": 1.5}).check({"a": torch.tensor(1.5, dtype=torch.bfloat16)})
    assert "sign is wrong" in repr(Exercise([2, 4]).check(-2 * x))
    assert "shape (2, 1)" in repr(Exercise([2, 4]).check(2 * x[:, None]))


def test_pytorch_warns_on_a_tape_as_it_does_without():
    with pytest.warns(UserWarning, match="Implicit dimension") as plain:
        torch.nn.functional.softmax(torch.ones(3, requires_grad=True))
    with pytest.warns(UserWarning, match="Implicit dimension") as recorded, mt.record():
        torch.nn.functional.softmax(torch.ones(3, requires_grad=True))
    assert [str(each.message) for each in recorded] == [str(each.message) for each in plain]
