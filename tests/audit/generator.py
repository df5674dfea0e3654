"""Seeded source programs, for microtape or PyTorch, in the many ways that people write models."""

import random

HEADERS = {
    "microtape": "import microtape as lib\nfrom microtape import nn, optim\n",
    "torch": "import torch as lib\nfrom torch import nn, optim\n",
}
LAYERS = ["nn.Linear(4, 4)"] * 4 + ["nn.Tanh()", "nn.Sigmoid()", "nn.LayerNorm(4)", "nn.GELU()"]
NAMES = ["h", "z", "out", "state", "hidden", "a", "b", "q", "gate", "mixed", "code", "feats"]


def indented(lines):
    return [f"    {line}" for line in lines]


class Writer:
    """Every array has the shape (3, 4), so any value fits anywhere."""

    def __init__(self, seed, library):
        self.rng, self.library = random.Random(seed), library
        self.lines, self.functions, self.pairs, self.classes = [], [], [], []
        self.count = 0

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def chance(self, share):
        return self.rng.random() < share

    def layer(self):
        pick = self.rng.choice
        if self.classes and self.chance(0.3):
            return f"{pick(self.classes)}()"
        if self.chance(0.25):
            period = [pick(LAYERS) for _ in range(self.rng.randint(1, 3))]
            layers = period * self.rng.randint(1, 4) + [pick(LAYERS)] * self.chance(0.5)
            return f"nn.Sequential({', '.join(layers)})"
        return pick(LAYERS)

    def expression(self, values, callees, depth=2, start=None):
        """It reads `start`, if that is given, so that a chain stays connected."""
        pick = self.rng.choice
        if not depth:
            return start or pick(values)
        a = self.expression(values, callees, self.rng.randrange(depth), start)
        b = self.expression(values, callees, self.rng.randrange(depth))
        forms = [f"lib.tanh({a})", f"(lib.sin({a}) * 0.7)", f"({a} + {b})", f"lib.tanh({a} * {b})"]
        forms += [f"({a} - 0.5 * {b})", f"({a} / (1 + {b} ** 2))", f"({a} - {b}.mean(0))"]
        forms += [f"({a} + {b}.detach())", f"lib.softmax({a}, -1)", f"({a} + lib.randn(3, 4))"]
        forms += [f"lib.tanh({a} @ {b}.T @ {b})", f"{a}.reshape(4, 3).sin().reshape(3, 4)"]
        return f"{pick(callees)}({a})" if callees and self.chance(0.45) else pick(forms)

    def statements(self, values, callees, lists, count, depth=0):
        """The last of `values` is the latest, which each statement carries on."""
        lines, rng = [], self.rng
        for _ in range(count):
            last, kind = values[-1], rng.random()
            name = last if depth or self.chance(0.3) else rng.choice(NAMES)
            value = self.expression(values, callees, 2, last)
            if kind < 0.12 and depth < 2:
                turn = self.statements([*values], callees, lists, rng.randint(1, 2), depth + 1)
                if self.chance(0.3):
                    other = self.statements([*values], callees, [], 1, 2)
                    turn = [f"if t{depth} % 3:", *indented(turn), "else:", *indented(other)]
                lines += [f"for t{depth} in range({rng.randint(1, 6)}):", *indented(turn)]
                continue
            if kind < 0.2 and lists:
                step = rng.choice(["layer({})", "lib.tanh(layer({}))", "{0} + layer({0})"])
                lines += [f"for layer in {rng.choice(lists)}:", f"    {last} = {step.format(last)}"]
                continue
            if kind < 0.28 and self.pairs and not depth:
                other = rng.choice([each for each in NAMES if each != name])
                lines += [f"{name}, {other} = {rng.choice(self.pairs)}({value})"]
                lines += [f"{name} = {name} * lib.cos({other})"]
                values.append(other)
            elif kind < 0.33:
                terms = f"{value} * k for k in range(1, {rng.randint(2, 5)})"
                lines.append(f"{name} = {rng.choice([f'sum({terms})', f'sum([{terms}])'])} / 4")
            elif kind < 0.39:
                side = self.fresh("fixed")
                cut = [f"{side} = {value}.detach()"]
                quiet = ["with lib.no_grad():", f"    {side} = {value}"]
                lines += [*rng.choice([cut, quiet]), f"{name} = {last} - 0.3 * {side}"]
            else:
                lines.append(f"{name} = {value}")
            values.append(name)
        return lines

    def add_function(self):
        name, values = self.fresh("helper"), ["v"]
        body = self.statements(values, self.functions, [], self.rng.randint(0, 2))
        results = [self.expression(values, [], 1, values[-1]) for _ in range(1 + self.chance(0.4))]
        self.lines += [f"def {name}(v):", *indented([*body, f"return {', '.join(results)}"])]
        (self.pairs if results[1:] else self.functions).append(name)

    def parts(self, prefix):
        """Lines that make some layers and a list of them, and the names of both."""
        names = [prefix + self.fresh("fc") for _ in range(self.rng.randint(1, 3))]
        lines, lists = [f"{name} = {self.layer()}" for name in names], []
        if self.chance(0.4):
            lists.append(prefix + self.fresh("stack"))
            layers = [self.layer() for _ in range(self.rng.randint(1, 2))] * self.rng.randint(1, 4)
            holder = "nn.ModuleList" if self.library == "torch" else "list"
            lines.append(f"{lists[0]} = {holder}([{', '.join(layers)}])")
        return lines, names, lists

    def add_class(self):
        name, values = self.fresh("Block"), ["x"]
        setup, layers, lists = self.parts("self.")
        body = self.statements(values, layers * 2 + self.functions, lists, self.rng.randint(0, 3))
        body.append(f"return {self.expression(values, layers, 2, values[-1])}")
        init = ["def __init__(self):", *indented(["super().__init__()", *setup])]
        methods = [*init, "def forward(self, x):", *indented(body)]
        self.lines += [f"class {name}(nn.Module):", *indented(methods)]
        self.classes.append(name)

    def step(self, layers, lists):
        values = ["data", "start"]
        lines = ["start = data * w"]
        lines += self.statements(values, layers * 2 + self.functions, lists, self.rng.randint(1, 5))
        terms = [f"({values[-1]} ** 2).mean()"]
        if self.chance(0.2):
            call = f"grad({values[-1]}.sin().sum(), w, create_graph=True)"
            call = f"lib.autograd.{call}[0]" if self.library == "torch" else f"lib.{call}"
            lines.append(f"slope = {call}")
            terms.append("(slope ** 2).sum()")
        if self.chance(0.3):
            lines += ["total = 0", "for k in range(1, 5):"]
            lines += [f"    total = total + (k * {self.expression(values, layers, 1)}).sin().sum()"]
            terms.append("0.1 * total")
        return [*lines, f"loss = {' + '.join(terms)}", "loss.backward()"]

    def program(self):
        for _ in range(self.rng.randint(0, 2)):
            self.add_function()
        for _ in range(self.rng.randint(0, 2)):
            self.add_class()
        setup, layers, lists = self.parts("")
        setup += ["w = lib.randn(3, 4, requires_grad=True)", "table = lib.randn(9, 4)"]
        weights = "".join(f", *{name}.parameters()" for name in layers)
        setup.append(f"optimizer = optim.SGD([w{weights}], lr=0.01)")
        step = ["data = table[turn : turn + 3] * 0.5", *self.step(layers, lists)]
        if self.chance(0.5):
            step += ["optimizer.step()", "optimizer.zero_grad()"]
        body = [f"for turn in range({self.rng.choice([1, 1, 2, 3])}):", *indented(step)]
        if self.chance(0.3):
            body += ["with lib.no_grad():", f"    score = {layers[0]}(data).mean().item()"]
        if self.chance(0.5):
            body = ["def train():", *indented([*body, "return loss"]), "loss = train()"]
        ending = ["with recording() as tape:", *indented(body)]
        return HEADERS[self.library] + "\n".join([*self.lines, *setup, *ending]) + "\n"


def generated(seed, library):
    """It leaves `loss`, `w` and `tape` behind, and expects `recording` to be defined."""
    return Writer(seed, library).program()
