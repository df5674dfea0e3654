"""What each card of a level is called, and its formula, in the words of the user's own program."""

import re
from collections import Counter

from microtape.analysis.outline.level import Level
from microtape.analysis.outline.loops import MAX_COMPARED, carried
from microtape.analysis.outline.parts import Part
from microtape.analysis.outline.statements import is_layer, way_to
from microtape.text.aliases import looped_over, parameter_for, places_in_lists
from microtape.text.card_formulas import DETACH, CardFormula, quoted, word_for
from microtape.text.labels import Labels
from microtape.text.notation import ATOM, SUM, Term, number_term, shortened
from microtape.text.numbers import counted
from microtape.tracing.excerpts import arithmetic_at, whole_at
from microtape.tracing.model import Call
from microtape.tracing.sites import RETURNED, loop_variable

MAX_TITLE = 22  # characters
MAX_FORMULA = 90
MAX_CALL = 16  # of a title such as D(fake)


class CardTitles:
    def __init__(self, labels: Labels, level: Level, is_top: bool) -> None:
        self.labels, self.level, self.trace, self._is_top = labels, level, level.trace, is_top
        calls = [part for part in level.parts if part.kind in ("call", "ghost") and part.call]
        self._finishers = {part.site and part.site.statement: part for part in level.parts}
        self._has_arguments = any(part.is_argument for part in level.parts)
        self._transforms = {part.site for part in level.parts if part.kind == "gradient"}
        self._variables = Counter(map(self.variable, calls))
        self._words = Counter(part.call.title for part in calls if part.call)
        self._places = places_in_lists(self.trace, calls)
        self.titles: dict[Part, str] = {}
        for part in level.parts:  # a title may mention those before it
            self.titles[part] = shortened(self._title(part), MAX_TITLE)

    def name(self, id: int, within: Call) -> str | None:
        """What this level's own code calls a node; or else, what any code does."""
        trace = self.trace
        if id in trace.given or id in trace.parameters:
            return trace.names[id]
        local = (trace.assigned.get((call.function, id)) for call in (self.level.call, within))
        return next(filter(None, local), None) or trace.names.get(id)

    def variable(self, part: Part) -> str | None:
        """What a part's results are assigned to."""
        results, site = self.level.results(part), part.site
        names = [self.name(id, part.within) for id in results[:4]]
        statement = None
        # In `g = grad(f)(x)`, the call of f is only on the way to g.
        is_on_the_way = site in self._transforms and part.kind != "gradient"
        if site and part.within.is_written and not (is_on_the_way or part.is_argument):
            # In `picture = mt.draw(x * x)`, the statement goes on after its last op.
            is_whole = self._finishers[site.statement] is part and part.last not in self.trace.ends
            statement = site.variable if site.target or is_whole else None
        if statement and part.kind == "ghost":
            statement = self._kept_of(statement, results)
        are_items = all(name and name.startswith(f"{statement}[") for name in names)
        if len(results) > 1 and statement and (are_items or not all(names) or len(results) > 4):
            return statement
        if statement and set(statement.split(", ")) == set(names):
            return statement  # which has them in the user's order
        picked = [name for _, name in site.picks if name in names] if site else []  # likewise
        return ", ".join(map(str, dict.fromkeys(filter(None, picked + names)))) or statement

    def _kept_of(self, variables: str, results: list[int]) -> str:
        """Of `logits, state`, a past holds only what was detached."""
        trace, words = self.trace, variables.split(", ")
        ids = range(results[0], trace.recorded) if words[1:] else ()
        cuts = (
            id for id in ids if trace.roles[id] == "detach" and {*trace.inputs[id]} & {*results}
        )
        kept = {site.variable for id in cuts if (site := trace.sites[id])}
        return ", ".join(word for word in words if word in kept) or variables

    def _title(self, part: Part) -> str:
        if part.kind == "input" or self.trace.ops[part.last] is None:
            return self._input_title(part)
        if part.kind == "repeat":
            return f"{shortened(self._repeat_word(part), MAX_TITLE - 8)} × {len(part.turns):,}"
        if part.kind == "stretch":
            first, *_, last = (shortened(self._word(inner), 10) for inner in part.turns[0])
            return f"{first} … {last}"
        variable, call = self.variable(part), part.call
        if call is not None and call.kind == "scope":
            return call.name
        if call is not None and (variable is None or self._variables[variable] > 1):
            if call.position is not None or self._words[call.title] == 1:
                return word_for(call)
            whole = self.formula(part).replace(DETACH, "") if variable is None else ""
            is_short = whole.startswith(call.title) and len(whole) <= MAX_CALL
            return self._places.get(part) or (whole if is_short else call.name)
        if part.kind == "gradient":
            return variable or self.derivative(part)
        is_loss = self.trace.roles[part.last] == "loss"
        if variable is None and not is_loss and self.trace.ends == [part.last]:
            return self.labels.label(part.last)
        is_returned = part.site is not None and part.site.target == RETURNED
        returned = (
            "result" if part.within.function is self.level.call.function else part.within.name
        )
        outer = self.trace.former_names.get(part.last) or (returned if is_returned else None)
        if variable or outer:
            return variable or outer or ""
        formula = self.formula(part)
        formula = re.sub(r" × (?=\d+$)", " * ", formula)  # or it would pass for a repeat
        return formula if len(formula) <= MAX_CALL else self._op_word(part)

    def _input_title(self, part: Part) -> str:
        trace, parameters = self.trace, self.level.call.parameters
        ports = [other for other in self.level.parts if other.kind == "input"]
        is_parameter = ports == [part] and not self._has_arguments
        if not self._is_top and len(parameters) == 1 and is_parameter:
            return parameters[0]
        if whole := looped_over(self.level, part):
            return whole
        names = [self.name(id, part.within) or trace.former_names.get(id) for id in part.members]
        is_given = not (self._is_top or part.members[1:] or self._has_arguments)
        if is_given and (word := parameter_for(self.level, part.last, names[0])):
            return word
        stems = dict.fromkeys(n.partition("[")[0] if len(names) > 1 else n for n in names if n)
        if stems:
            return ", ".join(stems)
        if part.maker is not None:
            return word_for(part.maker)
        if part.site and part.site.is_item and part.site.variable:
            return part.site.variable
        if part.site and not trace.tracked[part.last] and (text := arithmetic_at(part.site)):
            return quoted(text).text
        if part.last in trace.no_grad and (text := self.source_of(part)):
            return text
        users = (user.call for source, user in self.level.edges if source is part)
        call = next(users, None) or self.level.call
        return call.parameters[0] if len(call.parameters) == 1 and is_parameter else "input"

    def source_of(self, part: Part) -> str:
        """For a value whose ops were not recorded."""
        text = quoted(whole_at(part.site)).text if part.site and len(part.members) == 1 else ""
        return text if len(text) <= MAX_FORMULA else ""

    def unrecorded(self, part: Part) -> str:
        """The call that made an input, or the layers of a Sequential up to it."""
        call = part.maker
        assert call is not None
        given = quoted(", ".join(call.site.operands)).text if call.site else "…"
        if call.position is None or call.parent is None:
            return shortened(f"{call.title}({given})", MAX_FORMULA)
        is_first = call.position == 0
        name = call.name if is_first else f"{word_for(call.parent)}[:{call.position + 1}]"
        is_direct = call.parent.position is None  # or other layers came before its Sequential
        return shortened(f"{name}({given if is_direct else '…'})", MAX_FORMULA)

    def taken_from(self, source: Part, consumer: Part) -> str:
        """The title of a card of several inputs, cut down to those that one card uses."""
        words = self.titles[source].split(", ")
        used = {i for id in consumer.members for i in self.trace.inputs[id]} if words[1:] else set()
        names = {self.name_on_card(id, source) for id in used.intersection(source.members)}
        return ", ".join(word for word in words if word in names) or self.titles[source]

    def name_on_card(self, id: int, part: Part) -> str | None:
        """Of one result among several."""
        steps = part.turns[0] if part.kind == "stretch" else ()
        words = (self._word(step) for step in steps if step.last == id)
        return self.name(id, part.within) or self.trace.former_names.get(id) or next(words, None)

    def _word(self, part: Part) -> str:
        """One word for a part that may lie inside a card."""
        if part.kind == "repeat":
            return self._repeat_word(part)
        variable = part.site.variable if part.site and part.within.is_written else None
        is_on_the_way = part.site is not None and part.site.target is None
        if part.call is not None and (part.call.is_written or variable is None or is_on_the_way):
            return part.call.title if part.call.position is None else part.call.name
        given = self.trace.names[part.last] if part.last in self.trace.given else None
        return variable or given or self._op_word(part)

    def _op_word(self, part: Part) -> str:
        call, op = self.trace.calls[part.last], self.trace.ops[part.last]
        return call.name if call.kind == "library" or op is None else op.name

    def _repeat_word(self, repeat: Part) -> str:
        first = repeat.turns[0]
        if repeat.call is not None:
            return word_for(repeat.call)
        if len(first) == 1:
            return self._word(first[0])
        handed = carried(self.trace, *repeat.turns[:2]) if repeat.is_series else []
        names = (self.name(id, repeat.within) for id in handed[:3])
        loops = first[0].site.loops if first[0].site and repeat.within.is_written else ()
        shared = [loop for loop in loops if all(p.site and loop in p.site.loops for p in first)]
        item = loop_variable(shared[-1]) if shared else None
        words = ", ".join(dict.fromkeys(filter(None, names)))
        # The name of one result would claim the gradients of the others.
        leaving = {
            p.site for p in first if not set(p.members).isdisjoint(self.level.results(repeat))
        }
        return words or item or ("loop" if len(leaving) > 1 else self._word(first[-1]))

    def contents(self, part: Part) -> str:
        """What a repeat or a stretch is made of."""
        inner = part.turns[part.is_series]  # the first turn of a series starts from something else
        if part.kind == "stretch":
            return counted(len(inner), "step")
        if len(inner) == 1 and inner[0].call and inner[0].call.position is not None:
            return self.layers_in(inner[0])
        if len(inner) == 1 and inner[0].kind in ("value", "call") and part.within.is_written:
            is_written = inner[0].call is not None and inner[0].call.is_written
            if not is_written and part.call is None:
                return self._formula_of_all(part)
        names = (
            self._kind_word(p.call) if p.call and p.kind == "call" else self._word(p) for p in inner
        )
        return shortened(", ".join(dict.fromkeys(names)), MAX_FORMULA)

    def _formula_of_all(self, repeat: Part) -> str:
        """If the turns differ, as in their numbers or branches, only the source speaks for all."""
        turns = repeat.turns[repeat.is_series :]
        some = [*turns[:MAX_COMPARED], turns[-1]]
        formulas = {self.formula(part) for turn in some for part in turn}
        sites = dict.fromkeys(part.site for turn in repeat.turns for part in turn)
        if len(formulas) == len(sites) == 1:
            return formulas.pop()
        texts = [quoted(whole_at(site)).text for site in sites if site]
        is_either = all(len(turn) == 1 for turn in repeat.turns)
        text = (" or " if is_either else "; ").join(texts)
        if all(texts) and 0 < len(text) <= MAX_FORMULA:
            return text
        return shortened(
            ", ".join(dict.fromkeys(self._word(p) for t in some for p in t)), MAX_FORMULA
        )

    def layers_in(self, part: Part) -> str:
        """A layer of a Sequential, and the activation that finishes it."""
        trace, call = self.trace, part.call
        assert call is not None
        names: dict[object, str] = {call: call.name}
        for id in part.members if is_layer(call) else ():
            outermost, layer = way_to(trace.calls[id], call.parent or call)
            if (maker := layer or outermost) is not None:
                names[maker] = maker.name
            elif trace.roles[id] != "detach":
                names[id] = op.name if (op := trace.ops[id]) else ""
        return " → ".join(names.values())

    def _kind_word(self, call: Call) -> str:
        """A loop's variable, such as `layer`, says less than the class of what it holds."""
        return call.name if call.is_loop_variable else call.title

    def formula(self, part: Part, limit: int = MAX_FORMULA) -> str:
        return CardFormula(self.labels, part, lambda id: self.mention(id, part)).fitted(limit)

    def place_among_calls(self, part: Part) -> str | None:
        """`call 2 of 3`, if the level calls the same thing several times."""
        callee = part.call and part.call.callee
        alike = [
            p for p in self.level.parts if p.kind == "call" and p.call and p.call.callee == callee
        ]
        return (
            f"call {alike.index(part) + 1} of {len(alike)}" if alike[1:] and part in alike else None
        )

    def derivative(self, part: Part) -> str:
        """Which derivative a pass works out, as in ∂u/∂x."""
        made = part.made
        assert made is not None
        results = set(self.level.results(part))
        asked = made.outputs if made.kind == "tangent" else made.targets or self.trace.leaves
        owners = [x for x in asked if made.gradients.get(x) in results]
        if not owners or not made.outputs:
            return "tangent" if made.kind == "tangent" else "gradient"

        def word(id: int) -> str:
            home = self.level.homes.get(id)
            if home is None:
                term = self.mention(id, part) if len(owners) == 1 else None
                return term.text if term else "weights"
            if home is part or (home.kind != "input" and id not in self.level.results(home)):
                return self.name(id, home.within) or self._differentiated(part, id)
            title = self.titles[home]
            is_shared = home.kind == "stretch" or ", " in title.partition("(")[0]
            return (is_shared and self.name_on_card(id, home)) or title.partition("(")[0]

        first, *others = dict.fromkeys(map(word, owners[:MAX_COMPARED]))
        together = f"({shortened(', '.join([first, *others]), MAX_TITLE)})" if others else first
        return self.labels.derivative(
            made, owners[0], lambda id: together if id == owners[0] else word(id)
        )

    def _differentiated(self, part: Part, id: int) -> str:
        """The nameless value that a pass starts from, as its call has it."""
        is_start = part.made is not None and id in self.labels.starts(part.made)
        is_call = part.site is not None and part.site.callee == "grad" and part.within.is_written
        text = part.site.operands[0] if part.site and is_call and part.site.operands else ""
        term = quoted(text.removesuffix(".sum()") if self.trace.shapes[id] else text)
        return term.within(ATOM) if is_start and 0 < len(term.text) <= MAX_CALL else "·"

    def mention(self, id: int, part: Part) -> Term | None:
        """How the formula of a part writes a number, a named value or another card's result."""
        trace, level = self.trace, self.level
        name = self.name(id, part.within)
        if name is None and level.past_cuts(id) != id:
            return self.mention(level.past_cuts(id), part)
        home = level.homes.get(id)
        if home is None and name is None and self.labels.is_number(id):
            return number_term(trace.value(id))
        if home is not None and home.kind == "input" and len(home.members) == 1:
            name = self.titles.get(home) or name
            if name and home.site and name == quoted(arithmetic_at(home.site)).text:
                return Term(name, SUM)
        elif name is None and home is not None and home is not part and home.kind != "repeat":
            return self._by_title(id, home, part)
        elif name is None and home is None:
            name = trace.former_names.get(id)
        if name and id in trace.parameters:  # every layer has a weight
            name = ".".join(name.split(".")[-2 if name.endswith((".weight", ".bias")) else -1 :])
        return Term(shortened(name, 16)) if name else None

    def _by_title(self, id: int, home: Part, reader: Part) -> Term | None:
        """A nameless result of another card, if that card's title says which is meant."""
        title = self.titles.get(home, "")
        is_clear = len(title) <= MAX_CALL and list(self.titles.values()).count(title) == 1
        if is_clear and (home.call or home.made) and not self.variable(home):
            is_callee = home.call and home.call.kind != "scope" and "(" not in title
            return Term(f"{title}(…)" if is_callee else title)  # the result, not the module
        if reader.within.is_written or id != home.last:  # only a layer has no source to quote
            return None
        return quoted(title) if is_clear or title == self.trace.former_names.get(id) else None
