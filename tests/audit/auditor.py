"""Test every claim of an overview, read from its SVG and its steps, against a `Witness`."""

import math
import re
from collections import defaultdict
from functools import cache
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np

from tests.audit.geometry import audit_geometry

SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹−", "0123456789-")
NUMBER = r"(−?[\d.]+(?:e−?\d+)?)"
SHAPE = re.compile(r"(each )?\d+(×\d+)+|\d+ values?|\d+ arrays(, each .*)?")
# These say what kind of card it is, and make no claim about an expression.
KINDS = re.compile(r"input|leaf|zeros|\d+ leaves|needs no gradient|\w+ derivatives?|∂.*")
NAMELESS = {"result", "input", "sum so far", "y", "f"}


def to_float(text):
    return float(text.replace("−", "-"))


def rms(*arrays):
    return math.sqrt(np.mean(np.concatenate([np.ravel(a) for a in arrays]) ** 2))


def is_near(text, number, noise=0.0):
    return math.isclose(to_float(text), number, rel_tol=0.06, abs_tol=noise)


@cache
def squeezed(text):
    """A quote or its source, with nothing that the two may spell differently."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda m: f"**{m[0]}", text).translate(SUPERSCRIPTS)
    return re.sub(r"\b(lib|self)\.|[\s()]", "", text.replace("×", "*"))


def is_quote_of(quote, source):
    pattern = ".*".join(map(re.escape, squeezed(quote).split("…")))
    return bool(source) and re.fullmatch(pattern, squeezed(source)) is not None


class Card:
    def __init__(self, group):
        self.classes, self.path = set(group.get("class").split()), group.get("data-path")
        self.id = int(group.get("data-id"))
        texts = [(t.get("class", ""), "".join(t.itertext())) for t in group.iterfind(".//{*}text")]
        heading = [text for kind, text in texts if kind == "heading"] or [texts[0][1]]
        self.title, rest = " ".join(heading), texts[len(heading) :]
        is_number = (
            bool(
                kind != "note"
                or SHAPE.fullmatch(text)
                or re.match(r"rms |\d+ (separate )?repeats", text)
            )
            for kind, text in rest
        )
        count = next((place for place, found in enumerate(is_number) if found), len(rest))
        self.words = [text for _, text in rest[:count]]
        numbers = "\n".join(text for _, text in rest[count:])
        self.numbers = numbers.replace("grad\nrms", "grad").replace("grad rms", "grad").split("\n")
        self.bars = [
            len(bars) - 1 for bars in group.iterfind("{*}g") if "bars" in bars.get("class")
        ]
        self.is_repeat = bool(self.classes & {"series", "side-by-side"})

    def __repr__(self):
        return f"{self.path}: {[self.title, *self.words, *self.numbers]}"

    def find(self, pattern):
        return next(filter(None, (re.fullmatch(pattern, text) for text in self.numbers)), None)


class Auditor:
    def __init__(self, witness, inspector, has_all_gradients):
        self.witness, self.nodes, self.scene = witness, inspector.graph.nodes, inspector._scene
        self.has_all_gradients = has_all_gradients
        self.by_shape = defaultdict(list)
        for fact in witness.facts:
            self.by_shape[fact.value.shape].append(fact)
        # Rounding leaves this much where the true gradient is 0.
        self.noise = 1e-5 * max((abs(g).max() for g in witness.gradients.values()), default=0)

    def audit(self):
        root = ElementTree.fromstring(self.scene["svg"])
        audit_geometry(root)
        levels = [g for g in root.iterfind(".//{*}g") if g.get("class") == "level"]
        cards = [[Card(g) for g in level if "card" in g.get("class").split()] for level in levels]
        for card in (card for level in cards for card in level):
            assert all(is_balanced(line) for line in card.words), card
            (self.audit_repeat if card.is_repeat else self.audit_card)(card)
        for outer, inner in pairwise(cards):
            self.audit_turn(next(card for card in outer if "open" in card.classes), inner)
        said = re.search(r"backward pass (\d+) of (\d+)", self.scene["svg"])
        assert not said or said.groups() == (str(self.witness.passes),) * 2
        if len(cards) == 1 and not self.scene["opened"]:
            self.audit_steps(cards[0])
        return cards

    def facts_of(self, id):
        value = self.nodes[id].value
        if value is None:
            return None
        alike = self.by_shape[value.shape]
        values = np.reshape([fact.value for fact in alike], (len(alike), value.size))
        is_equal = np.isclose(values, value.ravel(), 1e-4, 1e-6 * abs(value).max()).all(1)
        return [fact for fact, equal in zip(alike, is_equal, strict=True) if equal]

    def audit_card(self, card):
        facts = self.facts_of(card.id)
        is_range = re.fullmatch(r"lines? \d+(–\d+)?|.*\.\d+–\d+|\d+ ops", card.title)
        if "round" in card.classes and card.title in ("+", *NAMELESS):
            return
        if facts is None:
            assert "detached" in card.classes, f"no values: {card}"
            return
        assert facts or card.title == "sum so far", f"the program has no such value: {card}"
        if facts and not is_range:
            self.audit_words(card, facts)
        if facts and "round" not in card.classes:
            self.audit_numbers(card, facts)

    def audit_words(self, card, facts):
        names = set(NAMELESS) | {self.nodes[card.id].op}
        kinds = set()
        for fact in facts:
            callee = re.match(r"(?:\w+\.)*(\w+)\(", fact.text)
            method = re.search(r"\.(\w+)\([^()]*\)$", fact.text)
            names |= {fact.variable, callee and callee[1], method and method[1]}
            kinds |= class_words(fact)
            names.add(type(fact.callee).__name__)
        if card.words[1:] and any(re.search(r"\blayer\(", line) for line in card.words[1:]):
            kinds |= self.kinds_read_by(card.id)  # it names the class that its source does not
        position = re.fullmatch(r".*[.\[](\d+)\]?", card.title)
        if position and not any(fact.callee for fact in facts):
            position = None
        words = {word.partition("[")[0] for word in card.title.split(", ")}
        is_part = ", " in card.title and card.words[:1] != ["input"]
        is_source = any(is_quote_of(card.title, fact.text) for fact in facts)
        assert position or is_source or words & names or is_part or "…" in card.title, (
            f"title: {card}"
        )
        lines = [line for line in card.words if not KINDS.fullmatch(line)]
        for split in range(len(lines) + 1):  # a class may come first, and then a quote
            kind, quote = " ".join(lines[:split]), " ".join(lines[split:])
            kind = re.sub(r"^[\w.\[\]]+: ", "", kind)
            is_class = not kind or any(is_quote_of(kind, each) for each in kinds)
            if is_class and (not quote or any(is_quote_of(quote, f.text) for f in facts)):
                return
        raise AssertionError(f"the formula is of another value: {card}")

    def kinds_read_by(self, id):
        facts = (fact for source in self.nodes[id].inputs for fact in self.facts_of(source) or ())
        return {word for fact in facts for word in class_words(fact)}

    def audit_numbers(self, card, facts):
        value = facts[0].value
        if card.find(r"\d+ arrays.*"):
            return  # its numbers are of them all together
        for line in card.numbers:
            if found := re.fullmatch(rf"(\w+) (?:rms|=) {NUMBER}(?:, grad {NUMBER})?", line):
                self.audit_result(card, *found.groups())
        shape, size = card.find(r"\d+(×\d+)+"), card.find(rf"(?:rms |\w+ = )?{NUMBER}")
        assert not shape or shape[0] == "×".join(map(str, value.shape)), f"shape: {card}"
        if size is None:
            return
        assert is_near(size[1], rms(value) if value.ndim else value, 1e-6), f"value: {card}"
        assert "grad unknown" not in card.numbers, f"unknown: {card}"
        gradients = [fact.gradient for fact in facts]
        if shown := card.find(rf"grad {NUMBER}"):
            sizes = [0 if g is None else rms(g) if g.ndim else g for g in gradients]
            assert any(is_near(shown[1], each, self.noise) for each in sizes), (card, sizes)
            assert "detached" not in card.classes, f"dashed, with a gradient: {card}"
        elif self.has_all_gradients or "detached" in card.classes:
            is_without = any(g is None or abs(g).max() <= self.noise for g in gradients)
            assert is_without, f"its gradient is left out: {card}"
        if (shown := card.find(rf"(?:weight|leaf) grad {NUMBER}")) and self.has_all_gradients:
            self.audit_weights(card, facts, shown[1])

    def audit_result(self, card, name, size, gradient):
        def fits(fact):
            def measure(array):
                return 0 if array is None else rms(array) if array.ndim else array

            is_right = gradient is None or is_near(gradient, measure(fact.gradient), self.noise)
            return is_right and is_near(size, measure(fact.value), 1e-6)

        assert any(f.variable == name and fits(f) for f in self.witness.facts), f"{name}: {card}"

    def audit_weights(self, card, facts, shown):
        """A Linear that has one call in the pass gives its weights all of their gradient."""
        layers = {f.callee for f in facts if type(f.callee).__name__ == "Linear"}
        if len(layers) != 1 or not any(re.search(r"\bLinear$", line) for line in card.words):
            return
        (layer,) = layers
        calls = [fact for fact in self.witness.facts if fact.callee is layer]
        if len(calls) == self.witness.passes and "→" not in str(card):
            gradients = [self.witness.gradients.get(id(w)) for w in layer.parameters()]
            if all(each is not None for each in gradients):
                assert is_near(shown, rms(*gradients), self.noise), (card, rms(*gradients))

    def audit_repeat(self, card):
        """A series of one statement has the numbers of that statement's runs, in their order."""
        turns = int(re.search(r"× (\d+)$", card.title)[1])
        assert card.find(rf"{turns} .*repeats.*") and set(card.bars) <= {turns}, card
        quote = " ".join(card.words)
        runs = [fact for fact in self.witness.facts if is_quote_of(quote, fact.text)]
        if not runs or "series" not in card.classes or "…" in quote:
            return
        for word, numbers in (("rms", "value"), ("grad", "gradient")):
            if found := card.find(rf"{word} (?:from )?{NUMBER}(?: to {NUMBER})*"):
                arrays = [getattr(fact, numbers) for fact in runs]
                sizes = [rms(each) for each in arrays if each is not None]
                ends = found[1], found[2] or found[1]
                assert (
                    any(
                        is_near(ends[0], first, self.noise) and is_near(ends[1], last, self.noise)
                        for first, last in combinations(sizes, 2)
                    )
                    or not self.has_all_gradients
                ), f"bars: {card}"

    def audit_turn(self, repeat, inner):
        """A label that lists layers lists each layer of the turn that is open."""
        label = " ".join([repeat.title, *repeat.words])
        if not (repeat.is_repeat and repeat.title.startswith("(")) or "…" in label:
            return
        for card in inner:
            is_layer = re.fullmatch(r".*\.\d+", card.title) and len(card.words) == 1
            if is_layer and card.words[0].isidentifier() and not KINDS.fullmatch(card.words[0]):
                assert card.words[0] in label, f"{repeat} leaves out {card}"

    def audit_steps(self, cards):
        """What is sent to a card has its shape, and adds up to what arrives there."""
        # A residual connection shows a "+", but steps call it by its name.
        titles = [
            card.path.partition("#")[0] if card.title == "+" else card.title for card in cards
        ]
        sent, arrived = defaultdict(list), {}
        for term in (term for step in self.scene["steps"] for term in step["terms"]):
            name, text = term["formula"]["text"], term["value"]["text"]
            found = re.fullmatch(rf"(?:(\d+×\d+), rms )?{NUMBER}", text)
            if term["role"] == "sends to":
                sent[name].append(found)
            elif term["role"] == "arrives at":
                arrived[name] = found
        for card in cards:
            parts, whole = sent[card.title], arrived.get(card.title)
            is_clear = titles.count(card.title) == 1 and not any(
                card.title in re.findall(r"\w+", " ".join([other.title, *other.numbers]))
                or other.is_repeat
                for other in cards
                if other is not card
            )
            if not (is_clear and whole and parts and all(parts)) or (
                "order-1" in self.scene["svg"] and ("derivative" in self.scene["svg"])
            ):
                continue
            assert all(part[1] == whole[1] for part in parts), f"shapes sent to {card}"
            sizes, total = [to_float(part[2]) for part in parts], to_float(whole[2])
            slack = 0.1 * sum(map(abs, sizes)) + self.noise
            least = 2 * max(sizes) - sum(sizes) if whole[1] else sum(sizes)
            assert least - slack <= total <= sum(sizes) + slack, f"sum for {card}: {sizes}"


def class_words(fact):
    """What a card may say of the module that made a value."""
    name = type(fact.callee).__name__
    if name != "Sequential":
        return {name}
    layers = " → ".join(type(layer).__name__ for layer in fact.callee)
    return {name, re.sub(r"\b(\w+)( → \1\b)+", lambda m: f"{m[1]} × {m[0].count('→') + 1}", layers)}


def is_balanced(line):
    return "…" in line or all(line.count(a) == line.count(b) for a, b in ("()", "[]"))
