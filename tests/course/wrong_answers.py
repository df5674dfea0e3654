"""Mistakes that students make, each written as a change to the solution: (old text, new text).

An exercise has one for each of its hints, in their order, and then one that none of them foresees.
"""

WRONG_ANSWERS = {
    "00-tour": [
        [("= 50", "= 3 * 5**2"), ("= 50", "= 5 * 5"), ("= 50", "= 5**3"), ("= 50", "= 10")],
    ],
    "01-chain-rule": [
        [
            ('-24, "b": 16', '8 * 2, "b": 8 * -3'),
            ('-24, "b": 16, "c": 8', '-3, "b": 2, "c": 1'),
            ('-24, "b": 16, "c": 8', '4 * -3, "b": 4 * 2, "c": 4'),
            ('"c": 8', '"c": 1'),
        ],
        [
            ("1 - h**2", "1 - z**2"),
            ("2 * h", "1"),
            ("grad_z * x", "grad_z * w"),
            ("2 * h", "h"),
        ],
        [
            ("w -=", "w +="),
            ("w.grad = None", "pass"),
            ("    return", "        return"),
            ("w -= rate", "w = w - rate"),
        ],
    ],
    "02-order-matters": [
        [
            ('"s": 28', '"s": 14'),
            ('"x": 77', '"x": 28'),
            ('"x": 77', '"x": 7 * 7'),
            ('"x": 77', '"x": 49 + 14'),
            ('"y": 28', '"y": 1'),
        ],
        [
            ('"L", ', ""),
            ('"a"]', '"a"][::-1]'),
            ('"d", "c", "b"', '"b", "d", "c"'),
            ('"b", "a"', '"a", "b"'),
        ],
        [
            ('1 if node == "x" else ', ""),
            ("s in sources", "s in set(sources)"),
            ('node == "x"', "not sources"),
            ("sum(paths[s] for s in sources)", "len(sources)"),
        ],
    ],
    "03-arrays": [
        [
            ("[101,", "[100,"),
            ("[101, 0, 10]", "[1, 10, 100]"),
            ("[101, 0, 10]", "[2, 0, 1]"),
            ("[101, 0, 10]", "[101, 10]"),
        ],
        [("G @ W.T", "X.T @ G"), ("G @ W.T", "W @ G.T"), ("W.T", "W"), ("W.T", "X")],
        [
            ("g.sum", "g.mean"),
            (", keepdims=True", ""),
            ("length == 1", "False"),
            ("while", "if"),
        ],
    ],
    "04-intermediate-gradients": [
        [("13,", "13 * 3,"), ("13,", "3,"), ("13,", "2 * 6,"), ('"L": 1', '"L": 42')],
        [
            (".max()", ".sum()"),
            (".max()", "[0]"),
            (", image)", ", image) * pixels"),
            (", requires_grad=True", ""),
        ],
        [
            ("mt.clip(gradient, -1, 1)", "None"),
            ("mt.clip(gradient, -1, 1)", "mt.minimum(gradient, 1)"),
            ("mt.clip(gradient, -1, 1)", "mt.sign(gradient)"),
        ],
    ],
    "05-cutting-the-graph": [
        [("19}", "2 * 6 * 3 + 1}"), ("19}", "1}"), ("19}", "6 + 1}"), ("42", "6")],
        [(" + (2 * x).detach()", ""), ("-x + (2 * x).detach()", "x"), ("2 * x", "x")],
        [
            (".detach()", ""),
            ("mt.tanh(x)", "x"),
            (" + (mt.sign(x) - soft).detach()", ""),
            (" - soft", ""),
        ],
    ],
    "06-accumulating": [
        [
            ("14", "12"),
            ('"b": 9', '"b": 3 + 9'),
            ('"b": 9', '"b": 3'),
            ("14", "2 + 3 * 2"),
            ("14", "2"),
        ],
        [
            ("with mt.GradientCollector():", "if True:"),
            ("len(piece) / total * ", ""),
            ("len(piece) / total", "1 / len(pieces)"),
            (
                "with mt.GradientCollector():\n        for piece in pieces:",
                "for piece in pieces:\n        with mt.GradientCollector():",
            ),
            (" / total", ""),
        ],
        [
            ("(loss)", "(loss, partial=True)"),
            ("    for w", "    velocities = dict(velocities)\n    for w"),
            ("rate * velocities[w]", "rate * g"),
            ("w.data -=", "w = w -"),
            ("w.data -=", "w.data +="),
        ],
    ],
    "07-higher-orders": [
        [
            (" / math.factorial(k)", ""),
            ("n + 1", "n"),
            (", create_graph=True", ""),
            ("math.factorial(k)", "max(k, 1)"),
        ],
        [
            ("w - mt", "mt"),
            ("w - mt", "w + mt"),
            ("mt.linalg.solve(H, g)", "g / mt.diag(H)"),
            ("mt.linalg.solve(H, g)", "g / H"),
        ],
        [("create_graph", "retain_graph"), ("+ 2", "- 2"), ("2 * t", "2")],
    ],
    "08-when-gradients-go-wrong": [
        [
            ("mt.sqrt(harmless)", "mt.sqrt(x)"),
            ("mt.where(x > 0, mt.sqrt(harmless), 0.0)", "mt.sqrt(harmless)"),
            ("mt.sqrt(harmless)", "harmless"),
        ],
        [("x.max()", "x.mean()"), ("m + ", ""), ("mt.sum", "mt.mean")],
        [
            ("g * (limit / length)", "np.clip(g, -limit, limit)"),
            ("(limit / length)", "(1 / length)"),
            ("length > limit", "length > 0"),
            ("limit / length", "length / limit"),
        ],
    ],
    "09-your-own-op": [
        [
            ("f(x - h)) / (2 * h)", "f(x)) / h"),
            ("(2 * h)", "h"),
            ("(2 * h)", "2 * h"),
            ("- f(", "+ f("),
        ],
        [("g /", "1 /"), ("out**2", "x**2"), ("g /", "g *"), ("out**2", "out.item() ** 2")],
        [
            ("mt.cumsum(g[::-1])[::-1]", "mt.cumsum(g)"),
            (")[::-1]", ")"),
            ("mt.cumsum(g[::-1])[::-1]", "g * np.arange(len(x), 0, -1)"),
            ("mt.cumsum(g[::-1])[::-1]", "g"),
        ],
    ],
    "10-training": [
        [("(64 + 1)", "64"), ("8 * 3 * 3", "3 * 3"), ("8 * (8", "(8")],
        [
            (".mean()", ".sum()"),
            ("-logs", "logs"),
            ("axis=1", "axis=0"),
            ("np.arange(len(labels))", ":"),
            ("log_softmax", "softmax"),
        ],
        [
            ("optimizer.zero_grad()", "pass"),
            ("optimizer.step()", "optimizer.step"),
            ("return loss.item()", ""),
        ],
    ],
    "11-inside-microtape": [
        [
            ("g / b, -g * out", "1 / b, -out"),
            ("-g", "g"),
            ("g / b, -g * out / b", "-g * out / b, g / b"),
            ("out / b", "a / b"),
        ],
        [
            ("if owed[i] == 0:", "if True:"),
            ("in nodes[order[-1]].inputs", "in set(nodes[order[-1]].inputs)"),
            ("return order", "return order[::-1]"),
            ("return order", "pass"),
        ],
        [
            ("[0.0] * len(nodes)", "[0.0 if node.inputs else 1.0 for node in nodes]"),
            ("        if node.inputs:", "        slopes[node.id] = 0.0\n        if node.inputs:"),
            ("+= derivative", "= derivative"),
            (" * slopes[i]", ""),
        ],
    ],
}
