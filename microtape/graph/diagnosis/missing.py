"""Why a gradient is None: the tensor is a constant, the pass misses it, or `.grad` is not kept."""

from collections.abc import Iterator

from microtape._engine import Node
from microtape.graph.diagnosis.flow import Cause, Flow, history, is_same, op_name

ON_A_TAPE = "Compute inside mt.record(), and diagnose the tape, to be sure."
WHOLE_NUMBERS = "Use a smooth stand-in, such as sigmoid for a comparison or softmax for argmax."
IN_MICROTAPE = "Use microtape's ops on the tensor itself: mt.exp for math.exp, mt.stack for a list."


def why_constant(node: Node, name: str, is_output: bool) -> Cause:
    """The cause for a tensor that does not require grad."""
    if node.no_grad:
        remedy = f"Compute {name} outside the mt.no_grad() block."
        if not is_output:
            remedy += " To update a parameter there, write w -= step, not w = w - step."
        what = f"{name} comes from ops under no_grad, so it is a constant and has no gradient."
        return Cause("no_grad", node, "no_grad", what, remedy)
    if node.dtype.kind != "f":
        what = f"{name} has dtype {node.dtype}, and whole numbers and booleans have no slope."
        if is_output:
            return Cause("zero_gradient_op", node, "no slope", what, WHOLE_NUMBERS)
        return Cause("not_tracked", node, "", what, "Make it from floats, with requires_grad=True.")
    if any(op_name(earlier) == "detach" for earlier in history([node])):
        what = f"{name} is a constant, because it comes from .detach() or .data."
        remedy = "Leave the detach out"
        remedy += "." if is_output else ", or call .requires_grad_() to start a new graph from it."
        return Cause("detached", node, "", what, remedy)
    if is_output:
        what = f"{name} is a constant: nothing that it was computed from requires grad."
        remedy = (
            "Make its inputs with requires_grad=True, and keep them out of .item() and NumPy. "
            "If it is a gradient, ask mt.grad for it with create_graph=True."
        )
    else:
        what = f"{name} does not require grad, so no gradient is computed for it."
        remedy = "Make it with requires_grad=True, and then compute with it again."
    return Cause("not_tracked", node, "", what, remedy)


def descendants(x: Node, nodes: list[Node]) -> list[Node]:
    """Those of `nodes` that are known to come from `x`, oldest first."""
    reached: set[int] = set()
    found = []
    for node in sorted(nodes, key=lambda node: node.serial):
        if is_same(node, x) or any(source.serial in reached for source in node.inputs):
            reached.add(node.serial)
            found.append(node)
    return found


def cuts_after(flow: Flow, x: Node) -> Iterator[Cause]:
    """The places where a known way from `x` to the output stops being tracked."""
    name, y = flow.name(x), flow.output_name()
    after = descendants(x, list(history(flow.outputs)))
    tracked = {node.serial for node in after if node.tracked}
    for node in after:
        if not any(source.serial in tracked for source in node.inputs):
            continue
        if op_name(node) == "detach":
            what = (
                f"{name} reaches {y} only through {flow.describe(node)}, which passes no gradient."
            )
            remedy = f"Remove the .detach() or .data if {name} should learn from {y}."
            yield Cause("detached", node, "", what, remedy)
        elif node.no_grad:
            what = f"{name} reaches {y} only through {flow.describe(node)}, made under no_grad."
            remedy = f"Compute {flow.name(node)} outside the mt.no_grad() block."
            yield Cause("no_grad", node, "no_grad", what, remedy)
        elif not node.tracked:
            what = (
                f"{name} reaches {y} only through {flow.describe(node)}, whose result has dtype "
                f"{node.dtype} and so no slope."
            )
            yield Cause("zero_gradient_op", node, "no slope", what, WHOLE_NUMBERS)
        elif op_name(node) in ("seed", "constant"):
            what = f"The derivative {y} is the same whatever {name} is, so its gradient is zero."
            yield Cause("zero", flow.outputs[0], "", what, "That is the right answer.")
            return


def escapes_after(flow: Flow, x: Node) -> Iterator[Cause]:
    name = flow.name(x)
    for node in descendants(x, [x, *flow.snapshot.subject.engine]):
        if node.escaped:
            which = name if is_same(node, x) else f"{flow.describe(node)}, which comes from {name},"
            what = (
                f"The numbers of {which} left the graph through .item(), .numpy(), float() or "
                f"NumPy. No gradient flows back that way, and nothing else links {name} to "
                f"{flow.output_name()}."
            )
            yield Cause("left_graph", node, "left the graph", what, IN_MICROTAPE)
            return


def possible_cuts(flow: Flow, name: str) -> Iterator[Cause]:
    """Cuts whose past was not kept, so that `x` may lie behind them."""
    start = f"No gradient flows from {flow.output_name()} to {name}."
    nodes = sorted(history(flow.outputs), key=lambda node: node.serial)
    for node in nodes:
        if node.no_grad and not node.inputs and node.serial in flow.snapshot.ids:
            what = f"{start} The link may be {flow.name(node)}, which was made under no_grad."
            remedy = f"If so, compute it outside the mt.no_grad() block. {ON_A_TAPE}"
            yield Cause("no_grad", node, "no_grad", what, remedy)
            break
    for node in nodes:
        if op_name(node) == "detach" and any(ghost.truncated for ghost in history(node.inputs)):
            what = f"{start} It may lie behind {flow.describe(node)}, whose past was kept in part."
            yield Cause("detached", node, "", what, f"If so, remove the detach. {ON_A_TAPE}")
            break


def why_unreached(flow: Flow, x: Node) -> list[Cause]:
    """The causes for a tracked tensor that the pass does not come to."""
    known = list(cuts_after(flow, x))
    if known:
        return known
    name, y = flow.name(x), flow.output_name()
    if not flow.outputs[0].tracked and (
        flow.outputs[0].no_grad or flow.outputs[0].dtype.kind != "f"
    ):
        return [why_constant(flow.outputs[0], y, is_output=True)]
    if x.escaped or all(x.serial < output.serial for output in flow.outputs):
        likely = list(escapes_after(flow, x)) or list(possible_cuts(flow, name))
        if likely:
            return likely
        remedy = f"Check that {name} is used."
        if flow.outputs[0].source is None:
            remedy += f" A comparison, .item() or NumPy on the way also hides a link. {ON_A_TAPE}"
        return [Cause("unreached", x, "", f"{y} was not computed from {name}.", remedy)]
    what = (
        f"{y} was not computed from {name}, which was made, changed or set to require grad later."
    )
    remedy = f"If {y} should depend on it, compute {y} again."
    return list(possible_cuts(flow, name)) or [Cause("unreached", x, "", what, remedy)]


def why_not_stored(flow: Flow, x: Node) -> Iterator[Cause]:
    """The cause for a `.grad` that is None although the pass reaches its tensor."""
    account, name, y = x.account, flow.name(x), flow.output_name()
    if account is None or not account.keeps:
        if x.leaf:
            what = f'{name} stores no gradient, after drop_grad() or attach_grad("null").'
        else:
            what = (
                f"{flow.describe(x)} is an intermediate result, and only leaves keep their "
                "gradients, so its .grad is None."
            )
        remedy = f"Call .retain_grad() on it before {flow.backward_call()}."
        if not x.leaf:
            remedy += " If it is meant to be a parameter, use .detach().requires_grad_()."
        yield Cause("not_retained", x, "", what, remedy)
        return
    passes = [output.last_pass for output in flow.outputs if output.last_pass]
    if any(record.filled_grad for record in passes):
        if account.grad is None:
            what = (
                f"The backward pass from {y} reached {name}, but its .grad is empty now: "
                "zero_grad() or a new GradientCollector cleared it, or it was retained too late."
            )
            remedy = "Call retain_grad() and zero_grad() before backward(), and read .grad after."
            yield Cause("cleared", x, "", what, remedy)
    elif account.grad is None or not account.passes:
        what = f"No backward pass from {y} has filled the .grad of {name} yet."
        if passes:
            what += " mt.grad and mt.gradients return their results, and leave .grad alone."
        yield Cause("no_pass", x, "", what, f"Call {flow.backward_call()}.")
