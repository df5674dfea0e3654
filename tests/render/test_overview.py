"""The overview: every program on one screen, in its own words, with its highlights."""

import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import microtape as mt
from microtape import functional, nn
from microtape.render.overview.figures import CELLS, sample_of
from tests import gallery
from tests.audit.geometry import audit_geometry, box_of, overlap, text_boxes
from tests.helpers import leaf
from tests.programs import chain, lanes_example, random_program, tangled_program
from tests.render.reading import groups, lines, text_of


def drawn(program, **options):
    mt.manual_seed(0)
    return mt.draw(program(), order=3 if program is gallery.ladder else 1, **options)


def cards(picture, *classes):
    """The lines of each card, by its title."""
    return {lines(card)[0]: lines(card)[1:] for card in groups(picture, "card", *classes)}


def titles(picture, *classes):
    return [lines(card)[0] for card in groups(picture, "card", *classes)]


def size_of(picture):
    root = ElementTree.fromstring(picture.svg.encode())
    return float(root.get("width")), float(root.get("height"))


def assert_reads(picture, height=640):
    root = ElementTree.fromstring(picture.svg.encode())
    assert size_of(picture)[0] <= 1000 and size_of(picture)[1] <= height
    boxes, sizes = zip(*text_boxes(root), strict=True)
    assert min(sizes) >= 11
    audit_geometry(root)
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    assert all(box[0] >= 0 and box[2] <= size_of(picture)[0] for box in boxes)


@pytest.mark.parametrize("program", gallery.PROGRAMS)
def test_a_program_fits_one_screen_in_its_own_words_and_keeps_its_highlights(program):
    mt.manual_seed(0)
    result, order = program(), 3 if program is gallery.ladder else 1
    picture, nodes = mt.draw(result, order, view="overview"), mt.Graph.of(result, order).nodes
    assert_reads(picture)
    assert_reads(mt.draw(result, order))
    assert not re.search("[vgpc][₀-₉]", " ".join(titles(picture)))
    assert all(int(card.get("data-id")) < len(nodes) for card in groups(picture, "card"))
    assert any(node.retained for node in nodes) == bool(groups(picture, "card", "retained"))
    if any(node.detached for node in nodes):
        assert len(groups(picture, "card", "detached")) == len(groups(picture, "edge", "cut")) == 1


def test_every_arrow_meets_a_card_even_where_many_crowd_its_side():
    S, K, r, sigma, T = leaf(100.0), leaf(95.0), leaf(0.05), leaf(0.2), leaf(0.5)
    d1 = (mt.log(S / K) + (r + sigma**2 / 2) * T) / (sigma * mt.sqrt(T))
    d2 = d1 - sigma * mt.sqrt(T)
    discount, gain, risk = mt.exp(-r * T), mt.sigmoid(d1), mt.sigmoid(d2)
    price = S * gain - K * discount * risk
    crowded = mt.draw(price, 1, view="overview")
    for picture in [crowded, *(drawn(each, view="overview") for each in gallery.PROGRAMS)]:
        boxes = [box_of(box) for box in groups(picture, "card") + groups(picture, "stand-in")]
        for edge in groups(picture, "edge"):
            for path in edge.iterfind("{*}path"):  # a line's start, then its head's tip
                x, y = map(float, re.findall(r"[\d.]+", path.get("d"))[:2])
                # A call's card has a sheet behind it, which its arrows leave from.
                assert any(a - 3 < x < c + 12 and b - 2 < y < d + 2 for a, b, c, d in boxes)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_fits_one_screen(seed):
    assert_reads(mt.draw(tangled_program(seed, 30)[0], order=1, view="overview"))
    assert_reads(mt.draw(random_program(seed, 80)[0], order=1, view="overview"))


def test_a_long_script_without_source_text_is_drawn_in_stretches():
    steps = "".join(f"a{i + 1} = mt.sin(a{i}) + a{max(i - 3, 0)}\n" for i in range(80))
    scope = {"mt": mt, "a0": leaf(np.ones(20))}
    exec(steps, scope)
    picture = mt.draw(scope["a80"], order=1)
    assert_reads(picture)
    assert re.fullmatch(r"\d+ ops", titles(picture)[1])


def test_a_card_has_the_gradients_that_backward_gives():
    first, second, x = nn.Linear(3, 12), nn.Linear(12, 1), mt.randn(9, 3)
    hidden = mt.tanh(first(x))
    hidden.retain_grad()
    loss = (second(hidden) ** 2).mean()
    loss.backward()

    def size(*tensors):
        numbers = np.concatenate([tensor.grad.numpy().ravel() for tensor in tensors])
        return pytest.approx(np.sqrt(np.mean(numbers**2)), rel=0.06)

    _, shape, value, _, gradient, weights, star = cards(mt.draw(loss, 1, view="overview"))["hidden"]
    assert (shape, star) == ("9×12", "★ retained")
    assert float(value.split()[-1]) == pytest.approx(np.mean(hidden.numpy() ** 2) ** 0.5, rel=0.06)
    assert float(gradient.split()[-1]) == size(hidden)
    assert float(weights.split()[-1]) == size(*first.parameters())
    assert cards(mt.draw(loss, 0, view="overview"))["hidden"] == [
        "tanh(first(x))",
        "9×12",
        value,
        star,
    ]


def test_arrows_are_wider_for_larger_gradients_and_absent_for_none():
    small, large, data = leaf(np.ones(9)), leaf(np.ones(9)), mt.ones(9)
    total = (0.001 * small + large * data).sum()
    picture = mt.draw(total, order=1, view="overview")
    names = {card.get("data-id"): lines(card)[0] for card in groups(picture, "card")}
    widths = {
        names[edge.get("data-from")]: float(edge[0].get("stroke-width"))
        for edge in groups(picture, "edge", "returning")
    }
    assert widths.keys() == {"small", "large"} and widths["small"] < widths["large"] / 2


def test_samples_are_side_by_side_though_their_loss_is_a_running_total():
    picture = drawn(gallery.scalar_network)
    assert titles(picture, "side-by-side") == ["point × 40"] and not titles(picture, "series")
    assert titles(picture)[1:5] == ["Layer", "Layer", "Layer", "hinge"]


def test_the_bars_of_a_series_follow_its_gradient():
    h = leaf(1.0)
    for _ in range(5):
        h = 0.1 * h
    (card,) = groups(mt.draw(h, order=1, view="overview"), "card", "series")
    assert {"rms from 0.1 to 1e−5", "grad rms from 0.0001 to 1"} <= set(lines(card))
    heights = [float(bar.get("height")) for bar in card.iterfind(".//{*}rect[@class='bar']")]
    steps = np.diff(np.reshape(heights, (2, 5)))  # of the values, and of their gradients
    np.testing.assert_allclose(steps, [[-4.25] * 4, [4.25] * 4], atol=0.11)


def test_each_line_by_hand_is_a_starred_card():
    picture = drawn(gallery.by_hand)
    starred = ["raw", "centre", "centred", "spread", "hidden", "scores", "weights", "chances"]
    assert titles(picture, "retained") == starred
    assert cards(picture)["centred"][0] == "raw − centre"


def test_an_opened_block_shows_its_residual_paths():
    assert titles(drawn(gallery.transformer)) == ["embed", "blocks × 6", "head", "loss"]
    picture = drawn(gallery.transformer, open="blocks.2")
    assert_reads(picture, height=700)
    assert titles(picture)[4:] == [
        "x",
        "ln1",
        "qkv",
        "q, k, v",
        "att",
        "proj",
        "+",
        "ln2",
        "mlp",
        "+",
    ]
    assert titles(picture, "retained") == ["blocks × 6", "att"]


def test_the_past_is_one_ghost():
    picture = drawn(gallery.truncated_recurrence)
    assert titles(picture, "detached") == ["state"]
    assert titles(picture, "series") == ["state × 12"]


def test_a_cut_in_every_turn_does_not_break_up_the_loop():
    value, loss = nn.Linear(3, 1), 0
    for state, after in mt.randn(10, 2, 3):
        loss = loss + (value(state) - value(after).detach()) ** 2
    picture = mt.draw(loss, view="overview", open=[])
    (title,) = titles(picture, "side-by-side")
    assert title.endswith("× 10") and groups(picture, "edge", "cut")


def test_a_penalty_passes_back_in_the_next_colour():
    picture = drawn(gallery.critic)
    assert titles(picture, "detached") == ["fake"]
    assert "first derivative" in cards(picture, "order-1", "retained")["g"]
    names = {card.get("data-id"): lines(card)[:2] for card in groups(picture, "card")}
    (edge,) = groups(picture, "edge", "order-2")
    assert (names[edge.get("data-from")], names[edge.get("data-to")][0]) == (["D", "D(mix)"], "g")


def test_gradients_that_a_program_uses_have_their_names_and_orders():
    picture = drawn(gallery.physics)
    first, second = cards(picture, "order-1"), cards(picture, "order-2")
    assert {name: text[0] for name, text in first.items()} == {"u_t": "∂u/∂t", "u_x": "∂u/∂x"}
    assert {name: text[0] for name, text in second.items()} == {"u_xx": "∂²u/∂x²"}
    others = ("weights", "support", "query", "predict")
    order = [title for title in titles(drawn(gallery.meta_learning)) if title not in others]
    assert order == ["inner", "slopes", "adapted", "outer"]


def test_a_no_grad_history_is_one_ghost():
    picture = drawn(gallery.target_network)
    assert "cut off by no_grad" in cards(picture, "detached")["target"]
    assert "detach" not in text_of(picture)


def test_a_solver_opens_into_four_calls_and_every_arrow_goes_forward():
    picture = drawn(gallery.solver, open="step.7")
    calls = [text[0] for name, text in cards(picture).items() if re.fullmatch(r"k\d", name)]
    assert [call.partition("(")[0] for call in calls] == ["slope"] * 4
    assert titles(picture, "series") == ["step × 200"]
    assert all(int(e.get("data-from")) < int(e.get("data-to")) for e in groups(picture, "edge"))


def test_arrays_and_changed_weights_are_named():
    shown = cards(drawn(gallery.regression, view="overview"))
    assert (shown["prediction"][0], shown["X"][0]) == ("X @ w + b", "input")
    assert "update" in shown["w"][-1]


def test_the_variable_of_a_statement_names_only_its_result():
    w = leaf([1.0, 2.0])
    force = -functional.grad(lambda x: (w * x * x).sum())(mt.tensor([0.3, 0.4]))
    assert titles(mt.draw(force, view="overview")).count("force") == 1


def test_a_ladder_has_a_rung_for_each_order():
    picture = drawn(gallery.ladder)
    assert titles(picture) == ["f", "∂f/∂x", "∂²f/∂x²", "∂³f/∂x³"]
    opened = drawn(gallery.ladder, open="order 2")
    assert [lines(lane)[0][:-2] for lane in groups(opened, "lane")] == ["Second derivative"]


def test_a_function_that_may_branch_gets_no_curve():
    def smooth(x):
        return x**3

    def bent(x):
        return x**3 if x > 0 else -x

    curves = [groups(mt.draw(f(leaf(1.0)), 2, view="overview"), "curve") for f in (smooth, bent)]
    assert list(map(len, curves)) == [3, 0]


def test_the_overview_says_what_its_gradients_start_from():
    y = leaf(np.ones(20)) * 2
    assert "that array's sum" in text_of(mt.draw(y, order=1, view="overview"))


def test_auto_is_the_lanes_where_they_fit():
    loss, *_ = lanes_example()
    assert mt.draw(loss, 1).svg == mt.draw(loss, 1, view="ops").svg
    y = chain(40)
    assert mt.draw(y, 1).svg == mt.draw(y, 1, view="overview").svg


def test_all_lanes_of_a_picture_run_along_one_axis():
    for length in (1, 3, 5, 8):
        h = leaf(0.5)
        for _ in range(length):
            h = mt.sigmoid(h)
        headings = "".join(lines(lane)[0] for lane in groups(mt.draw(h, 1, view="ops"), "lane"))
        assert set(headings) & set("←→↑↓") in ({"←", "→"}, {"↑", "↓"})


@pytest.mark.parametrize("path", ["blocks.3.mlp.0", "blocks[3].mlp[0]", "Model.blocks.3.mlp.0"])
def test_a_card_opens_down_to_its_own_ops(path):
    picture = drawn(gallery.transformer, open=path)
    paths = [group.get("data-path") for group in groups(picture, "opened")]
    assert paths == ["blocks.3", "blocks.3.mlp", "blocks.3.mlp.0"]
    assert "linear(" in text_of(picture) and "blocks.3.mlp.0.weight" in text_of(picture)


def test_a_tensor_opens_its_card():
    first, second = nn.Linear(3, 4), nn.Linear(4, 1)
    hidden = mt.relu(first(np.ones((2, 3))))
    picture = mt.draw(second(hidden).sum(), open=[hidden])
    assert titles(picture, "open") == ["hidden"]
    assert any(lines(node)[0].startswith("hidden") for node in groups(picture, "node"))


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"open": "block"}, ValueError, "Did you mean 'blocks'.*'embed', 'blocks', 'head'"),
        ({"open": "blocks.6"}, ValueError, "has 6, counted from 0"),
        ({"open": leaf(1.0)}, ValueError, "not in this graph"),
        ({"open": 2.5}, TypeError, "path.*or.*tensor"),
        ({"open": "blocks", "view": "ops"}, ValueError, "no cards"),
        ({"view": "cards"}, ValueError, '"auto", "overview" or "ops"'),
    ],
)
def test_bad_options_are_refused(options, kind, words):
    with pytest.raises(kind, match=words):
        drawn(gallery.transformer, **options)


def test_names_stay_text():
    name = '</text><b/"$x$">&'
    with mt.scope(name):
        y = mt.sin(mt.cos(leaf(np.ones(9), name=name)))
    picture = mt.draw({name: y * 2}, order=1, view="overview")
    assert titles(picture) == [name] * 3 and "<b/" not in picture.svg


def test_a_few_numbers_keep_their_own_names_values_and_gradients():
    def neuron():
        x1, x2, w1, w2, b = (mt.tensor(v, requires_grad=True) for v in (2.0, 0.5, -3.0, 1.0, 7.0))
        return x1 * w1 + x2 * w2 + b

    shown = cards(mt.draw(neuron(), order=1, view="overview"), "leaf")
    assert shown["x1"] == ["2", "grad −3"]
    assert shown["w2"] == ["1", "grad 0.5"]
    assert shown["b"] == ["7", "grad 1"]


def test_a_pass_that_goes_back_through_a_gradient_is_of_the_next_order():
    w, v = leaf([1.0, 2.0]), mt.tensor([1.0, -1.0])
    slope = mt.grad((w**4).sum(), w, create_graph=True)
    product = mt.grad((slope * v).sum(), w, create_graph=True)
    picture = mt.draw((product * v).sum(), order=1, view="overview")
    assert titles(picture, "order-1") == ["slope"]
    assert "[12, −48]" in cards(picture, "order-2")["product"]  # 12 w² v
    assert "third derivative" in text_of(picture)


def test_results_of_different_shapes_each_have_their_own_gradient():
    def split(x):
        return x[:2] * 1, x[2:] * 1

    x = leaf(np.ones(12))
    head, tail = split(x)
    with mt.scope("score"):
        total = 3 * head.sum() + 5 * tail.sum()
    shown = cards(mt.draw([total, x + 1, x + 2], order=1, view="overview"))["head, tail"]
    assert shown[-2:] == ["head 2 values, rms 1, grad rms 3", "tail 10 values, rms 1, grad rms 5"]


def test_a_loop_with_two_results_is_named_for_neither():
    w, firsts, seconds = leaf(2.0), [], []
    for size in np.arange(1.0, 6.0)[:]:
        firsts.append(w * size)
        seconds.append(mt.sin(w * 0))
    picture = mt.draw(mt.stack(firsts).sum() + mt.stack(seconds).sum(), 1, view="overview")
    ((title, text),) = cards(picture, "side-by-side").items()
    assert "seconds" not in title
    assert "grad rms 1" in text


def test_a_result_written_into_the_call_does_not_take_the_pictures_name():
    x = leaf(np.ones(3))
    picture = mt.draw(mt.sum(x * x), view="overview")
    assert titles(picture) == ["x", "y"]


def test_slices_of_data_that_a_function_is_given_have_a_card():
    weights, xs, h = leaf(np.eye(3)), mt.randn(10, 2, 3), mt.zeros((2, 3))

    def step(h, x):
        return mt.tanh(h @ weights + x)

    for t in range(10):
        h = step(h, xs[t])
    assert cards(mt.draw(h.sum(), view="overview"))["xs"][:2] == ["input", "10 arrays, each 2×3"]


def test_the_count_of_a_repeated_value_cannot_pass_for_a_factor():
    y = leaf(0.3)
    for _ in range(25):
        y = 3.2 * y * (1 - y)
    assert "25 repeats in a chain" in cards(mt.draw(y, view="overview"))["y × 25"]


class Skip(nn.Module):
    def __init__(self):
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        gate = mt.tanh(self.fc(x))
        return self.fc(gate * x)


def test_an_op_on_a_sequentials_argument_stays_outside_it():
    stem, blocks, x = nn.Linear(4, 4), nn.Sequential(Skip(), Skip(), Skip()), mt.randn(5, 4)
    h = blocks(mt.relu(stem(x)))
    picture = mt.draw(h.sum(), view="overview", open="blocks.0")
    assert titles(picture)[:4] == ["x", "stem", "relu(stem(x))", "blocks × 3"]
    assert "h" not in titles(picture)


def test_an_argument_does_not_take_the_name_of_the_calls_result():
    head, w = Skip(), leaf(np.ones((5, 4)))
    out = head(mt.sin(w) * 2)
    assert titles(mt.draw(out.sum(), view="overview")) == ["w", "multiply", "gate", "out", "y"]


def test_a_lone_model_is_open_from_the_start():
    model, x = Skip(), mt.randn(5, 4)
    out = model(x)
    error, size = ((out - x) ** 2).mean(), abs(out).mean()
    assert "gate" in titles(mt.draw(error + size, view="overview"))


def test_the_bars_leave_out_a_last_turn_that_hands_nothing_on():
    h, loss = leaf(1.0), 0
    for _ in range(6):
        loss = loss + h
        h = h * 1.0
    picture = mt.draw(loss / 100, order=1, view="overview", open=[])
    assert (
        "grad rms from 0.05 to 0.01 in the first 5" in cards(picture)["h × 6"]
    )  # the later terms that each h reaches


def test_the_bars_of_stacked_cells_are_of_the_states_that_they_hand_on():
    lower, upper, h1, h2, states = nn.GRUCell(5, 8), nn.GRUCell(8, 8), None, None, []
    for x in mt.randn(6, 2, 5):
        h1 = lower(x, h1)
        h2 = upper(h1, h2)
        states.append((h1, h2))
    loss = h2.sum()
    picture = mt.draw(loss, order=1, view="overview", open=[])
    slopes = (mt.stack(mt.grad(loss, turn, retain_graph=True)) for turn in states[::5])
    first, last = (np.sqrt(np.mean(slope.numpy() ** 2)) for slope in slopes)
    assert f"grad rms from {first:.2g} to {last:.2g}" in text_of(picture)


def test_a_few_too_many_lines_lose_their_inputs_cards_before_they_merge():
    C, W, U, gain = leaf(np.eye(9)), leaf(np.eye(9)), leaf(np.eye(9)), leaf(np.ones(9))
    tokens, targets = np.arange(9), np.arange(9)
    emb = C[tokens]
    joined = emb.reshape(9, -1)
    raw = joined @ W
    centre = raw.mean(0, keepdims=True)
    spread = raw.std(0, keepdims=True)
    normal = gain * (raw - centre) / spread
    h = mt.tanh(normal)
    h.retain_grad()
    logits = h @ U
    loss = mt.cross_entropy(logits, targets)
    for weight in (C, W, U, gain):
        weight.data *= 2
    names = {"emb", "joined", "raw", "centre", "spread", "normal", "h", "logits", "loss"}
    assert names <= set(titles(mt.draw(loss, order=1)))


def test_a_last_turn_that_takes_another_branch_has_its_bar():
    h = leaf(1.0)
    for i in range(5):
        h = h * 2
        if i < 4:
            h = h * 1.0
    assert (
        "grad rms from 48 to 3" in cards(mt.draw(3 * h, order=1, view="overview", open=[]))["h × 5"]
    )


def test_what_a_call_makes_of_a_no_grad_value_is_not_among_its_inputs():
    def scaled(a, b):
        return a / mt.linalg.norm(b, axis=0) * b

    x = leaf(np.ones((6, 4)))
    with mt.no_grad():
        target = x * 2
    picture = mt.draw(scaled(x + 1, target).sum() * (x + 2).sum(), view="overview", open=[])
    assert titles(picture, "detached") == ["target"]


def test_a_cut_stays_in_sight_among_many_inputs():
    leaves, targets = [leaf(np.ones(3)) for _ in range(2)], {}
    with mt.no_grad():
        for name in "abcdefghijkl":
            targets[name] = (leaves[0] * 2).copy()
            targets[name].name = name
    total = mt.stack([*leaves, *targets.values()]).sum()
    assert titles(mt.draw(total, view="overview"), "detached")


def test_no_wire_runs_behind_an_oval():
    pushes, angle, speed, loss = leaf(np.zeros(12)), leaf(0.5), leaf(0.0), 0
    for t in range(12):
        speed = speed + 0.1 * (pushes[t] - mt.sin(angle))
        angle = angle + 0.1 * speed
        loss = loss + angle**2 + 0.01 * pushes[t] ** 2
    picture = mt.draw(loss, order=1, view="overview")
    ovals = [box_of(card) for card in groups(picture, "round")]
    assert len(ovals) > 2
    for edge in groups(picture, "edge"):
        points = np.array(re.findall(r"[\d.]+", edge.find("{*}path").get("d")), float)
        spots = np.linspace(points[:-2], points[2:], 20).reshape(-1, 2)
        for left, top, right, bottom in ovals:
            assert not (abs(spots - ((left + right) / 2, (top + bottom) / 2)) < 7).all(1).any()


def test_a_gradient_that_goes_round_a_card_reaches_its_oval():
    x = leaf(np.ones(8))
    for _ in range(5):
        step = mt.tanh(x)
        x = x * step
    picture = mt.draw(x.sum(), order=1, view="overview", open="x.1")
    (oval,) = groups(picture, "round")
    left, top, right, bottom = box_of(oval)
    arriving = [
        a for a in groups(picture, "returning") if a.get("data-from") == oval.get("data-id")
    ]
    assert len(arriving) == 2
    for arrow in arriving:
        tip = np.array(re.findall(r"[\d.]+", arrow.find("{*}path").get("d"))[-2:], float)
        head = 12
        assert np.hypot(*tip - ((left + right) / 2, (top + bottom) / 2)) < (bottom - top) / 2 + head


def test_a_value_that_is_also_used_detached_shows_its_cut():
    logp = mt.log_softmax(leaf(np.ones(8)))
    ratio = mt.exp(logp - logp.detach())
    assert "✂ stops a gradient inside" in cards(mt.draw(ratio.sum(), 1, view="overview"))["ratio"]


def test_data_cards_are_the_arrays_that_the_program_was_given():
    links, x, w = mt.rand(6, 6), mt.randn(6, 6), leaf(np.eye(6))
    labels, u = np.arange(6), mt.randn(6, 6)
    for _ in range(5):
        lap = mt.roll(u, 1) - u  # a constant in the first turn only
        u = u + lap @ w
    scores = links @ x @ u
    loss = mt.cross_entropy(scores, labels) + mt.cross_entropy(scores.T, labels)
    shown = cards(mt.draw(loss, view="overview", open=[]))
    assert {title for title in shown if shown[title][:1] == ["input"]} == {
        "u",
        "lap",
        "labels",
    }
    assert "2 arrays" not in shown["labels"]


def test_the_key_explains_cells_that_are_not_finite():
    scores = mt.where(np.tri(5, dtype=bool), leaf(np.ones((5, 5))), -np.inf)
    assert "∞ or NaN" in text_of(mt.draw(mt.softmax(scores, -1).sum(), view="overview"))


def test_two_opened_cards_of_one_structure_each_have_room_for_their_numbers():
    a = mt.exp(leaf(1.0)) * mt.eye(1)
    b = mt.exp(leaf(1.0)) * mt.eye(2)
    assert_reads(mt.draw(a.sum() + b.sum(), view="overview", open=["a", "b"]), height=2000)


@pytest.mark.parametrize("program", [gallery.critic, gallery.physics, gallery.unrolled_descent])
def test_a_card_steps_back_before_those_that_it_sends_to(program):
    inspector = mt.inspect(program(), view="overview", open=[])
    order = {step["target"]: step["number"] for step in inspector._scene["steps"] if step["order"]}
    arrows = groups(inspector._still(), "returning")
    pairs = [(f"{a.get('data-to')}@0", f"{a.get('data-from')}@0") for a in arrows]
    pairs = [pair for pair in pairs if order.keys() >= set(pair)]
    assert pairs and all(order[sender] < order[receiver] for sender, receiver in pairs)


def test_a_rung_that_is_not_finite_is_marked():
    f = leaf(0.0) ** 1.5  # its second derivative is 0.75 / √x
    picture = mt.draw(f, order=2, view="overview")
    assert titles(picture, "not-finite") == titles(picture)[2:] != []


def shown(result, **options):
    return text_of(mt.draw(result, order=1, view="overview", open=[], **options))


def test_a_repeat_names_all_that_repeats():
    h = mt.randn(3, 4)
    for layer in [kind for _ in range(6) for kind in (nn.Linear(4, 4), nn.Tanh())]:
        h = layer(h)
    assert "(Linear → Tanh) × 6" in shown(h.sum())


def test_a_gradient_that_was_not_asked_for_is_not_zero():
    layers = [layer for _ in range(8) for layer in (nn.Linear(16, 16), nn.Tanh())]
    loss = (nn.Sequential(*layers)(mt.randn(4, 16)) ** 2).mean()
    assert not re.search(r"(grad|rms|from) 0(?![.\d])", shown(loss, wrt=layers[10].weight))


def test_a_card_behind_a_cut_has_its_own_formula():
    book, latent = mt.randn(5, 2, requires_grad=True), mt.randn(12, 2, requires_grad=True)
    nearest = book[np.arange(12) % 5]
    passed = latent + (nearest - latent).detach()
    loss = (passed**2).mean() + mt.mse_loss(latent, nearest.detach())
    assert cards(mt.draw(loss, 1, view="overview"))["nearest"][0] == "book[arange(12) % 5]"


def test_a_control_character_in_a_name_leaves_the_svg_well_formed():
    x = leaf(1.0, name="\x1b[31mw")
    assert "\\x1b[31mw" in shown(mt.sin(x) * 2)


def test_a_step_sends_each_part_under_its_own_name():
    def three(x):
        return x * 1, x * 2, x * 3

    c, a, b = three(leaf(1.0))
    left, right = 5 * b + 7 * a, 11 * c
    steps = mt.inspect(left * right, view="overview", open=[])._scene["steps"]
    terms = [t for step in steps for t in step["terms"] if t["role"] == "sends to"]
    sent = {term["formula"]["text"]: term["value"]["text"] for term in terms}
    assert [sent[name] for name in "abc"] == ["77", "55", "319"]


def test_an_opened_array_is_a_large_map_with_its_scale():
    x = leaf(np.arange(30.0).reshape(5, 6))
    doubled = x * -2
    picture = mt.draw((doubled * 3).sum(), 1, view="overview", open="doubled")
    values, gradient = map(lines, groups(picture, "array"))
    assert values == ["values", "58", "0", "−58", "5×6"] and gradient[1] == "3"


def test_the_calls_that_map_makes_are_no_turns_of_the_loop_around_them():
    weights, total = [leaf(np.ones(2) * i) for i in range(1, 6)], 0
    with mt.record():
        for task in range(1, 5):
            fast = list(map(lambda w, task=task: w * task, weights))
            total = total + mt.stack(fast).sin().sum()
    repeats = [title for title in titles(mt.draw(total, view="overview", open=[])) if "×" in title]
    assert [title.rpartition(" × ")[2] for title in repeats] == ["4"]


def test_an_arrow_in_a_label_stands_only_between_steps_that_feed_each_other():
    x, total = leaf(np.ones(3)), 0
    with mt.record():
        for i in range(1, 6):
            left = mt.sin(x * i)
            right = mt.cos(x / i)
            total = total + (left * right).sum()
    text = text_of(mt.draw(total, view="overview", open=[]))
    assert "left, right" in text and "→" not in text


def test_a_model_that_would_be_one_of_a_few_cards_is_open_at_first():
    class Deep(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            first = mt.tanh(self.a(x))
            second = mt.tanh(self.b(first))
            return self.c(first + second)

    def spread(y):
        mean = y.mean()
        return ((y - mean) ** 2).mean()

    model, x = Deep(), mt.randn(5, 3)
    with mt.record():
        y = model(x)
        size = (y**2).mean()
        width = spread(y)
        loss = size + width
    assert {"y", "first", "second"} <= set(titles(mt.draw(loss, 1, view="overview")))


@pytest.mark.parametrize("turns", [4, 7])
def test_the_sum_of_a_list_is_no_turn_of_the_comprehension_that_made_it(turns):
    layer, x = nn.Linear(2, 2), mt.randn(3, 2)
    with mt.record():
        eager = sum([layer(x) * k for k in range(turns)])
        lazy = sum(layer(eager) * k for k in range(turns))
    text = text_of(mt.draw(lazy.sum(), view="overview", open=[]))
    assert re.findall(r"(\d+) separate repeats", text) == [str(turns)] * 2


def test_what_a_call_reads_behind_its_own_cut_is_none_of_its_results():
    def quantised(z, codes):
        z, near = z * 1, codes * 1
        pull = ((near - z.detach()) ** 2).mean()
        return pull, z + (near - z).detach()

    x, codes = leaf(np.full(3, 5.0)), leaf(np.full(3, 2.0))
    with mt.record():
        pull, z_q = quantised(x, codes)
        size = (z_q**2).sum()
        twice = 2 * pull
        loss = size + twice
    (card,) = (lines(card) for card in groups(mt.draw(loss, view="overview", open=[]), "call"))
    assert card[-3:] == ["pull = 9", "z_q 3 values, rms 2", "✂ stops a gradient inside"]


def test_bars_measure_each_turns_result_if_only_hidden_state_links_the_turns():
    def advance(state, i):
        if i % 2 == 0:
            state[0] = mt.tanh(state[0] * w)
        return state[0] * 0 + 100

    w = leaf([1.0, 2.0])
    with mt.record():
        state, rows = [w * 2], mt.zeros((4, 2))
        for i in range(4):
            rows[i] = advance(state, i)
    text = text_of(mt.draw(rows.mean(), view="overview", open=[]))
    assert "rms from 50 to 100" in text and "in the first" not in text


def test_a_heat_map_keeps_each_of_a_few_numbers_that_stand_out():
    array = np.random.default_rng(0).normal(0, 0.01, (4, 100))
    array[range(4), [11, 33, 57, 71]] = -1
    assert (sample_of(array, CELLS) == -1).sum(axis=1).tolist() == [1, 1, 1, 1]


def test_a_list_of_layers_shows_that_its_first_ones_are_left_out():
    net, w = nn.Sequential(nn.Sigmoid(), nn.Linear(2, 2), nn.Tanh()), leaf(np.ones(2))
    scale, shift, turn = w * 2, w * 3, w * 4
    out = net(np.ones(2)) * scale + shift * turn
    assert "… → Linear → Tanh" in text_of(mt.draw(out.sum(), view="overview", open=[]))
