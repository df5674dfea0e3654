"""A part's nameless ops as one formula. A call, the library's too, is written as a call."""

import re
from collections.abc import Callable
from itertools import islice

from microtape.analysis.outline.input_parts import is_weight
from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.statements import way_to
from microtape.ops.registry import METHODS
from microtape.text.labels import Labels
from microtape.text.notation import (
    ATOM,
    SUM,
    Term,
    called,
    index_text,
    shortened,
    written,
)
from microtape.text.numbers import superscript
from microtape.tracing.call_tree import OFFERED
from microtape.tracing.excerpts import (
    argument_count,
    index_at,
    is_call_on_self,
    items_at,
    keywords_at,
    whole_at,
)
from microtape.tracing.model import Call
from microtape.tracing.sites import Site

DEPTHS = (9, 6, 5, 4, 3, 2, 1)  # of a formula, tried until it is short enough
MAX_QUOTED = 9  # characters of source text, for each level of depth that is left
NEVER_METHODS = OFFERED - METHODS.keys()  # so all that they work on is between their brackets
DETACH = ".detach()"
SPELLINGS = [
    (r"\b(mt|np|torch|self|nn)\.", ""),
    (r"\bF\.(\w+)\(", lambda call: f"{call[1]}(" if call[1] in NEVER_METHODS else call[0]),
    (r" \*\* (\d+)\b(?!\.)", lambda power: superscript(int(power[1]))),
    (r" \* ", " × "),
    (r"(?<![\w.]e)-", "−"),
]


class CardFormula:
    def __init__(self, labels: Labels, part: Part, mention: Callable[[int], Term | None]) -> None:
        """`mention` writes a node that needs no spelling out, such as one of another card."""
        self._labels, self._trace, self._part, self._mention = labels, labels.trace, part, mention
        self._members, calls = set(part.members), labels.trace.calls
        ways = {call: way_to(call, part.within) for call in {calls[id] for id in part.members}}
        self._calls = {call: own or outermost for call, (outermost, own) in ways.items()}
        self._made: dict[Call | None, list[int]] = {}
        for id in part.members:
            self._made.setdefault(self._calls[calls[id]], []).append(id)

    def fitted(self, limit: int) -> str:
        for depth in DEPTHS:
            text = self._spelled(self._part.last, depth).text
            if len(text) <= limit:
                break
        site = self._part.site if self._part.within.is_written else None
        whole = quoted(whole_at(site)).text if site else ""
        has_gaps = set("·⟨") & set(text) or self._trace.roles[self._part.last] == "assignment"
        return whole if has_gaps and 0 < len(whole) <= limit else shortened(text, limit)

    def _term(self, id: int, depth: int, text: str | None = None) -> Term:
        """`text` is what the source has in this place, if that is known."""
        trace = self._trace
        if text is not None and self._is_alias(id, text):
            return Term(text)
        is_detach = id in self._members and trace.roles[id] == "detach" and trace.inputs[id]
        site = trace.sites[id]
        if is_detach and not (trace.tracked[id] or (site and site.target)):
            # Without it, `x + (q - x).detach()` would read as plain `q`.
            inner = self._term(trace.inputs[id][0], depth, text and text.removesuffix(DETACH))
            return Term(inner.within(ATOM) + DETACH)
        if (term := self._mention(id)) is not None:
            return term
        if is_detach:
            return self._term(trace.inputs[id][0], depth, text)
        if id in self._members and trace.ops[id] is not None:
            return self._spelled(id, depth) if depth else Term("…")
        if text is not None and len(quoted(text).text) <= 2 * MAX_QUOTED:
            return quoted(text)
        is_array = trace.ops[id] is None and trace.shapes[id] and not trace.tracked[id]
        if is_array and trace.dtypes[id].kind == "b":
            return Term("⟨mask⟩")
        return Term(f"⟨{'×'.join(map(str, trace.shapes[id]))} array⟩" if is_array else "·")

    def _is_alias(self, id: int, text: str) -> bool:
        """After `a, b = b, c`, the code reads a value by a variable that it was not made for."""
        trace, function = self._trace, self._part.within.function
        return text.isidentifier() and (function, id) in trace.assigned and id not in trace.given

    def _spelled(self, id: int, depth: int) -> Term:
        trace, call, within = self._trace, self._calls[self._trace.calls[id]], self._part.within
        if not within.is_written and (source := self._before_rearranging(id)) != id:
            return called("rearranged", [self._term(source, depth - 1)])
        site, inputs = call.site if call else trace.sites[id], trace.inputs[id]
        if not (within.is_written and (call is None or call.parent is within)):
            site = None
        if site and call is None and (whole := self._loop_at(id, site, depth)):
            return whole
        texts = site.operands if site and not site.is_loop else ()
        is_one_op = call is None or (call.kind == "library" and len(self._made[call]) == 1)
        if call and call.kind == "library" and not is_one_op and self._only_passes_on(call):
            return Term("arguments")  # a transform's stand-ins for them
        is_list = bool(call) and len(texts) == 1 < len(inputs) and texts[0].isidentifier()
        if call is None or (is_one_op and not is_list):
            return self._one_op(id, site, texts, depth)
        name = call.name if call.kind == "library" else word_for(call)
        if call.kind == "module" and name in METHODS and name in OFFERED and is_call_on_self(site):
            name = f"self.{name}"  # a layer called `mean` is no average
        # A function's ops tell neither the order of its arguments nor those that are no tensors.
        has_several = len(texts) > 1 and call.name in NEVER_METHODS and trace.roles[id] != "index"
        if site and call.kind != "library" and not site.is_loop:
            texts += tuple(keywords_at(site))
        if texts and (call.kind != "library" or is_list or has_several):
            terms = [quoted(self._abridged(text)) for text in texts]
            terms = [t if len(t.text) <= MAX_QUOTED * (depth + 1) else Term("…") for t in terms]
        else:
            terms = self._given_to(call, depth)
        term = called(name, terms or [Term("…")])
        is_library = call.kind == "library" and trace.roles[id] != "index"
        return self._in_full(term, site, len(terms), depth) if is_library else term

    def _one_op(self, id: int, site: Site | None, texts: tuple[str, ...], depth: int) -> Term:
        trace, inputs, options = (
            self._trace,
            self._trace.inputs[id],
            self._trace.options.get(id, {}),
        )
        places = range(len(inputs)) if len(inputs) <= 5 else (0, 1, 2, 3, -1)
        known = texts if len(texts) == len(inputs) else [None] * len(inputs)
        terms = [self._term(inputs[place], depth - 1, known[place]) for place in places]
        if site and (index := self._index_in_words(id, site, depth)):
            return Term(f"{terms[0].within(ATOM)}[{index}]")
        # A softmax along the last axis goes without saying so.
        is_last = options in ({"axis": -1}, {"axis": len(trace.shapes[id]) - 1})
        is_along_rows = is_last and trace.roles[id] in ("normaliser", "log_normaliser")
        op = trace.ops[id]
        term = written(op, terms) if op and is_along_rows else self._labels.applied(id, terms)
        if trace.roles[id] in ("reshape", "index", "cast") or not options:
            return term
        return self._in_full(term, site, len(inputs) + (options.get("axis") is not None), depth)

    def _in_full(self, term: Term, site: Site | None, shown: int, depth: int) -> Term:
        """A call with more arguments than are `shown` is quoted: they may change its sense."""
        if site is None or argument_count(site) <= shown:
            return term
        whole = quoted(whole_at(site))
        if len(whole.text) <= MAX_QUOTED * (depth + 1):
            return whole
        return Term(term.text.removesuffix(")").removesuffix(", …") + ", …)")

    def _abridged(self, text: str) -> str:
        """An argument's text, with titles for those of its calls that have their own cards."""
        trace, ids = self._trace, self._members if "(" in text else ()
        for source in {i for id in ids for i in trace.inputs[id] if trace.ops[i]} - self._members:
            maker, _ = way_to(trace.calls[source], self._part.within)
            piece = whole_at(maker.site) if maker and maker.site else ""
            if piece.endswith(")") and (term := self._mention(source)):
                text = term.text.join(re.split(rf"(?<![\w.]){re.escape(piece)}", text))
        return text

    def _given_to(self, call: Call, depth: int) -> list[Term]:
        trace, inside = self._trace, set(self._made[call])
        sources = dict.fromkeys(i for each in self._made[call] for i in trace.inputs[each])
        given = (i for i in sources if i not in inside and i not in trace.literals)
        given = (i for i in given if (trace.ops[i] or self._mention(i)) and not is_weight(trace, i))
        return list(dict.fromkeys(self._term(source, depth - 1) for source in islice(given, 12)))

    def _loop_at(self, id: int, site: Site, depth: int) -> Term | None:
        """`sum(losses)` says more than its additions do, if they are all on this card."""
        trace, items = self._trace, quoted(items_at(site)).text if site.is_loop else ""
        if not items or trace.roles[id] != "addition":
            return None
        first = id
        while trace.sites[before := trace.inputs[first][0]] is site and trace.ops[before]:
            if before not in self._members:
                return None
            first = before
        is_short = len(items) <= MAX_QUOTED * (depth + 1)
        whole = called(site.callee or "", [Term(items if is_short else "…")])
        return None if first == id else whole

    def _index_in_words(self, id: int, site: Site, depth: int) -> str:
        """An array that indexes is no node, so only the source has a name for it."""
        options, text = self._trace.options.get(id, {}), quoted(index_at(site)).text
        is_by_array = self._trace.roles[id] == "index" and "…" in index_text(options.get("index"))
        return text if is_by_array and len(text) <= MAX_QUOTED * (depth + 1) else ""

    def _only_passes_on(self, call: Call) -> bool:
        return all(self._trace.roles[id] == "identity" for id in self._made[call])

    def _before_rearranging(self, id: int) -> int:
        """What several reshapes in a row start from. In a library's layer they are bookkeeping."""
        trace, source, count = self._trace, id, 0
        while source in self._members and trace.roles[source] == "reshape":
            source, count = trace.inputs[source][0], count + 1
        return source if count > 1 else id


def quoted(source: str) -> Term:
    """Source text in the signs of our own formulas."""
    pieces = re.split(r"""('[^']*'|"[^"]*")""", source)  # every second one is a string, which stays
    for pattern, replacement in SPELLINGS:
        pieces[::2] = (re.sub(pattern, replacement, each) for each in pieces[::2])  # type: ignore[call-overload]
    source = "".join(pieces)
    is_whole = re.fullmatch(r"[\w.]+([(\[].*[)\]])?|\([^()]*\)", source) and not re.search(
        r"[)\]] ", source
    )
    return Term(source) if is_whole else Term(source, SUM)


def word_for(call: Call) -> str:
    """`mlp.2` for a layer of a Sequential, and otherwise the word by which it was called."""
    if call.position is None or call.parent is None:
        return call.title
    return f"{word_for(call.parent)}.{call.position}"
