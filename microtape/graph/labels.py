"""What each node is called, and its formula in terms of what its inputs are called."""

from collections import Counter
from itertools import groupby

import numpy as np

from microtape._engine import Op
from microtape.graph.formulas import ATOM, NEGATION, POWER, Term, called, symbol, written
from microtape.graph.numbers import number, subscript, superscript
from microtape.graph.passes import Pass
from microtape.graph.table import SPECIAL_OPS, Table

COUNTED = 3000  # later nodes are numbered by their id, which needs no counting
MAX_INLINE = 14  # characters of a slope such as cos(u) that stands for itself
MAX_NAME = 40
MAX_SEARCH_HITS = 200


class Labels:
    """Unnamed nodes are numbered as in a textbook: v₁ for a result, g₁ on a gradient's way."""

    def __init__(
        self, table: Table, names: dict[int, str], ends: list[int], passes: list[Pass]
    ) -> None:
        # The columns but not the table, which keeps its labels: a cycle would delay freeing both.
        self._engine, self._ops, self._inputs = table.engine, table.ops, table.inputs
        self._orders, self._origins = table.orders, table.origins
        self._names, self._passes = names, passes
        self._terms: dict[int, Term] = {}
        self._claims: dict[int, list[tuple[Pass, int]]] = {}  # whose gradient a node is
        self._seeds = {id: made for made in passes for id in made.seeds}
        for made in passes:
            # Beyond the first order, a name such as ∂³y/∂v₁∂x² would only be in the way.
            is_higher = self._origins[made.outputs[0]] is not None
            for id, gradient in made.gradients.items():
                if self._origins[id] is None and (not is_higher or self._is_notable(id)):
                    self._claims.setdefault(gradient, []).append((made, id))
        if len(ends) == 1 and self._origins[ends[0]] is None and self._ops[ends[0]]:
            taken = set(names.values())
            self._terms[ends[0]] = Term(next((n for n in "yfz" if n not in taken), "result"))
        self._count_off()

    def name(self, id: int) -> str | None:
        """The user's name for a node, or else the derivative that it is."""
        return self._names.get(id) or next(iter(self.derivatives(id, 1)), None)

    def label(self, id: int) -> str:
        return self.term(id).text

    def term(self, id: int, consumer: int | None = None) -> Term:
        """How a node is written in a formula. One that serves several gradients fits its reader."""
        if consumer is not None and id not in self._names:
            for made, owner in self._claims.get(id, ()):
                if owner == self._origins[consumer] and made.order == self._orders[consumer]:
                    return Term(self.derivative(made, owner), POWER)
        if id in self._names:
            return Term(shortened(self._names[id]))
        name = self.name(id)
        if name is not None:
            return Term(name, POWER)
        if id in self._seeds:
            order = self._orders[id]
            return Term("seed" + (subscript(order) if order > 1 else ""))
        if self.is_number(id):
            text = number(self._engine[id].value)
            return Term(text, NEGATION if text.startswith("−") else ATOM)
        return self._terms.get(id) or Term(self._letter(id) + subscript(id))

    def is_number(self, id: int) -> bool:
        """Whether a node is a nameless constant number, which is written as its value."""
        node = self._engine[id]
        is_bare = self._ops[id] is None and not (node.tracked or node.no_grad)
        return is_bare and not node.shape and id not in self._names

    def formula(self, id: int) -> str:
        if self._ops[id] in (None, "seed", "zero", "constant", "unknown"):
            return ""
        return self.applied(id, [self.term(source, id) for source in self._inputs[id]]).text

    def applied(self, id: int, inputs: list[Term]) -> Term:
        node, op = self._engine[id], shortened(self.op_name(id) or "")
        if node.truncated:
            return Term(f"{op}(…)")
        if self._ops[id] == "identity":
            return inputs[0]
        if isinstance(node.op, Op) and not node.op.pure:  # a user's `gate` is not ours
            return called(op, inputs, node.options)
        return written(op, inputs, node.options)

    def op_name(self, id: int) -> str | None:
        op, made_by = self._ops[id], self._engine[id].op
        return op if made_by is None or op in SPECIAL_OPS else made_by.name

    def rule(self, id: int) -> str:
        origin = self._origins[id]
        return "" if origin is None else f"rule of {self.with_op(origin)}"

    def summed_for(self, id: int) -> int | None:
        """The node whose contributions this one adds up, if it does."""
        return next((made.sums[id] for made in self._passes if id in made.sums), None)

    def with_op(self, id: int) -> str:
        """A node and its op, as in `h (sin)`."""
        label, op = self.label(id), self.op_name(id)
        is_plain = op is None or self.is_inline(id) or self._origins[id] is not None
        return label if is_plain else f"{label} ({shortened(symbol(op or ''))})"

    def is_inline(self, id: int) -> bool:
        return id in self._inline

    def search(self, text: str) -> list[int]:
        """The ids of the nodes whose name, label or op contains `text`; exact names first."""
        wanted = text.casefold().strip()
        if not wanted:
            return []
        candidates = sorted({*self._names, *self._terms, *self._claims})
        labels = {id: (self.name(id) or self.label(id)).casefold() for id in candidates}
        hits = [id for id, label in labels.items() if label == wanted]
        hits += [id for id, label in labels.items() if wanted in label]
        ops = {op for op in set(self._ops) if op and wanted in op.casefold()}
        hits += [id for id, op in enumerate(self._ops) if op in ops]
        return list(dict.fromkeys(hits))[:MAX_SEARCH_HITS]

    # Derivatives

    def owners(self, id: int) -> list[tuple[Pass, int]]:
        """The nodes whose gradient this one is. An addition passes one gradient to several."""
        claims = self._claims.get(id, [])
        if len(claims) > 1 and not claims[0][0].added:  # the user will have asked for a leaf's
            return sorted(claims, key=lambda claim: not self._engine[claim[1]].leaf)
        if len(claims) > 1 and id not in self._seeds:
            return sorted(claims, key=lambda claim: not self._is_notable(claim[1]))
        return claims

    def _is_notable(self, id: int) -> bool:
        return id in self._names or self._engine[id].leaf

    def derivatives(self, id: int, limit: int) -> list[str]:
        if id in self._seeds and not self._is_one(id):
            return []
        return [self.derivative(made, owner) for made, owner in self.owners(id)[:limit]]

    def derivative(self, made: Pass, id: int) -> str:
        """The name of a node's gradient in a pass, such as ∂²L/∂x²."""
        if self._origins[id] is not None:
            return f"gradient of {self.label(id)}"
        variables = [id]
        while len(made.outputs) == 1 and self.owners(made.outputs[0]):
            made, earlier = self.owners(made.outputs[0])[0]
            variables.append(earlier)
        parts = [self.term(output).within(ATOM) for output in made.outputs[:3]]
        if len(made.outputs) > 3:
            parts[1:] = ["…"]
        top = parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
        runs = [(label, len(list(run))) for label, run in groupby(map(self.label, variables))]
        bottom = "".join(f"∂{label}{power(count)}" for label, count in runs)
        return f"∂{power(len(variables))}{top}/{bottom}"

    def _is_one(self, seed: int) -> bool:
        value = self._engine[seed].value
        return value is not None and bool(np.all(value == 1))

    # Numbering

    def _letter(self, id: int) -> str:
        if self._ops[id] is None:
            return "p" if self._engine[id].tracked else "c"
        return "v" if self._origins[id] is None else "g"

    def _count_off(self) -> None:
        self._inline: set[int] = set()
        counts: Counter[str] = Counter()
        flowing = set(self._seeds)  # those that carry their own lane's gradient
        for id, inputs in enumerate(self._inputs[:COUNTED]):
            if any(i in flowing and self._orders[i] == self._orders[id] for i in inputs):
                flowing.add(id)
            is_known = id in self._names or id in self._claims or id in self._seeds
            if is_known or id in self._terms or self.is_number(id):
                continue
            if self._origins[id] is not None and id not in flowing:
                slope = self.applied(id, [self.term(source) for source in inputs])
                if len(slope.text) <= MAX_INLINE:
                    self._terms[id] = slope
                    self._inline.add(id)
                    continue
            letter = self._letter(id)
            counts[letter] += 1
            self._terms[id] = Term(letter + subscript(counts[letter]))


def power(n: int) -> str:
    return superscript(n) if n > 1 else ""


def shortened(name: str) -> str:
    half = MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"
