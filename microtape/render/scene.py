"""Turn a folded graph into lanes of cards, frames and arrows.

No arrow crosses between lanes, which would make layout slow and the picture a tangle. Instead,
an oval beside the consumer stands in for the node of the other lane.
"""

from collections import defaultdict
from collections.abc import Mapping

from microtape.graph.blocks import LAST_LANE, Block
from microtape.graph.folding import Folding, Link, Unit
from microtape.graph.labels import shortened
from microtape.graph.snapshot import Snapshot
from microtape.render.block_wording import block_card
from microtape.render.cards import Arrow, Card, Frame, Lane, Line, Look
from microtape.render.palette import lane_tone
from microtape.render.wording import Wording, stand_in

ORDINALS = ["First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth"]
MAX_STAND_INS = 3  # beside one consumer
FREED = (
    "A backward pass freed some large values. "
    "To keep them, pass retain_graph=True or compute inside mt.record()."
)


def key_of(unit: Unit) -> int | str:
    return unit.id if isinstance(unit, Block) else unit


class Scene:
    def __init__(self, snapshot: Snapshot, folding: Folding, marks: Mapping[int, str]) -> None:
        self._snapshot, self._folding = snapshot, folding
        self._wording = Wording(snapshot, marks)
        self._lanes: dict[int, Lane] = {}
        self._frames: dict[tuple[object, ...], Frame] = {}
        self.cards: dict[Unit, Card] = {}
        for unit in folding.units:
            self._add_unit(unit)
        crossing: dict[Unit, list[Link]] = defaultdict(list)
        for link in folding.links:
            if folding.lane_of(link.source) == folding.lane_of(link.consumer):
                self._add_arrow(link, self.cards[link.source])
            else:
                crossing[link.consumer].append(link)
        for links in crossing.values():
            self._add_stand_ins(links)
        self._add_remarks()
        self.lanes = [self._lanes[order] for order in sorted(self._lanes)]

    def _lane(self, order: int) -> Lane:
        order = min(order, LAST_LANE)
        if order not in self._lanes:
            titles = ["Forward", *(f"{word} derivative" for word in ORDINALS), "Higher derivatives"]
            self._lanes[order] = Lane(order, titles[order])
        return self._lanes[order]

    def _add_unit(self, unit: Unit) -> None:
        if isinstance(unit, Block):
            card = block_card(unit, self._wording)
        else:
            card = self._wording.node(unit, self._folding.lane_of(unit))
            parent = self._folding.parents.get(unit)
            card.data["block"] = parent and parent.id
        self.cards[unit] = card
        self._place(card, unit)

    def _place(self, card: Card, beside: Unit) -> None:
        """Put a card in the lane and the frames of a unit."""
        lane = self._lane(self._folding.lane_of(beside))
        around: list[Block | None] = [*self._folding.frames[beside]]
        if isinstance(beside, int) and beside in self._snapshot.detached:
            around.append(None)
        contents = lane.contents
        for depth, block in enumerate(around, 1):
            key = (lane, *around[:depth])
            if key not in self._frames:
                self._frames[key] = frame_for(block)
                contents.append(self._frames[key])
                lane.frames.append(self._frames[key])
            contents = self._frames[key].contents
        contents.append(card)
        lane.cards.append(card)

    def _add_arrow(self, link: Link, source: Card) -> None:
        snapshot, order = self._snapshot, self._folding.lane_of(link.consumer)
        kind, tone = None, lane_tone(order)
        if isinstance(link.consumer, int):
            is_tracked = isinstance(link.source, Block) or snapshot.engine[link.source].tracked
            if snapshot.ops[link.consumer] == "detach":
                kind, tone = "cut", "alarm"
            elif link.consumer in snapshot.detached:
                kind, tone = "detached", "ghost"
            elif snapshot.engine[link.consumer].no_grad and is_tracked:
                kind, tone = "no-grad", "faint"
        data: dict[str, object] = {
            "from": key_of(link.source),
            "to": key_of(link.consumer),
            "position": link.position,
        }
        classes = ["edge", kind] if kind else ["edge"]
        arrow = Arrow(source, self.cards[link.consumer], tone, classes, data, kind is not None)
        self._lane(order).arrows.append(arrow)

    def _add_stand_ins(self, links: list[Link]) -> None:
        """The ovals beside one consumer. A block that reads many values goes without."""
        consumer, labels = links[0].consumer, self._snapshot.labels
        sources = list(dict.fromkeys(link.source for link in links))
        is_many = len(sources) > MAX_STAND_INS or any(isinstance(s, Block) for s in sources)
        if isinstance(consumer, Block) and is_many:
            return
        for source in sources[:MAX_STAND_INS]:
            read = [source] if isinstance(source, int) else []
            if isinstance(consumer, int):
                inputs = dict.fromkeys(self._snapshot.inputs[consumer])
                read = [id for id in inputs if self._folding.unit_of(id) == source]
            label = labels.label(read[0])
            if len(read) > 1 or source in sources[MAX_STAND_INS - 1 : -1]:
                label += ", …"
            data: dict[str, object] = {"ref": key_of(source), "for": key_of(consumer)}
            card = stand_in(label, self._folding.lane_of(source), data)
            self._place(card, consumer)
            for link in links:
                if link.source == source:
                    self._add_arrow(link, card)

    def _add_remarks(self) -> None:
        snapshot = self._snapshot
        first = self._lane(min(self._lanes, default=0))
        first.remarks += snapshot.remarks
        shown = [unit for unit in self._folding.units if isinstance(unit, int)]
        has_freed = any(
            snapshot.value(id) is None and not snapshot.engine[id].ghost for id in shown
        )
        if has_freed and "unknown" not in snapshot.ops:
            first.remarks.append(FREED)
        for made in snapshot.passes:
            if made.remarks and (made.order in self._lanes or not made.seeds):
                lane = self._lane(made.order)
                lane.remarks = list(dict.fromkeys(lane.remarks + made.remarks))


def frame_for(block: Block | None) -> Frame:
    """The frame of an open block, or with None that of the detached nodes."""
    if block is None:
        title = Line("note", "detached: no gradient", "faint")
        return Frame(title, Look("ghost", "ghost-fill", 1, True), ["frame", "detached"], {})
    name = shortened(block.title) + (f" × {block.times:,}" if block.times > 1 else "")
    title = Line("note", "", lane_tone(block.order), name)
    return Frame(title, Look("ghost", "ghost-fill", 0.8), ["frame"], {"block": block.id})
