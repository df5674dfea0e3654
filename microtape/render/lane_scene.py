"""Turn a folded graph into lanes of cards, frames and arrows.

No arrow crosses between lanes, which would make layout slow and the picture a tangle. Instead,
an oval beside the consumer stands in for the node of the other lane.
"""

from collections import defaultdict
from collections.abc import Mapping

from microtape.analysis.blocks import Block
from microtape.analysis.folding import Folding, Link, Unit
from microtape.render.cards import Arrow, Card, Frame, Look, Panel
from microtape.render.looks import block_look, node_look, plain_look
from microtape.text import remarks
from microtape.text.block_lines import block_lines, block_title, hidden_in
from microtape.text.labels import Labels
from microtape.text.lines import Line, lane_tone
from microtape.text.node_lines import NodeLines

MAX_STAND_INS = 3  # beside one consumer


def key_of(unit: Unit) -> int | str:
    return unit.id if isinstance(unit, Block) else unit


class Scene:
    def __init__(self, labels: Labels, folding: Folding, marks: Mapping[int, str]) -> None:
        self._labels, self._trace, self._folding = labels, labels.trace, folding
        self._words = NodeLines(labels, marks)
        self._panels: dict[int, Panel] = {}
        self._frames: dict[tuple[object, ...], Frame] = {}
        self.cards: dict[Unit, Card] = {}
        for unit in folding.units:
            card = self._block(unit) if isinstance(unit, Block) else self._node(unit)
            self.cards[unit] = card
            self._place(card, unit)
        crossing: dict[Unit, list[Link]] = defaultdict(list)
        for link in folding.links:
            is_near = folding.lane_of(link.source) == folding.lane_of(link.consumer)
            if is_near and link.source in self.cards:
                self._add_arrow(link, self.cards[link.source])
            else:
                crossing[link.consumer].append(link)
        for links in crossing.values():
            self._add_stand_ins(links)
        self._add_remarks()
        self.lanes = [self._panels[index] for index in sorted(self._panels)]

    def _panel(self, index: int) -> Panel:
        if index not in self._panels:
            lanes = self._folding.lanes
            title = remarks.lane_title(self._labels, lanes[index], lanes)
            self._panels[index] = Panel(lanes[index].order, title)
            self._panels[index].has_tangents = lanes[index].kind == "tangent"
        return self._panels[index]

    def _order_of(self, unit: Unit) -> int:
        return self._folding.lanes[self._folding.lane_of(unit)].order

    def _node(self, id: int) -> Card:
        trace, labels, words = self._trace, self._labels, self._words
        flags = {
            "retained": id in trace.retained,
            "detached": id in trace.detached,
            "leaf": id in words.leaves,
            "constant": not trace.tracked[id],
            "literal": labels.is_number(id),
            "seed": trace.roles[id] == "seed",
            "gradient": bool(labels.owners(id)),
            "kept": id in words.kept,
            "recomputed": id in trace.recomputed,
            "no-grad": id in trace.no_grad,
            "finding": id in words.marks,
        }
        classes = ["node", f"order-{trace.orders[id]}", *(c for c, on in flags.items() if on)]
        parent = self._folding.parents.get(id)
        data: dict[str, object] = {"id": id, "origin": trace.origins[id]}
        data |= {"sum": labels.summed_for(id), "block": parent and parent.id}
        look = node_look(words, id, self._order_of(id))
        return Card(words.of(id), look, classes, data, words.tooltip(id), [id])

    def _block(self, block: Block) -> Card:
        hidden, order = hidden_in(block, self._words), self._order_of(block)
        lines = block_lines(self._words, self._folding.blocks, block)
        classes = ["block", f"order-{order}", *(name for name, ids in hidden.items() if ids)]
        title = " ".join(line.strong for line in lines if line.role == "title")
        look = block_look(hidden, len(block.members), order)
        return Card(lines, look, classes, {"block": block.id}, title, block.members.tolist())

    def _place(self, card: Card, beside: Unit) -> None:
        """Put a card in the lane and the frames of a unit."""
        panel = self._panel(self._folding.lane_of(beside))
        around: list[Block | None] = [*self._folding.frames[beside]]
        if isinstance(beside, int) and beside in self._trace.detached:
            around.append(None)
        contents = panel.contents
        for depth, block in enumerate(around, 1):
            key = (panel, *around[:depth])
            if key not in self._frames:
                self._frames[key] = self._frame(block)
                contents.append(self._frames[key])
                panel.frames.append(self._frames[key])
            contents = self._frames[key].contents
        contents.append(card)
        panel.cards.append(card)

    def _frame(self, block: Block | None) -> Frame:
        """The frame of an open block, or with None that of the detached nodes."""
        if block is None:
            title = Line("note", "detached: no gradient", "faint")
            return Frame(title, Look("ghost", "ghost-fill", 1, True), ["frame", "detached"], {})
        name = block_title(self._labels, self._folding.blocks, block)
        name += f" × {block.times:,}" if block.times > 1 else ""
        title = Line("note", "", lane_tone(self._order_of(block)), name)
        return Frame(title, Look("ghost", "ghost-fill", 0.8), ["frame"], {"block": block.id})

    def _add_arrow(self, link: Link, source: Card) -> None:
        trace = self._trace
        kind, tone = None, lane_tone(self._order_of(link.consumer))
        if isinstance(link.consumer, int):
            is_tracked = isinstance(link.source, Block) or trace.tracked[link.source]
            if trace.roles[link.consumer] == "detach":
                kind, tone = "cut", "alarm"
            elif link.consumer in trace.detached:
                kind, tone = "detached", "ghost"
            elif link.consumer in trace.no_grad and is_tracked:
                kind, tone = "no-grad", "faint"
        data: dict[str, object] = {
            "from": key_of(link.source),
            "to": key_of(link.consumer),
            "position": link.position,
        }
        classes = ["edge", kind] if kind else ["edge"]
        arrow = Arrow(source, self.cards[link.consumer], tone, classes, data, kind is not None)
        self._panel(self._folding.lane_of(link.consumer)).arrows.append(arrow)

    def _add_stand_ins(self, links: list[Link]) -> None:
        """The ovals beside one consumer. A block that reads many values goes without."""
        consumer = links[0].consumer
        sources = list(dict.fromkeys(link.source for link in links))
        is_many = len(sources) > MAX_STAND_INS or any(isinstance(s, Block) for s in sources)
        if isinstance(consumer, Block) and is_many:
            return
        for source in sources[:MAX_STAND_INS]:
            read = [source] if isinstance(source, int) else []
            if isinstance(consumer, int):
                inputs = dict.fromkeys(self._trace.inputs[consumer])
                read = [id for id in inputs if source in (id, self._folding.unit_of(id))]
            label = self._labels.label(read[0])
            if len(read) > 1 or source in sources[MAX_STAND_INS - 1 : -1]:
                label += ", …"
            order = self._order_of(source)
            data: dict[str, object] = {"ref": key_of(source), "for": key_of(consumer)}
            look = plain_look(order, "oval")._replace(weight=1)
            card = Card([Line("tag", label)], look, ["stand-in", f"order-{order}"], data)
            self._place(card, consumer)
            for link in links:
                if link.source == source:
                    self._add_arrow(link, card)

    def _add_remarks(self) -> None:
        trace = self._trace
        first = self._panel(min(self._panels, default=0))
        if trace.order and not trace.outputs:
            first.remarks.append(remarks.NO_RESULT if trace.failure else remarks.NO_DERIVATIVE)
        shown = (id for id in self._folding.units if isinstance(id, int) and id not in trace.ghosts)
        valued = (id for id in shown if trace.roles[id] != "failed")
        first.remarks += remarks.about_the_trace(trace)
        is_explained = trace.gaps or "unknown" in trace.roles
        if not is_explained and any(trace.value(id) is None for id in valued):
            first.remarks.append(remarks.FREED)
        for index, lane in enumerate(self._folding.lanes):
            for made in lane.passes:
                told = remarks.about_a_pass(self._labels, made)
                if told and (index in self._panels or (made.added and not made.seeds)):
                    panel = self._panel(index)
                    panel.remarks = list(dict.fromkeys(panel.remarks + told))
