"""One call of PyTorch, with gaps for its tensors, so that it can run again on other numbers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from microtape.tracing.pytorch.library import torch
from microtape.tracing.randomness import put_back


@dataclass(frozen=True)
class Gap:
    position: int


@dataclass(eq=False, slots=True)
class Invocation:
    function: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    writes: frozenset[int] = frozenset()  # the inputs that it may change
    dice: dict[Any, Any] | None = None  # by device, the generator's state, if it drew from that
    autocast: tuple[str, Any] | None = None
    is_own: bool = False  # it runs the user's code
    one_of: str = ""  # the name of the function, if that gave a tuple
    operands: str = "other"  # "leading", "receiver" or "swappable": how its text lists its inputs

    def results(self, values: Sequence[Any]) -> list[Any]:
        """It changes none of the values, and no generator."""

        def filled(item: Any) -> Any:
            if isinstance(item, Gap):
                value = values[item.position]
                is_written = item.position in self.writes and isinstance(value, torch.Tensor)
                return value.clone() if is_written else value
            return item.clone_state() if isinstance(item, torch.Generator) else item

        args, kwargs = mapped((self.args, self.kwargs), filled)
        if not (self.dice or self.autocast):
            return list(items_in(self.function(*args, **kwargs)))
        with ExitStack() as stack:
            if self.autocast:
                stack.enter_context(torch.autocast(*self.autocast))
            if self.dice:
                stack.callback(set_dice, dice_of(self.dice))
                set_dice(self.dice)
            return list(items_in(self.function(*args, **kwargs)))


def mapped(nest: Any, change: Callable[[Any], Any]) -> Any:
    if type(nest) is tuple or type(nest) is list:
        return type(nest)([mapped(item, change) for item in nest])
    if type(nest) is dict:
        return {key: mapped(item, change) for key, item in nest.items()}
    return change(nest)


def items_in(nest: Any) -> Iterator[Any]:
    if isinstance(nest, tuple | list):
        for item in nest:
            yield from items_in(item)
    else:
        yield nest


def tensors_among(nest: Any) -> list[Any]:
    return [item for item in items_in(nest) if isinstance(item, torch.Tensor)]


# Random numbers


def dice_of(devices: Any) -> dict[Any, Any]:
    """The state of each device's generator."""
    return {
        device: torch.get_rng_state()
        if device.type == "cpu"
        else torch.get_device_module(device).get_rng_state(device)
        for device in devices
        if device.type != "meta"
    }


def set_dice(dice: dict[Any, Any]) -> None:
    for device, state in dice.items():
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)


def dice_kept(values: Sequence[Any]) -> ExitStack:
    """A block for the user's own code, which may draw from any generator."""
    stack = ExitStack()
    devices = {torch.device("cpu"), *(tensor.device for tensor in tensors_among(values))}
    stack.callback(set_dice, dice_of(devices))
    stack.enter_context(put_back())
    return stack
