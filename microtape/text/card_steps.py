"""A card of the overview as two steps in words: computing it, and going back through it."""

import numpy as np

from microtape.analysis.arrays import root_mean_square
from microtape.analysis.outline.parts import Part
from microtape.text.card_lines import shapes_text, size_text
from microtape.text.card_titles import CardTitles
from microtape.text.narration import Factor, Narration
from microtape.text.numbers import counted, listed
from microtape.tracing.model import Array

RECEIVERS_LISTED = 4


def narrate_card(titles: CardTitles, part: Part, is_backward: bool) -> Narration:
    level, title = titles.level, titles.titles[part]
    results = level.results(part)
    if not is_backward:
        numbers = numbers_of([level.trace.value(id) for id in results])
        formula = titles.formula(part) if part.kind in ("value", "call") else title
        whole = Factor("", counted(len(part.members), "op"), formula, numbers)
        return Narration(f"Compute {title}", formula, numbers, "", (whole,))

    if level.trace.mode == "forward":
        return narrate_tangents(titles, part)
    factors = []
    if gradients := level.gradients(results):
        is_seed = results == level.trace.outputs
        factors.append(
            Factor("", "seed at" if is_seed else "arrives at", title, numbers_of(gradients))
        )
    receivers = list(level.sent_by(part).items())
    for place, (other, sent) in enumerate(receivers[:RECEIVERS_LISTED]):
        name = "its weights" if other is None else titles.titles[other]
        sign = "→" if factors and not place else ""
        factors.append(Factor(sign, "sends to", name, numbers_of(list(sent.sums.values()))))
    sends = "; ".join(f"to {f.formula} {f.value}" for f in factors if f.role == "sends to")
    rest = len(receivers) - RECEIVERS_LISTED
    status = f"It also sends to {counted(rest, 'other card')}." if rest > 0 else ""
    return Narration(f"Back through {title}", "It sends", sends or "nothing", status, (*factors,))


def narrate_tangents(titles: CardTitles, part: Part) -> Narration:
    level, title = titles.level, titles.titles[part]
    arriving = [
        (titles.titles[source], list(edge.returning.sums.values()))
        for (source, consumer), edge in level.edges.items()
        if consumer is part and edge.returning.sums
    ]
    arriving += [
        (titles.labels.label(id), level.gradients([id])) for id in level.moved.get(part, ())
    ]
    factors = [
        Factor("", "arrives from", name, numbers_of(tangents))
        for name, tangents in arriving[:RECEIVERS_LISTED]
    ]
    tangents = level.gradients(level.results(part))
    numbers = numbers_of(tangents) if tangents else "0"
    factors.append(Factor("→" * bool(factors), "tangent of", title, numbers))
    rest = len(arriving) - RECEIVERS_LISTED
    status = f"Tangents arrive from {rest:,} more." if rest > 0 else ""
    return Narration(f"Tangents through {title}", "Its tangent", numbers, status, (*factors,))


def numbers_of(arrays: list[Array | None]) -> str:
    """A few as they are; of more, the shape and the root mean square."""
    known = [np.asarray(array) for array in arrays if array is not None]
    if len(known) < len(arrays):
        return "unknown"
    shapes = [array.shape for array in known]
    if len(set(shapes)) == 1 and (text := listed(np.stack(known) if known[1:] else known[0])):
        return text
    return f"{shapes_text(shapes)}, rms {size_text(root_mean_square(known))}"
