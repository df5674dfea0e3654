"""Modules: functions that own parameters."""

import operator
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from threading import get_ident
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from microtape._engine import Scope, Tensor, current_mode, leaves_of
from microtape.nn.state import checked_state
from microtape.nn.traversal import Routes, each_once, joined, parts_at
from microtape.ops.arguments import refusing_options
from microtape.ops.methods import prefer_mixins
from microtape.ops.tensors import as_tensor
from microtape.ops.translations import add_translations, names_of

# The tensors that `functional_call` has put in the place of parameters, for as long as it runs.
STAND_INS: ContextVar[frozenset[Tensor]] = ContextVar("stand_ins", default=frozenset())
BORROWED: dict[int, int] = {}  # by the id of each module that has such tensors: the thread
# While a checkpoint runs again: each module that it has changed, and its attributes before that.
ORIGINALS: ContextVar[dict[int, tuple["Module", dict[str, Any]]] | None]
ORIGINALS = ContextVar("originals", default=None)
BUFFER_METHODS = ("buffers", "named_buffers", "register_buffer")


class Parameter(Tensor):
    """A tensor that a Module trains. It is a leaf, with a copy of `data`.

    >>> mt.nn.Parameter([1, 2])
    tensor([1., 2.], requires_grad=True)
    """

    def __init__(
        self,
        data: Any,
        requires_grad: bool = True,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if isinstance(data, Tensor):
            data, name = data._node.value, data.name if name is None else name
        super().__init__(data, requires_grad, name, dtype)


class Module:
    """A part of a model. Subclass it, store layers and parameters on it, and write `forward`.

    It finds them in its attributes, and in lists, tuples and dicts there. Pictures fold each
    call of a module into one box.

    >>> class Scale(mt.nn.Module):
    ...     def __init__(self):
    ...         self.factor = mt.nn.Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(3.0).item()
    6.0
    """

    training = True
    __buffers: Mapping[str, bool] = MappingProxyType({})  # their names, and whether each is saved

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        prefer_mixins(cls, Module, [*BUFFER_METHODS, *names_of("Module")])
        for name, value in vars(cls).items():
            if isinstance(value, Module | Parameter):
                raise TypeError(
                    f"{cls.__name__}.{name} belongs to the class, so all its models would share "
                    f"it and none would train it. Make it in __init__, as self.{name}."
                )

    def forward(self, *args: Any, **options: Any) -> Any:
        """Compute the result. Call the module itself, as in `model(x)`, rather than this."""
        raise NotImplementedError(
            f"{type(self).__name__} has no forward method. Define `def forward(self, x):` in the "
            "class; check its spelling and its indentation."
        )

    def __call__(self, *args: Any, **options: Any) -> Any:
        if BORROWED:
            refuse_borrowed(self)
        mode = current_mode()
        parent = mode.scope
        try:
            scope = mode.scope = Scope(type(self).__name__, parent, self)
            result = self.forward(*args, **options)
            if type(result) is tuple:  # a picture can then tell which is h, and which is c
                items = ((item, i) for i, item in enumerate(result) if type(item) is Tensor)
                scope.returned = {item._node.serial: i for item, i in items}
            return result
        finally:
            mode.scope = parent

    def __getstate__(self) -> Any:
        refuse_borrowed(self)
        return super().__getstate__()

    def __setattr__(self, name: str, value: Any) -> None:
        is_numbers = isinstance(value, Tensor | np.ndarray) and not isinstance(value, Parameter)
        if is_numbers and isinstance(vars(self).get(name), Parameter):
            raise TypeError(
                f"{type(self).__name__}.{name} is a Parameter, and plain numbers in its place "
                f"would no longer be trained. Change its values with `{name}.data = ...`, or "
                "assign a new nn.Parameter."
            )
        if name in self.__buffers and value is not None:
            value = as_tensor(value)
        if (originals := ORIGINALS.get()) is not None:
            originals.setdefault(id(self), (self, vars(self).copy()))
        super().__setattr__(name, value)
        if isinstance(value, Parameter):
            accumulator = value._accumulator()
            accumulator.label = accumulator.label or str.__str__(
                name
            )  # a shared one keeps its first name

    def parameters(self) -> list[Parameter]:
        """Every parameter in this module and those inside it, each once."""
        parameters = [parameter for _, parameter in self.named_parameters()]
        if not STAND_INS.get():
            warn_of_untrained(self, parameters)
        return parameters

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """`(path, parameter)` for each of `parameters()`, with paths such as "layers.0.weight"."""
        return [(path, part) for path, part in find(self, Tensor) if is_parameter(part)]

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Store a tensor that `state_dict` saves and no optimizer trains, such as a running mean.

        Whatever is assigned to that attribute later is the buffer. With `persistent=False` it is
        not saved.
        """
        if not isinstance(name, str) or not name.isidentifier():
            raise TypeError(
                "register_buffer takes an attribute's name first, as in "
                f'register_buffer("mean", mt.zeros(3)), not {name!r}.'
            )
        if isinstance(tensor, Parameter):
            raise TypeError(f"A Parameter is trained and saved already: write self.{name} = ...")
        setattr(self, name, None if tensor is None else as_tensor(tensor))
        self.__buffers = {**self.__buffers, name: bool(persistent)}

    def buffers(self) -> list[Tensor]:
        """Every buffer in this module and those inside it, each once."""
        return [buffer for _, buffer in Module.named_buffers(self)]

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """`(path, buffer)` for each of `buffers()`."""
        paths: dict[Tensor, str] = {}
        for path, module in find(self, Module):
            for name, buffer in module.__own_buffers().items():
                paths.setdefault(buffer, joined(path, name))
        return [(path, buffer) for buffer, path in paths.items()]

    def __own_buffers(self) -> dict[str, Tensor]:
        held = {name: vars(self).get(name) for name in self.__buffers}
        return {name: t for name, t in held.items() if t is not None and not is_parameter(t)}

    def __saved_buffers(self) -> dict[str, tuple["Module", str]]:
        """The module and the attribute for each path."""
        return {
            joined(path, name): (module, name)
            for path, module in [*Routes(self, searched_in), *find(self, Module)]
            if isinstance(module, Module)
            for name in module.__own_buffers()
            if module.__buffers[name]
        }

    @refusing_options
    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to None."""
        for _, parameter in find(self, Parameter):
            parameter.grad = None

    def train(self, mode: bool = True) -> Self:
        """Set `.training` here and in every module inside. Dropout and BatchNorm go by it."""
        if not isinstance(mode, bool):
            raise TypeError(
                f"train takes True or False, not {type(mode).__name__}: it only switches dropout "
                "and BatchNorm. To fit a model, write a loop with an optimizer from mt.optim."
            )
        for _, module in find(self, Module):
            module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`. Ops are still recorded; `mt.no_grad()` is the switch for that."""
        return self.train(False)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Each parameter and buffer as a new ndarray, by path, for `np.savez(file, **state)`."""
        buffers = {path: getattr(*place) for path, place in self.__saved_buffers().items()}
        saved = saved_parameters(self) | buffers
        return {path: np.array(tensor._node.value) for path, tensor in saved.items()}

    @refusing_options
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy values in from a `state_dict()`, or from `np.load(file)`: all of them, or none."""
        parameters = saved_parameters(self)
        paths = state_dict if isinstance(state_dict, Mapping) else ()
        others = [path for path in paths if isinstance(path, str) and path not in parameters]
        for path, part in parts_at(self, others, searched_in).items():  # a longer way round
            if isinstance(part, Parameter):
                parameters[path] = part
        places = self.__saved_buffers()
        buffers = {path: getattr(*place) for path, place in places.items()}
        arrays = checked_state(type(self).__name__, parameters | buffers, state_dict)
        fresh: dict[Tensor, Tensor] = {}  # a buffer may be a reshape, which cannot be written into
        for path, values in arrays.items():
            if path in parameters:
                parameters[path].data = values
            else:
                module, name = places[path]
                setattr(module, name, fresh.setdefault(buffers[path], Tensor(values)))

    def _parts(self) -> Mapping[str, Any]:
        return vars(self)

    def _settings(self) -> str:
        """What `repr` shows between the brackets, for a layer."""
        return ""

    def __repr__(self) -> str:
        return outline(self, (), Routes(self, searched_in))


add_translations(Module, "Module")


class Sequential(Module):
    """Layers, or plain functions such as `mt.tanh`, applied one after another.

    Index it, slice it or loop over it as you would a list.
    """

    def __init__(self, *layers: Callable[..., Any]) -> None:
        for position, layer in enumerate(layers):
            if isinstance(layer, type):
                raise TypeError(
                    f"Layer {position} of Sequential is the class {layer.__name__} itself. "
                    f"Make one of its kind, with brackets: {layer.__name__}()."
                )
            if not callable(layer):
                raise TypeError(
                    f"Layer {position} of Sequential is {type(layer).__name__}, which cannot be "
                    "called. Give each layer as an argument; for a list, write Sequential(*layers)."
                )
        self._layers = layers

    def forward(self, x: Any) -> Any:
        mode = current_mode()
        try:
            for position, layer in enumerate(self._layers):
                mode.next_layer = position, layer
                x = layer(x)
        finally:
            mode.next_layer = None
        return x

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._layers[operator.index(index)]
        part = Sequential(*self._layers[index])
        part.training = self.training
        return part

    def _parts(self) -> Mapping[str, Any]:
        others = {name: part for name, part in vars(self).items() if name != "_layers"}
        return {str(position): layer for position, layer in enumerate(self._layers)} | others


SEARCHED = (Module, Tensor, list, tuple, dict, set, frozenset)


def find(part: Any, kind: type) -> Iterator[tuple[str, Any]]:
    """`(path, member)` for each member of a kind in `part`, which may be one itself: once each."""
    for path, member in each_once(part, searched_in):
        if BORROWED:
            refuse_borrowed(member)
        if isinstance(member, kind):
            yield path, member


def refuse_borrowed(module: Any) -> None:
    if BORROWED.get(id(module), get_ident()) != get_ident():
        raise RuntimeError(
            f"This {type(module).__name__} was used while functional_call, in another thread, had "
            "other tensors in the place of its parameters. Before the threads start, give each a "
            "model of its own, from copy.deepcopy(model)."
        )


def is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor, Parameter) or tensor in STAND_INS.get()


def saved_parameters(model: Module) -> dict[str, Parameter]:
    """A shared parameter is saved under each of its paths, that of `named_parameters` included."""
    routes = Routes(model, searched_in)
    saved = {path: part for path, part in routes if isinstance(part, Parameter)}
    return saved | dict(find(model, Parameter))


def searched_in(part: Any, path: str) -> list[tuple[Any, Any]]:
    if isinstance(part, Tensor):
        return []
    return [(key, item) for key, item in items_of(part, path) if isinstance(item, SEARCHED)]


def items_of(part: Any, path: str) -> Any:
    if isinstance(part, Module):
        return part._parts().items()
    if isinstance(part, dict):
        return part.items()
    if isinstance(part, list | tuple):
        return enumerate(part)
    if any(isinstance(item, Module | Parameter) for item in part):
        raise TypeError(f"{path} is a set, so its layers have no order and no names. Use a list.")
    return ()


def warn_of_untrained(model: Module, parameters: list[Parameter]) -> None:
    accumulators = {parameter._node.accumulator for parameter in parameters}
    for prefix, module in find(model, Module):
        for name, part in module._parts().items():
            first = part[0] if isinstance(part, list | tuple) and part else part
            if not name.startswith("_") and (reason := why_untrained(first, accumulators)):
                path = ".".join(filter(None, [type(model).__name__, prefix, name]))
                warnings.warn(
                    f"{path} will not be trained or saved: {reason} If it is not meant to be, "
                    "start its name with an underscore.",
                    stacklevel=3,
                )


def why_untrained(value: Any, accumulators: set[Any]) -> str | None:
    if isinstance(value, Tensor):
        # An activation that is kept for later comes from the parameters.
        leaves = leaves_of([value._node]) if not value.is_leaf else [value._node]
        if value.requires_grad and not any(leaf.accumulator in accumulators for leaf in leaves):
            return (
                "it requires grad, but is not a Parameter. Wrap the finished value, as in "
                "nn.Parameter(0.1 * w)."
            )
    elif not isinstance(value, Module) and hasattr(value, "__dict__"):
        held = [item for item in vars(value).values() if isinstance(item, Module | Parameter)]
        if any(p._node.accumulator not in accumulators for _, p in find(held, Parameter)):
            return f"its class {type(value).__name__} holds layers, but is not an nn.Module."
    return None


def outline(part: Any, around: tuple[int, ...], routes: Routes) -> str:
    around = (*around, id(part))

    def text_of(item: Any) -> Any:
        if not isinstance(item, SEARCHED):
            return getattr(item, "__name__", item)
        if id(item) in around or routes.is_cross_reference(part, item):
            return "..."
        return outline(item, around, routes)

    lines = [
        f"({key}): {text_of(item)}"
        for key, item in items_of(part, "")
        if callable(item) or (isinstance(item, SEARCHED) and any(find(item, Module)))
    ]
    if lines:
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(part).__name__}(\n{body}\n)"
    return f"{type(part).__name__}({part._settings()})"
