import itertools
import math
import re
from xml.etree.ElementTree import tostring

import mpmath
import pytest

import microtape as mt
from microtape.analysis.derivatives import differentiated
from microtape.analysis.ladder import rungs_of
from microtape.render.ladder_section import LadderSection
from microtape.render.page import svg_page
from microtape.render.palette import COLOURS
from microtape.render.picture import Picture
from microtape.text.labels import Labels
from microtape.text.measure import width_of
from microtape.tracing.capture import trace_of
from tests.helpers import run_isolated
from tests.render.reading import groups, lines, text_of


def section(function, order, at=0.7, width=984):
    x = mt.tensor(at, requires_grad=True)
    f = function(x)
    trace = differentiated(trace_of(f, {"f": f, "x": x}), order, x)
    return LadderSection(Labels(trace), rungs_of(trace), width)


def drawn(ladder):
    return Picture(tostring(svg_page([ladder]), "unicode"), "")


def formulas(ladder):
    rungs = groups(drawn(ladder), "rung")
    texts = ([t.text for t in g if "formula" in t.get("class")] for g in rungs)
    return [" ".join(text).removeprefix("= ") for text in texts]


def gallery(x):
    return mt.tanh(x) * mt.sin(x)


def neuron(x):
    w, b = mt.tensor(-1.5, requires_grad=True), mt.tensor(0.3, requires_grad=True)
    h = mt.tanh(w * x + b)
    h.retain_grad()
    return h


def with_a_cut(x):
    c = mt.sin(x).detach()
    return c * x**2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (gallery, ["t · sin x, where t = tanh x", "t · cos x + (1 − t²) · sin x"]),
        (lambda x: x**3 - 2.5 * x**2 + 1, ["x³ − 2.5x² + 1", "3x² − 5x", "6x − 5", "6", "0"]),
        (lambda x: mt.exp(-(x**2)), ["exp(−x²)", "−2x · exp(−x²)", "2(2x² − 1) · exp(−x²)"]),
        (mt.sigmoid, ["σ(x)", "s(1 − s), where s = σ(x)", "s(1 − s)(1 − 2s)"]),
        (mt.log, ["log x", "1/x", "−1/x²", "2/x³"]),
        (lambda x: x**x, ["xˣ", "(1 + log x) · xˣ"]),
        (abs, ["|x|", "sign x", "0"]),
        (mt.relu, ["relu(x)", "(x > 0)", "0"]),
        (lambda x: mt.sin(math.pi * x), ["sin(πx)", "π · cos(πx)"]),
        (neuron, ["tanh(wx + b)", "w(1 − t²), where t = tanh(wx + b)", "−2w²t(1 − t²)"]),
        (with_a_cut, ["cx²", "2cx", "2c"]),
    ],
)
def test_textbook_forms(function, expected):
    assert formulas(section(function, max(len(expected) - 1, 2)))[: len(expected)] == expected


def read(text, known):
    """The number that a reader would get from a formula."""
    text, _, helper = text.partition(", where ")
    for meaning in reversed(helper.split(" and ") if helper else []):
        known[meaning[0]] = read(meaning[4:], known)
    up = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ˣ"
    text = re.sub(r"([a-z]{3,}[²-⁹]*) (\w)", r"\1(\2)", text)
    text = re.sub(r"([a-z]{3,})([²³⁴-⁹]+)(\([^()]*\))", r"\1\3\2", text)
    text = re.sub(f"[{up}]+", r"^(\g<0>)", re.sub("√([a-z])", r"√(\1)", text))
    text = text.translate(str.maketrans(up + "−·", "0123456789-+x-*"))
    tokens = re.findall(r"sinh?|cosh?|tanh?|arc[a-z]+|log|exp|[\d.]+|\S", text)
    code = tokens[0]
    for left, right in itertools.pairwise(tokens):
        is_value = left == ")" or left[0].isdigit() or left in known
        code += "*" * (is_value and right not in "+-*/^)") + right
    names = vars(math) | {"σ": lambda x: 1 / (1 + math.exp(-x)), "arctan": math.atan}
    return eval(code.replace("^", "**").replace("√", "sqrt"), names | known)


@pytest.mark.parametrize(
    "source",
    [
        "tanh(x) * sin(x)",
        "sin(x) / x",
        "1 / (1 + exp(-x))",
        "sqrt(1 + x * x) - x / 3",
        "(x - 2) / (x * x + 0.25)",
        "x**x",
        "2**-x * cos(3 * x) ** 2",
        "tan(x) / sqrt(x)",
        "tanh(2 * tanh(x) - 1)",
        "x * sigmoid(-1.5 * x)",
        "cos(tanh(sqrt(2 - x)))",
        "-log(x) ** 2 * x**-1.5",
        "exp(x) ** 2 / exp(2 * pi * x)",
    ],
)
def test_what_is_written_holds_at_other_points(source):
    ours = vars(mt) | {"pi": math.pi}
    oracle = vars(mpmath)
    known = {"x": 1.3, "e": math.e, "π": math.pi}
    for order, text in enumerate(formulas(section(eval(f"lambda x: {source}", ours), 3))):
        expected = mpmath.diff(eval(f"lambda x: {source}", dict(oracle)), 1.3, order)
        assert read(text, known) == pytest.approx(float(expected), rel=1e-9), text


@pytest.mark.parametrize("width", [984, 700, 500])
def test_nine_rungs_fit_and_nothing_overlaps(width):
    ladder = section(gallery, 8, width=width)
    assert ladder.width <= width
    assert ladder.height <= 578  # the page adds its margins
    for rung, path in zip(groups(drawn(ladder), "rung"), ladder.cards, strict=True):
        box, spans = ladder.box_of(path).moved((8, 8)), []
        for text in rung.iterfind("{*}text"):
            x, y, size = (float(text.get(key)) for key in ("x", "y", "font-size"))
            right = x + width_of("".join(text.itertext()), size, bold=len(text) > 0)
            assert size >= 11
            assert box.x < x < right < box.x + box.width
            assert box.y < y - size < y < box.y + box.height
            spans.append((x, right))
        for axis in rung.iterfind(".//{*}path[@class='axis']"):
            spans.append(tuple(map(float, re.findall(r"[ML]([\d.]+)", axis.get("d")))))
        assert all(a[0] == b[0] or a[1] < b[0] for a, b in itertools.pairwise(sorted(spans)))


def test_rungs_carry_their_marks_and_hide_their_answers():
    ladder = section(lambda x: x**3, 2, at=2.0)
    ladder.chosen = {"order 1"}
    rungs = groups(drawn(ladder), "card", "rung")
    assert [lines(rung)[:3:2] for rung in rungs] == [
        ["f", "= 8"],
        ["∂f/∂x", "= 12"],
        ["∂²f/∂x²", "= 12"],
    ]
    for order, rung in enumerate(rungs):
        assert rung.get("data-path") == f"order {order}"
        assert rung.get("class") == f"card rung order-{order}" + " open" * (order == 1)
        answers = [part.get("class").split()[0] for part in rung if "answer" in part.get("class")]
        assert answers == (["formula", "value", "curve"] if order else [])


@pytest.mark.parametrize(("function", "mark"), [(neuron, "retained"), (with_a_cut, "detached")])
def test_highlights(function, mark):
    (rung,) = groups(drawn(section(function, 2)), "rung", mark)
    assert rung.get("data-path") == "order 0"
    assert lines(rung)[-1].endswith(mark)


def test_an_array_shows_its_shape_and_size():
    text = text_of(drawn(section(lambda x: x**2 / 2, 3, at=[[1.0, 7.0], [7.0, 1.0]])))
    assert "∂f/∂x 2×2, rms 5" in text
    assert "∂³f/∂x³ 2×2, all 0" in text


def test_the_step_of_a_rung_is_one_equation():
    card = section(lambda x: x**3, 1, at=3.0).cards["order 1"]
    assert card.narrate(False).working == "∂f/∂x = 27"


def test_it_can_be_painted_in_any_theme(tmp_path):
    picture = drawn(section(neuron, 2))
    used = set(re.findall(r'(?:fill|stroke)="(#\w+)"', picture.svg))
    assert used <= {light for light, _ in COLOURS.values()}
    picture.save(tmp_path / "ladder.png")
    assert (tmp_path / "ladder.png").read_bytes().startswith(b"\x89PNG")


def test_sympy_stays_out_of_the_users_process():
    run_isolated("""
        import sys
        import microtape.render.ladder_section
        assert "sympy" not in sys.modules
    """)
