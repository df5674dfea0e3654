"""Where a Trace ends: what was asked for, where a pass starts, and what cuts keep from it."""

from collections.abc import Iterator, Mapping
from typing import Any

from microtape.autograd import failures
from microtape.tracing.model import Failure, Trace
from microtape.tracing.peeking import is_tensor
from microtape.tracing.sites import Site

MAX_NODES = 300_000
MAX_NESTING = 32


def keyed_tensors(y: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each tensor in nested dicts and sequences, with its key if it lies in a dict."""
    if is_tensor(y):
        yield key, y
    elif depth == MAX_NESTING:
        raise ValueError("These outputs nest too deeply, or hold themselves. Give a flat list.")
    elif isinstance(y, Mapping) or hasattr(type(y), "_asdict"):
        for name, item in (y if isinstance(y, Mapping) else y._asdict()).items():
            yield from keyed_tensors(item, f"{key}.{name}" if key else str(name), depth + 1)
    elif isinstance(y, list | tuple):
        for index, item in enumerate(y):
            yield from keyed_tensors(item, key and f"{key}[{index}]", depth + 1)
    else:
        remedy = "Pass the result of a computation on mt.tensor(data, requires_grad=True)."
        if key:
            remedy = f"Leave out {key!r}."
        elif callable(y):
            remedy = "Call it on a tensor first, and pass the result."
        raise TypeError(
            "A graph is made from a tensor, a list or dict of tensors, or a tape, "
            f"not {type(y).__name__}. {remedy}"
        )


def check_size(count: int) -> None:
    if count > MAX_NODES:
        raise ValueError(
            f"This graph has more than {MAX_NODES:,} nodes, which is the limit for a picture. "
            "Draw an earlier tensor or fewer steps, or cut the history with .detach()."
        )


def read_ends(trace: Trace, asked: list[int], own: int, last_filled: list[int]) -> None:
    """A tape stands for the outputs of its last `backward`, or else its last tracked result."""
    if not trace.is_tape:
        trace.ends = list(dict.fromkeys(asked))
        trace.outputs = [id for id in trace.ends if trace.tracked[id]]
        return
    used = {id for inputs in trace.inputs[:own] for id in inputs}
    unused = [id for id in range(own) if id not in used]
    trace.ends = list(last_filled) if trace.backward_pass else unused
    results = (id for id in reversed(range(own)) if id not in trace.ghosts)
    trace.outputs = last_filled or next(([id] for id in results if trace.tracked[id]), [])


def read_failure(trace: Trace, id: int, site: Site, failure: failures.Failure) -> None:
    trace.failure = Failure(id, failure.kind, failure.message)
    trace.roles[id], trace.sites[id] = "failed", site
    if op := trace.ops[id]:
        trace.ops[id] = op._replace(role="failed")
    while trace.calls[id].kind == "library" and (outer := trace.calls[id].parent):
        trace.calls[id] = outer
    if not trace.seeds:  # a leaf that the failed op would have read is no result
        results = (i for i in reversed(range(id)) if trace.ops[i] and i not in trace.ghosts)
        trace.outputs = next(([i] for i in results if trace.tracked[i]), [])
        trace.detached = behind_cuts(trace)


def behind_cuts(trace: Trace) -> set[int]:
    """The nodes behind a cut that gradient reaches by no other path."""
    behind: set[int] = set()
    live = {*trace.ends, *trace.outputs}
    for id in reversed(range(len(trace))) if "detach" in trace.roles else ():
        inputs, origin, is_cut = trace.inputs[id], trace.origins[id], trace.roles[id] == "detach"
        if id in behind or is_cut:
            behind.update(inputs)
        if id in live and not is_cut:
            live.update(i for i in inputs if trace.tracked[id] or not trace.tracked[i])
            if origin is not None:
                live.add(origin)
    return behind - live


def name_ends(trace: Trace, keys: dict[int, str]) -> None:
    """The keys under which they were given outweigh all other names."""
    if trace.failure is not None:  # its variable was never assigned
        keys[trace.failure.id] = "error"
        trace.assigned = {at: n for at, n in trace.assigned.items() if at[1] not in keys}
    trace.names |= keys
    trace.given |= keys.keys()
    for id in trace.names:
        trace.former_names.pop(id, None)


def one_pass(
    trace: Trace, results: list[Any], passes: list[list[Any]], number: int | None, has_failed: bool
) -> list[Any]:
    """The nodes of a tape that a picture starts from: the outputs of one pass, counted from 1.

    With no `number` or no pass, that is all its `results`. After an error it is the latest ones.
    """
    if number is None or not passes:
        return results
    if has_failed:
        since = max(output.serial for output in passes[-1])
        return [node for node in results if node.serial > since] or results
    number = number if number > 0 else len(passes) + 1 + number
    trace.backward_pass = number, len(passes)
    return passes[number - 1]
