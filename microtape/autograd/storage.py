"""Copying and pickling leaves.

Stored pickles name `restore_tensor` and this module, so neither may ever move, and every format
version that was released must keep loading.
"""

from typing import Any

from microtape._engine import Tensor, add_method

FORMAT_VERSION = 1


def reduce_tensor(self: Tensor) -> tuple[Any, ...]:
    node = self._node
    if not self.is_leaf:
        raise RuntimeError(
            f"Only leaves can be copied or pickled, but {node} is part of a graph. "
            "Store t.detach() for its numbers, or use t.copy() for a copy in the graph."
        )
    fields: dict[str, Any] = {"data": node.value, "requires_grad": node.tracked, "name": node.name}
    if (accumulator := node.accumulator) is not None:
        fields["grad"] = None if self.grad is None else self.grad._node.value
        fields["attached"] = accumulator.attached
        fields["grad_req"] = "write" if accumulator.overwrites else "add"
        if not accumulator.keeps if node.tracked else accumulator.stays_null:
            fields["grad_req"] = "null"
    return restore_tensor, (FORMAT_VERSION, type(self), fields), getattr(self, "__dict__", None)


def restore_tensor(version: int, kind: type[Tensor], fields: dict[str, Any]) -> Tensor:
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This tensor was stored in format {version}, and this microtape reads up to format "
            f"{FORMAT_VERSION}. Upgrade microtape to open it."
        )
    tensor = kind.__new__(kind)
    Tensor.__init__(tensor, fields["data"], fields["requires_grad"], fields["name"])
    if "grad_req" in fields:
        accumulator = tensor._accumulator()
        accumulator.stays_null = fields["grad_req"] == "null"
        accumulator.keeps = fields["requires_grad"] and not accumulator.stays_null
        accumulator.overwrites = fields["grad_req"] == "write"
        accumulator.attached = fields["attached"]
        tensor.grad = fields["grad"]
    return tensor


add_method("__reduce__", reduce_tensor)
