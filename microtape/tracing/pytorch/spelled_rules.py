"""A simple op's rule as the ops that PyTorch runs for it, so that a lane can show its formula."""

from functools import cache
from typing import Any, NamedTuple

from microtape.tracing.pytorch.entry import Entry, holding, literal
from microtape.tracing.pytorch.library import torch
from microtape.tracing.pytorch.vocabulary import Described, Indexing, describe, name_of

MAX_STEPS = 8
SIMPLE = ("reshape", "total", "average", "normaliser", "log_normaliser")
GRADIENT, RESULT, FIRST_INPUT = range(3)  # what a rule reads; its own results come after those
# PyTorch has one kernel for each of these. A student wants to see what is in it.
WRITTEN_OUT: dict[str, Any] = {
    "tanh_backward": lambda g, y: torch.mul(g, torch.sub(1, torch.pow(y, 2))),
    "sigmoid_backward": lambda g, y: torch.mul(torch.mul(g, torch.sub(1, y)), y),
    "_softmax_backward_data": lambda g, y, dim, _: y * (g - torch.sum(g * y, dim, keepdim=True)),
    "_log_softmax_backward_data": lambda g, y, dim, _: (
        g - y.exp() * torch.sum(g, dim, keepdim=True)
    ),
}


class Register(NamedTuple):
    number: int


class Spelling(NamedTuple):
    steps: list[Described]  # their operands are registers and numbers
    result: Register | None  # None for exactly zero


class Speller:
    def __init__(self) -> None:
        self._known: dict[Any, Spelling | None] = {}

    def spelling(self, entry: Entry, position: int, values: list[Any]) -> Spelling | None:
        """`values` are those of the gradient and the inputs. None if the rule is not simple."""
        op, how = entry.op, entry.how
        assert op is not None
        if not (op.is_elementwise or op.role in SIMPLE or op.notation == "@"):
            return None
        if how.dice or how.autocast or how.is_own or isinstance(how.function, Indexing):
            return None
        kinds = [(v.shape, v.dtype) if isinstance(v, torch.Tensor) else repr(v) for v in values]
        key = how.function, repr((how.args, how.kwargs)), position, *kinds
        if key not in self._known:
            try:
                self._known[key] = overheard(entry, position, values)
            except RuntimeError:
                self._known[key] = None
        return self._known[key]


def applied(spelling: Spelling, entries: list[Entry], values: list[Any]) -> Entry | None:
    """Run it on the gradient, the result and the inputs, and make an entry for each step."""
    entries, values = entries.copy(), values.copy()
    for op, options, how, operands in spelling.steps:
        inputs = [entries[x.number] if isinstance(x, Register) else literal(x) for x in operands]
        given = [values[x.number] if isinstance(x, Register) else x for x in operands]
        values.append(how.results(given)[0])
        entries.append(holding(values[-1], op, tuple(inputs)))
        entries[-1].how, entries[-1].options = how, options
    return None if spelling.result is None else entries[spelling.result.number]


def overheard(entry: Entry, position: int, values: list[Any]) -> Spelling | None:
    gradient, *inputs = (v.clone() if isinstance(v, torch.Tensor) else v for v in values)
    if not isinstance(inputs[position], torch.Tensor) or entry.dtype.is_complex:
        return None
    leaf = inputs[position].requires_grad_()
    result = entry.how.results(inputs)[0]
    edges = [node for node, _ in result.grad_fn.next_functions] if result.grad_fn else []
    places = [i for i, node in enumerate(edges) if getattr(node, "variable", None) is leaf]
    if len(places) != 1 or result.dtype is not gradient.dtype or not result.numel():
        return None
    # With recording on, PyTorch takes a formula that it can differentiate again.
    with ear_class()([gradient, result, *inputs]) as ear:
        sent = result.grad_fn(gradient)
    sent = sent[places[0]] if isinstance(sent, tuple) else sent
    if ear.is_lost or sent is None or len(ear.steps) > MAX_STEPS:
        return None
    if ear.zeros is not None:
        return Spelling([], None) if address(sent) == address(ear.zeros) else None
    return (
        Spelling(ear.steps, ear.registers[key]) if (key := address(sent)) in ear.registers else None
    )


def address(tensor: Any) -> Any:
    """Equal for two tensors that are the same numbers in the same arrangement."""
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


@cache
def ear_class() -> Any:
    class Ear(torch.utils._python_dispatch.TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # or PyTorch would take seconds to import its compiler

        def __init__(self, known: list[Any]) -> None:
            super().__init__()
            self.held, self.steps, self.is_lost, self.zeros = known, list[Described](), False, None
            self.registers = {
                address(value): Register(number)
                for number, value in enumerate(known)
                if isinstance(value, torch.Tensor)
            }

        def __torch_dispatch__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name, kwargs = name_of(function), kwargs or {}
            if name in WRITTEN_OUT:
                with self:
                    return WRITTEN_OUT[name](*args)
            if name == "pow" and isinstance(args[1], float | int) and args[1] == 1:
                return args[0].view_as(args[0])  # as in the slope of x²
            result = function(*args, **kwargs)
            if name == "zeros_like":
                self.zeros = result
            elif name.endswith("_") or not isinstance(result, torch.Tensor):
                self.is_lost = True  # it writes in place, or it branches on the numbers
            elif address(result) not in self.registers:
                # A view would refuse a gradient that is laid out otherwise than this one.
                function = torch.reshape if name == "view" else function
                self._add(describe(function, args, kwargs), result)
            return result

        def _add(self, step: Described, result: Any) -> None:
            operands = [
                self.registers.get(address(x)) if isinstance(x, torch.Tensor) else x
                for x in step.operands
            ]
            self.is_lost |= not operands or any(x is None for x in operands)
            self.steps.append(step._replace(operands=operands))
            self.registers[address(result)] = Register(len(self.held))
            self.held.append(result)

    return Ear
