"""What a program really did, seen without microtape's tape or pictures.

The source runs once more, with a note after every expression and assignment, and a hook on every
tensor. So the values and gradients are the library's own.
"""

import ast
import contextlib
import importlib
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np


@dataclass(eq=False)
class Fact:
    """One value. It has the text of its expression, or a variable, or a layer's place."""

    value: np.ndarray
    tensor: object
    text: str = ""
    variable: str = ""
    callee: object = None
    position: int | None = None
    gradient: np.ndarray | None = None


class Noting(ast.NodeTransformer):
    def visit(self, node):
        if isinstance(node, ast.Assign | ast.For):
            return self.after_binding(node)
        if isinstance(node, ast.Name) and node.id == "w" and isinstance(node.ctx, ast.Load):
            return ast.parse("bound_('w', w)").body[0].value  # an optimizer changes it
        is_value = isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript)
        if not is_value or isinstance(getattr(node, "ctx", None), ast.Store):
            return self.generic_visit(node)
        text = ast.Constant(ast.unparse(node))
        is_named = isinstance(node, ast.Call) and all(
            isinstance(each, ast.Name | ast.Attribute | ast.Load) for each in ast.walk(node.func)
        )
        callee = node.func if is_named else ast.Constant(None)
        return ast.Call(ast.Name("note_", ast.Load()), [self.generic_visit(node), text, callee], [])

    def after_binding(self, node):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [n for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)]
        notes = [ast.parse(f"bound_({n.id!r}, {n.id})").body[0] for n in names]
        self.generic_visit(node)
        if isinstance(node, ast.For):
            node.body[:0] = notes
            return node
        return [node, *notes]


@dataclass
class Witness:
    library: object
    facts: list = field(default_factory=list)
    passes: int = 0
    arrived: dict = field(default_factory=dict)  # in the pass that is running, by tensor
    gradients: dict = field(default_factory=dict)  # of the last `backward()`
    watched: dict = field(default_factory=dict)

    def add(self, result, **words):
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, self.library.Tensor):
                self.facts.append(Fact(array_of(tensor), tensor, **words))
                self.watch(tensor)
        return result

    def watch(self, tensor):
        if tensor.requires_grad and id(tensor) not in self.watched:
            self.watched[key := id(tensor)] = tensor
            tensor.register_hook(lambda g: self.arrive(key, g))

    def arrive(self, key, gradient):
        if gradient is not None:
            self.arrived[key] = array_of(gradient)

    def note(self, result, text, callee):
        if text.endswith(".backward()"):
            self.gradients, self.passes = self.arrived, self.passes + 1
        self.arrived = {}
        for weight in callee.parameters() if isinstance(callee, self.library.nn.Module) else ():
            self.watch(weight)
        return self.add(result, text=text, callee=callee)

    def sequential(self):
        witness = self

        class Sequential(self.library.nn.Sequential):
            def forward(self, x):
                for position, layer in enumerate(self):
                    for weight in layer.parameters():
                        witness.watch(weight)
                    x = witness.add(layer(x), callee=layer, position=position)
                return x

        return Sequential


def array_of(tensor):
    return np.array(tensor.detach().numpy(), float)


def witnessed(source, library, seed):
    library = importlib.import_module(library)
    witness, tree = Witness(library), ast.parse(source)
    imports, tree.body = tree.body[:2], tree.body[2:]
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        names = [each.arg for each in function.args.args]
        function.body[:0] = [ast.parse(f"{name} = {name}").body[0] for name in names[-1:]]
    variables = {"recording": contextlib.nullcontext, "note_": witness.note}
    variables["bound_"] = lambda name, value: witness.add(value, variable=name)
    exec(compile(ast.Module(imports, []), "<witness>", "exec"), variables)
    variables["nn"] = SimpleNamespace(**vars(library.nn) | {"Sequential": witness.sequential()})
    library.manual_seed(seed)
    exec(compile(ast.fix_missing_locations(Noting().visit(tree)), "<witness>", "exec"), variables)
    for fact in witness.facts:
        fact.gradient = witness.gradients.get(id(fact.tensor))
    return witness
