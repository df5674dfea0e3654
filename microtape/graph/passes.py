"""Backward passes as pictures know them, and finding those that the user recorded."""

from dataclasses import dataclass, field

import numpy as np

from microtape._engine import Completion, Contribution, Node, replay
from microtape.graph.table import Table, history_of

MAX_REPLAYED = 100_000  # nodes times passes; beyond it, recorded gradients go unnamed


@dataclass(eq=False)
class Pass:
    order: int
    added: bool  # by `order=`, as opposed to the user's own `create_graph`
    outputs: list[int]
    seeds: list[int] = field(default_factory=list)
    gradients: dict[int, int] = field(default_factory=dict)  # of a node, in order of completion
    sums: dict[int, int] = field(default_factory=dict)  # whose parts each addition adds up
    remarks: list[str] = field(default_factory=list)
    events: list[Contribution | Completion] = field(default_factory=list)


def recorded_passes(table: Table) -> list[Pass]:
    """The passes made with `create_graph`, each with the nodes that are complete gradients.

    The engine does not note which node is whose gradient. So each pass is replayed, and the
    replay's nodes are matched with the recorded ones that were made in the same way.
    """
    if "seed" not in table.ops:
        return []
    recipes = Recipes()
    recipes.learn(table.engine)
    recorded = {recipes.code_of(node): id for id, node in enumerate(table.engine)}
    passes: list[Pass] = []
    for seed, (op, output) in enumerate(zip(table.ops, table.origins, strict=True)):
        if op != "seed" or output is None:
            continue
        found = Pass(table.orders[seed], False, [output], [seed], {output: seed})
        found.remarks = about_the_seeds(table, found)
        passes.append(found)
        if len(passes) * len(table) > MAX_REPLAYED:
            continue
        node = table.engine[output]
        try:
            events = replay([node], [np.ones(node.shape)])
        except Exception:  # in a rule that the user's own pass did not need
            continue
        totals = {e.node.serial: e.total for e in events if isinstance(e, Completion) and e.total}
        recipes.codes[totals[node.serial].serial] = recipes.code_of(table.engine[seed])
        recipes.learn(history_of(totals.values(), table.ids))
        for serial, total in totals.items():
            if recipes.code_of(total) in recorded:
                found.gradients[table.ids[serial]] = recorded[recipes.code_of(total)]
        for event in events:
            if isinstance(event, Contribution) and event.total and event.part:
                id = recorded.get(recipes.code_of(event.total))
                if id is not None and event.total is not event.part:
                    found.sums[id] = table.ids[event.target.serial]
    return passes


def about_the_seeds(table: Table, made: Pass) -> list[str]:
    """A remark, if the pass's gradients are not plainly the derivatives that they are named as."""
    seeds = [table.value(id) for id in made.seeds]
    if any(seed is not None and not np.all(seed == 1) for seed in seeds):
        source = "the seed of the last pass" if made.added else "a seed that is not 1"
        return [f"It starts from {source}, which weights every gradient."]
    if any(np.prod(table.engine[id].shape) != 1 for id in made.outputs):
        return ["It starts from an array, so this is the derivative of that array's sum."]
    return []


class Recipes:
    """Gives two nodes one code if the same rule made them from the same inputs."""

    def __init__(self) -> None:
        self.codes: dict[int, int] = {}  # by serial; negative, so that no serial is one
        self._seen: dict[tuple[object, ...], int] = {}

    def code_of(self, node: Node) -> int:
        if node.op is None and not node.tracked:
            return 0
        return self.codes.get(node.serial, node.serial)

    def learn(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.origin is not None and node.op is not None and node.op.name != "seed":
                recipe = (node.op.name, node.origin.serial, *map(self.code_of, node.inputs))
                self.codes[node.serial] = self._seen.setdefault(recipe, -1 - len(self._seen))
